import os
import shlex
from typing import Annotated

import typer

import ttsray
from ttsray.cli import options
from ttsray.cli.running import run_and_print
from ttsray.core.errors import UsageError

_RECIPE = "transcribe"


def transcribe(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Recordings, folders, manifests or globs.")],
    out: options.Out,
    model: Annotated[
        str | None, options.option("--model", "NAME", "A Whisper model or folder. Default: chosen for the device.")
    ] = None,
    language: Annotated[
        str | None, options.option("--language", "CODE", "Default: detected in each recording.")
    ] = None,
    speakers: Annotated[int | None, options.option("--speakers", "N", "How many voices there are in all.")] = None,
    recipe: Annotated[
        str, options.option("--recipe", "FILE", "Your own, made from: ttsray recipes transcribe", "Recipe")
    ] = _RECIPE,
    models: options.Models = None,
    settings: options.Settings = None,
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
    """Cut recordings into transcribed clips, with the words of a book or of subtitles that lie beside them."""
    from ttsray.store.dataset import find_dataset

    if recipe == _RECIPE and (found := find_dataset(out)) and "text_source" not in found.columns:
        raise UsageError(f"{out} holds a dataset of the recipe {found.info.recipe['name']}. Give another --out.")
    # A small model is enough to tell the language, and no other is fetched for a user who chose the least or a folder.
    tells_language = model if model and (os.path.isdir(model) or "tiny" in model) else None
    own = {"asr.model": model, "audio.language_model": tells_language}
    own_settings = [
        f"{key}={value}"
        for key, value in (own | {"audio.language": language, "audio.speakers": speakers}).items()
        if value is not None
    ]
    shared = {name: value for name, value in context.params.items() if name not in ("model", "language", "speakers")}
    shared["settings"] = [*own_settings, *(settings or ())]
    run_and_print(ttsray.prepare, **shared)
    if not (as_json or dry_run):
        folder = shlex.quote(out)
        print(f"To proofread it: ttsray review {folder}")
        print(f"For tokens:      ttsray prepare {folder} --out DATA --recipe NAME")
        print(f"For WAV files:   ttsray export {folder} --layout NAME --to DIR")
