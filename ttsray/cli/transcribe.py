import shlex
from typing import Annotated

import typer

import ttsray
from ttsray.cli import options
from ttsray.cli.running import run_and_print
from ttsray.core.errors import UsageError
from ttsray.recipes.options import transcribe_settings

_RECIPE = "transcribe"


def transcribe(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE", help="Recordings, folders, manifests or globs.")],
    out: options.Out,
    model: options.Model = None,
    language: options.Language = None,
    speakers: options.Speakers = None,
    recipe: Annotated[
        str | None,
        options.option("--recipe", "FILE", "An edited copy of what ttsray recipes transcribe prints.", options.RECIPE),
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
) -> None:
    """Cut long recordings into clips, and transcribe them. A book or subtitles beside them supply the words."""
    from ttsray.run.remembered import default_recipe
    from ttsray.store.dataset import find_dataset

    found = find_dataset(out) if recipe in (None, _RECIPE) else None
    if found and "text_source" not in found.columns:
        raise UsageError(f"{out} holds a dataset of the recipe {found.info.recipe['name']}. Give another --out.")
    shared = {name: value for name, value in context.params.items() if name not in ("model", "language", "speakers")}
    shared["settings"] = [*transcribe_settings(model, language, speakers), *(settings or ())]
    shared["recipe"] = recipe or default_recipe(_RECIPE, out)
    run_and_print(ttsray.prepare, **shared)
    if not (as_json or dry_run):
        folder = shlex.quote(out)
        print(f"To list it:      ttsray show {folder}")
        print(f"To proofread it: ttsray review {folder}")
        print(f"For tokens:      ttsray prepare {folder} --out DATA --recipe NAME")
        print(f"For WAV files:   ttsray export {folder} --layout NAME --to DIR")
