from typing import Annotated

import typer

import ttsray
from ttsray.cli import options
from ttsray.cli.running import run_and_print


def prepare(
    context: typer.Context,
    sources: options.Sources,
    out: options.Out,
    recipe: Annotated[
        str | None, options.option("--recipe", "NAME|FILE", "Default: chatterbox. See: ttsray recipes", "Recipe")
    ] = None,
    models: options.Models = None,
    settings: options.Settings = None,
    check_transcripts: options.CheckTranscripts = False,
    pt: options.Pt = None,
    shard_mb: options.ShardMb = 32,
    as_json: options.Json = False,
    format: options.Format = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    replace_prefix: options.ReplacePrefix = None,
    encoding: options.Encoding = "utf-8",
    corrections: options.Corrections = None,
    address: options.Address = None,
    in_process: options.InProcess = False,
    device: options.Device = "auto",
    actors: options.Actors = None,
    gpus_per_actor: options.GpusPerActor = 1,
    dry_run: options.DryRun = False,
    allow_shrink: options.AllowShrink = False,
    max_rejected: options.MaxRejected = None,
) -> None:
    """Turn a corpus into a dataset, or bring one up to date."""
    run_and_print(ttsray.prepare, **context.params)
