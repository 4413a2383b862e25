"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ttsray.recipes.options import STEP_OPTIONS

RECIPE = "Recipe"
_READING = "Reading sources"
_RESOURCES = "Resources"
_RERUNS = "Reruns and checks"


def option(name: str, metavar: str | None, text: str, panel: str | None = None, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, **limits)


def with_step_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each of ``STEP_OPTIONS``, in the place of its ``**steps``."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, step in STEP_OPTIONS.items():
        flag = Annotated[bool, option(f"--{name.replace('_', '-')}", None, step.help, RECIPE)]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=flag))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


Sources = Annotated[list[str], typer.Argument(metavar="SOURCE", help="Manifests, folders, datasets or globs.")]
Dataset = Annotated[str, typer.Argument(metavar="OUT", help="A dataset: the --out of prepare or transcribe.")]
Out = Annotated[str, option("--out", "OUT", "Where the dataset goes: a folder, or an s3:// URI.")]
Pt = Annotated[str | None, option("--pt", "clips|shards", "Also write a PyTorch .pt file for each clip or shard.")]
ShardMb = Annotated[float | None, option("--shard-mb", "MB", "The size of the dataset's Parquet files. Default: 32")]
Json = Annotated[bool, option("--json", None, "Print the run's counts as one line of JSON.")]

Model = Annotated[
    str | None, option("--model", "NAME", "The Whisper model, such as small, or its folder. Default: by the device.")
]
Language = Annotated[
    str | None,
    option("--language", "CODE", "The recordings' language. Clips in any other are rejected. Default: detected."),
]
Speakers = Annotated[
    list[str] | None,
    option("--speakers", "[PATH=]N", "How many people speak in all, or in one recording or folder. Default: detected."),
]

Format = Annotated[
    str | None, option("--format", "NAME", "The sources' format, such as kaldi. Default: detected.", _READING)
]
Columns = Annotated[
    str | None,
    option("--columns", "LIST", "A table's columns, in order (audio,speaker,text) or by name (text=raw).", _READING),
]
AudioRoot = Annotated[str | None, option("--audio-root", "DIR", "Look for the audio in this folder.", _READING)]
ReplacePrefix = Annotated[
    list[str] | None, option("--replace-prefix", "OLD=NEW", "Rewrite the start of audio paths.", _READING)
]
Encoding = Annotated[str | None, option("--encoding", "NAME", "The sources' text encoding. Default: utf-8", _READING)]
Corrections = Annotated[
    str | None,
    option("--corrections", "FILE", "A table of corrections by clip id, on top of OUT/corrections.csv.", _READING),
]

Models = Annotated[str | None, option("--models", "DIR", "Take model files from this folder, to work offline.", RECIPE)]
Settings = Annotated[
    list[str] | None,
    option("--set", "KEY=VALUE", "Change a recipe's setting, such as audio.max_duration_s=30. Can repeat.", RECIPE),
]

Address = Annotated[
    str | None, option("--address", "ADDRESS", "A Ray cluster to run on. Default: this machine.", _RESOURCES)
]
InProcess = Annotated[bool, option("--in-process", None, "Run without Ray, as for debugging a step.", _RESOURCES)]
Device = Annotated[str | None, option("--device", "auto|cpu|cuda", "Where the models run.", _RESOURCES)]
Actors = Annotated[
    int | None,
    option("--actors", "N", "How many processes run the models. Default: one per GPU, or per core.", _RESOURCES),
]
GpusPerActor = Annotated[
    float | None, option("--gpus-per-actor", "SHARE", "Each actor's share of a GPU: 0.5 puts two on each.", _RESOURCES)
]

DryRun = Annotated[bool, option("--dry-run", None, "Print what would be done, and change nothing.", _RERUNS)]
AsTyped = Annotated[
    bool, option("--as-typed", None, "Forget the last run's options. By default, most are kept.", _RERUNS)
]
AllowShrink = Annotated[
    bool, option("--allow-shrink", None, "Go on even if the dataset would lose over 10% of its rows.", _RERUNS)
]
MaxRejected = Annotated[
    float | None,
    option("--max-rejected", "FRACTION", "Exit with 1 if over this share of the rows is rejected.", _RERUNS),
]
