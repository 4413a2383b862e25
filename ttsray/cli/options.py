"""Arguments that several commands share."""

from typing import Annotated

import typer

_READING = "Reading sources"
_RECIPE = "Recipe"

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
    str,
    typer.Option("--encoding", metavar="NAME", help="The text encoding of the sources.", rich_help_panel=_READING),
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
