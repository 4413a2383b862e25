from typing import Annotated

import typer

import ttsray
from ttsray.cli import options
from ttsray.cli.running import run_and_print


@options.with_step_options
def update(
    context: typer.Context,
    out: options.Dataset,
    add: Annotated[
        list[str] | None, options.option("--add", "SOURCE", "Add a source, for this and later updates.")
    ] = None,
    model: options.Model = None,
    language: options.Language = None,
    speakers: options.Speakers = None,
    models: options.Models = None,
    settings: options.Settings = None,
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
    **steps: bool,
) -> None:
    """Repeat a dataset's last run, to take in changed sources and corrections. Only what changed is computed."""
    run_and_print(ttsray.update, **context.params)
