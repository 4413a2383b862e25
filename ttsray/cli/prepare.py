from typing import Annotated

import typer

import ttsray
from ttsray.cli import options
from ttsray.cli.running import run_and_print


@options.with_step_options
def prepare(
    context: typer.Context,
    sources: options.Sources,
    out: options.Out,
    recipe: Annotated[
        str | None,
        options.option(
            "--recipe", "NAME|FILE", "What to compute: see ttsray recipes. Default: chatterbox", options.RECIPE
        ),
    ] = None,
    models: options.Models = None,
    settings: options.Settings = None,
    pt: options.Pt = None,
    shard_mb: options.ShardMb = None,
    as_json: options.Json = False,
    format: options.Format = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    replace_prefix: options.ReplacePrefix = None,
    encoding: options.Encoding = None,
    corrections: options.Corrections = None,
    address: options.Address = None,
    in_process: options.InProcess = False,
    device: options.Device = "auto",
    actors: options.Actors = None,
    gpus_per_actor: options.GpusPerActor = 1,
    dry_run: options.DryRun = False,
    as_typed: options.AsTyped = False,
    allow_shrink: options.AllowShrink = False,
    max_rejected: options.MaxRejected = None,
    **steps: bool,
) -> None:
    """Turn a corpus into a dataset of tokens or features. A second run computes only what changed."""
    run_and_print(ttsray.prepare, **context.params)
