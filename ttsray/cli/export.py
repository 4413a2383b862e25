from enum import StrEnum
from typing import Annotated

import typer

from ttsray.cli import options
from ttsray.targets import LAYOUTS

_SELECTING = "Selecting rows"


Layout = StrEnum("Layout", list(LAYOUTS))  # type: ignore[misc]


def export(
    out: options.Dataset,
    layout: Annotated[Layout, typer.Option(case_sensitive=False, help="The trainer to write for.")],
    to: Annotated[str, typer.Option(metavar="DIR", help="A local folder.")],
    models: options.Models = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help="Such as 'duration_s<=12' or speaker=anna,ben.", rich_help_panel=_SELECTING),
    ] = None,
    without_flags: Annotated[
        list[str] | None,
        typer.Option(metavar="FLAG|all", help="Leave out rows that the audit flagged.", rich_help_panel=_SELECTING),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="train|valid", help="One side of the split.", rich_help_panel=_SELECTING)
    ] = None,
    valid_fraction: Annotated[float, typer.Option(help="The valid side's share.", rich_help_panel=_SELECTING)] = 0.02,
    split_by: Annotated[
        str, typer.Option(metavar="clip|speaker", help="What stays on one side.", rich_help_panel=_SELECTING)
    ] = "clip",
) -> None:
    """Write a dataset, or some of its rows, as a trainer's own files."""
    import pkgutil
    from pathlib import Path

    from ttsray.core import storage
    from ttsray.core.errors import UsageError
    from ttsray.store.dataset import open_dataset
    from ttsray.store.select import Selection

    if storage.is_remote(to):
        raise UsageError(f"--to {to}: trainers read local files. Give a folder on this machine.")
    selection = Selection(where or (), without_flags or (), split, valid_fraction, split_by)
    write = pkgutil.resolve_name(LAYOUTS[layout])
    print("\n".join(write(open_dataset(out), selection, Path(storage.absolute(to)), models)))
