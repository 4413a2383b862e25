import typer

import ttsray
from ttsray.cli import options
from ttsray.cli.running import run_and_print


def update(
    context: typer.Context,
    out: options.Dataset,
    settings: options.Settings = None,
    check_transcripts: options.CheckTranscripts = False,
    as_json: options.Json = False,
    corrections: options.Corrections = None,
    address: options.Address = None,
    in_process: options.InProcess = False,
    device: options.Device = None,
    actors: options.Actors = None,
    gpus_per_actor: options.GpusPerActor = None,
    dry_run: options.DryRun = False,
    allow_shrink: options.AllowShrink = False,
    max_rejected: options.MaxRejected = None,
) -> None:
    """Bring a dataset up to date with its own sources, options and settings, and apply its corrections."""
    run_and_print(ttsray.update, **context.params)
