from enum import StrEnum
from typing import Annotated

import typer

from ttsray.cli import options
from ttsray.targets import LAYOUTS

_SELECTING = "Selecting rows"
_CLIPS = "Layouts of clips"
_ATTEMPTS = 5


LayoutName = StrEnum("LayoutName", list(LAYOUTS))  # type: ignore[misc]


def export(
    out: options.Dataset,
    layout: Annotated[LayoutName, typer.Option(case_sensitive=False, metavar="NAME", help=f"{', '.join(LAYOUTS)}.")],
    to: Annotated[str, typer.Option(metavar="DIR", help="A local folder.")],
    models: options.Models = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help="Such as 'duration_s<=12' or speaker=anna,ben.", rich_help_panel=_SELECTING),
    ] = None,
    without_flags: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FLAG|wrong|all", help="Leave out rows that the audit flagged.", rich_help_panel=_SELECTING
        ),
    ] = None,
    keep_flagged: Annotated[
        bool,
        typer.Option(
            "--keep-flagged", help="Export the rows that are flagged as wrong too.", rich_help_panel=_SELECTING
        ),
    ] = False,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="train|valid|all", help="One side of the split, or every row.", rich_help_panel=_SELECTING
        ),
    ] = None,
    valid_fraction: Annotated[float, typer.Option(help="The valid side's share.", rich_help_panel=_SELECTING)] = 0.02,
    split_by: Annotated[
        str, typer.Option(metavar="clip|speaker", help="What stays on one side.", rich_help_panel=_SELECTING)
    ] = "clip",
    sample_rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="In place of the trainer's rate.", rich_help_panel=_CLIPS)
    ] = None,
    loudness: Annotated[
        float | None, typer.Option(metavar="LUFS", help="Level each clip, such as to -23.", rich_help_panel=_CLIPS)
    ] = None,
    trim: Annotated[
        bool, typer.Option("--trim", help="Cut silence and noise at either end.", rich_help_panel=_CLIPS)
    ] = False,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="In place of the rows' own.", rich_help_panel=_CLIPS)
    ] = None,
) -> None:
    """Write a dataset, or some of its rows, as a trainer's own files."""
    import contextlib
    import os
    import pkgutil
    from pathlib import Path

    from ttsray.core import storage
    from ttsray.core.database import Database
    from ttsray.core.errors import UsageError
    from ttsray.run.noise import no_native_noise
    from ttsray.run.progress import Progress
    from ttsray.run.workers import Workers
    from ttsray.store.dataset import DatasetChanged, open_dataset
    from ttsray.store.select import Selection
    from ttsray.store.workspace import RUNS
    from ttsray.targets.export import run
    from ttsray.targets.export.request import ExportRequest

    if storage.is_remote(to):
        raise UsageError(f"--to {to}: trainers read local files. Give a folder on this machine.")
    selection = Selection(where or (), without_flags or (), split, valid_fraction, split_by, keep_flagged)
    target, folder = pkgutil.resolve_name(LAYOUTS[layout]), Path(storage.absolute(to))

    shapes_clips = sample_rate is not None or loudness is not None or trim or language
    if shapes_clips and not target.cuts_clips:
        raise UsageError(
            f"--layout {layout} cuts no clips. Leave out --sample-rate, --loudness, --trim and --language."
        )

    def write() -> list[str]:
        dataset = open_dataset(out)
        with (
            no_native_noise(),
            Progress(True) as progress,
            Workers(str(folder), None, progress) as workers,
            Database() as database,
        ):
            request = ExportRequest(
                dataset, selection, folder, progress, database, workers, models, sample_rate, loudness, trim, language
            )
            return run.export(target, request)

    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            print("\n".join(write()))
            return
        except DatasetChanged:
            if not attempts_left:
                raise
        finally:
            with contextlib.suppress(OSError):  # a cluster's scratch space was there, which marks a folder as a dataset
                os.removedirs(folder / RUNS)
