"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ttsray.recipes.options import STEP_OPTIONS

_READING = "Reading sources"
_RECIPE = "Recipe"
_RESOURCES = "Resources"
_SCHEDULES = "Reruns and schedules"


def option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def with_step_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each of ``STEP_OPTIONS``, in the place of its ``**steps``."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, step in STEP_OPTIONS.items():
        flag = Annotated[bool, option(f"--{name.replace('_', '-')}", None, step.help, _RECIPE)]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=flag))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Manifests, folders or globs.")]
Dataset = Annotated[str, typer.Argument(metavar="OUT", help="A prepared dataset.")]

Format = Annotated[
    str | None, typer.Option("--format", metavar="NAME", help="Overrule the detected format.", rich_help_panel=_READING)
]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns", metavar="LIST", help="Say what each column is: audio,speaker,text.", rich_help_panel=_READING
    ),
]
AudioRoot = Annotated[
    str | None,
    typer.Option("--audio-root", metavar="DIR", help="Look for the audio in this folder.", rich_help_panel=_READING),
]
ReplacePrefix = Annotated[
    list[str] | None,
    typer.Option(
        "--replace-prefix", metavar="OLD=NEW", help="Rewrite the start of audio paths.", rich_help_panel=_READING
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="That of the sources. Default: utf-8", rich_help_panel=_READING),
]

Models = Annotated[
    str | None,
    typer.Option(
        "--models", metavar="DIR", help="A folder of model files, in place of the download.", rich_help_panel=_RECIPE
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe.", rich_help_panel=_RECIPE),
]
Corrections = Annotated[
    str | None, option("--corrections", "FILE", "A table of changes by id, on top of OUT/corrections.csv.", _READING)
]

Model = Annotated[str | None, option("--model", "NAME", "A Whisper model or folder. Default: chosen for the device.")]
Language = Annotated[str | None, option("--language", "CODE", "Reject other languages. Default: heard in each clip.")]
Speakers = Annotated[
    list[str] | None,
    option("--speakers", "[PATH=]N", "How many voices there are in all, or in one recording or folder."),
]

Out = Annotated[str, option("--out", "OUT", "The dataset's folder, or an s3:// URI.")]
Pt = Annotated[str | None, option("--pt", "clips|shards", "Also write a .pt file per clip or per shard.")]
ShardMb = Annotated[float | None, option("--shard-mb", "MB", "The size that shards are merged to. Default: 32")]
Json = Annotated[bool, option("--json", None, "End standard output with the figures as JSON.")]

Address = Annotated[str | None, option("--address", "ADDRESS", "A Ray cluster to run on.", _RESOURCES)]
InProcess = Annotated[bool, option("--in-process", None, "Run every step here, with no Ray, to debug one.", _RESOURCES)]
Device = Annotated[str | None, option("--device", "auto|cpu|cuda", "Where the models run.", _RESOURCES)]
Actors = Annotated[int | None, option("--actors", "N", "Default: one per GPU, or per core.", _RESOURCES)]
GpusPerActor = Annotated[float | None, option("--gpus-per-actor", "SHARE", "0.5 puts two on each.", _RESOURCES)]

DryRun = Annotated[bool, option("--dry-run", None, "Print what would be done.", _SCHEDULES)]
AsTyped = Annotated[bool, option("--as-typed", None, "Keep no option of the dataset's last run.", _SCHEDULES)]
AllowShrink = Annotated[bool, option("--allow-shrink", None, "Let the dataset lose over 10% of its rows.", _SCHEDULES)]
MaxRejected = Annotated[
    float | None, option("--max-rejected", "FRACTION", "Fail if more of the rows are rejected.", _SCHEDULES)
]
