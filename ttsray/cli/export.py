from enum import StrEnum
from typing import Annotated

from ttsray.cli.options import Dataset, option
from ttsray.targets import LAYOUTS

_ROWS = "Selecting rows"
_WAVS = "For layouts of WAV files"

LayoutName = StrEnum("LayoutName", list(LAYOUTS))  # type: ignore[misc]


def export(
    out: Dataset,
    layout: Annotated[
        LayoutName, option("--layout", "NAME", f"The trainer or format: {', '.join(LAYOUTS)}.", case_sensitive=False)
    ],
    to: Annotated[str, option("--to", "DIR", "The local folder to write. A second export there updates it.")],
    models: Annotated[
        str | None,
        option(
            "--models", "DIR", "Where to find the vocabulary for f5 or pocket-tts, or the encoder for rvc or applio."
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        option(
            "--where", "FILTER", "Keep rows that match, such as 'duration_s<=12' or speaker=anna. Can repeat.", _ROWS
        ),
    ] = None,
    without_flags: Annotated[
        list[str] | None,
        option(
            "--without-flags", "FLAGS", "Also leave out rows with these flags, such as noisy,clipping, or all.", _ROWS
        ),
    ] = None,
    keep_flagged: Annotated[
        bool, option("--keep-flagged", None, "Keep wrong rows, such as wrong_transcript. Default: left out.", _ROWS)
    ] = False,
    split: Annotated[
        str | None,
        option(
            "--split",
            "train|valid|all",
            "Only this side of the split. With all, a layout with one list also gets the source's dev and test rows.",
            _ROWS,
        ),
    ] = None,
    valid_fraction: Annotated[
        float, option("--valid-fraction", "FRACTION", "The share of the rows that is for validation.", _ROWS)
    ] = 0.02,
    split_by: Annotated[
        str, option("--split-by", "clip|speaker", "With speaker, nobody is in both training and validation.", _ROWS)
    ] = "clip",
    sample_rate: Annotated[
        int | None, option("--sample-rate", "HZ", "Resample to this rate. Default: the trainer's own.", _WAVS)
    ] = None,
    loudness: Annotated[
        float | None, option("--loudness", "LUFS", "Bring each clip to this loudness, such as -23.", _WAVS)
    ] = None,
    trim: Annotated[
        bool, option("--trim", None, "Cut silence at both ends. With word times, breaths and noise go too.", _WAVS)
    ] = False,
    language: Annotated[
        str | None, option("--language", "CODE", "Give all rows this language, such as en or pt-BR.", _WAVS)
    ] = None,
) -> None:
    """Write a dataset as the files that a trainer reads, and print the steps to train."""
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
    from ttsray.store.dataset import StoredDataset, read_latest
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

    def write(dataset: StoredDataset) -> list[str]:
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

    try:
        print(*read_latest(out, write), sep="\n")
    finally:
        with contextlib.suppress(OSError):  # a cluster's scratch space was there, which marks a folder as a dataset
            os.removedirs(folder / RUNS)
