"""The train/valid split. Changing how a side is drawn would move rows in every user's split: do not."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset
from ttsray.store.where import find_column, folded

TRAIN, VALID, NEITHER, _NOT_GIVEN, _UNKNOWN = range(5)
SIDES = {"train": TRAIN, "valid": VALID}

_GIVEN_SIDES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], VALID),
    **dict.fromkeys(["test", "testing"], NEITHER),
}
_STRETCH_S = 60
"""Slices of a recording stay together in stretches this long, so that one long recording can still feed both sides."""


def given_column(dataset: StoredDataset) -> str | None:
    return find_column("split", dataset.info.carried_columns)


def draw_sides(dataset: StoredDataset, valid_fraction: float, by: str, wanted: np.ndarray) -> np.ndarray:
    """The side of every row, whatever is filtered. Only `wanted` rows must have a given split that is understood."""
    names = dataset.schema().names
    given = given_column(dataset)
    columns = ["audio_hash" if "audio_hash" in names else "id"]
    columns += ["speaker"] if by == "speaker" else []
    columns += ["recording", "start_s"] if {"recording", "start_s"} <= set(names) else []
    rows = dataset.read(columns + ([given] if given else []))
    audio = rows.column(0)

    keys = _stretch_keys(rows, audio) if "recording" in columns else audio
    if by == "speaker":
        if rows["speaker"].null_count == len(rows):
            raise UsageError(f"{dataset.location} has no speaker labels, so it cannot be split by speaker.")
        keys = pc.coalesce(rows["speaker"].cast(pa.string()), keys)
    sides = np.where(_draw(keys) < valid_fraction, VALID, TRAIN)

    drawn = np.ones(len(rows), bool)
    if given:
        stated = _given_sides(rows[given], given, wanted)
        drawn = stated == _NOT_GIVEN
        twins = pc.fill_null(pc.index_in(audio, audio.filter(~drawn).combine_chunks()), -1).to_numpy()
        sides[twins >= 0] = stated[~drawn][twins[twins >= 0]]
        sides[~drawn] = stated[~drawn]
    leaked = drawn & (sides == VALID) & pc.is_in(audio, audio.filter(sides == TRAIN).combine_chunks()).to_numpy()
    sides[leaked] = NEITHER if by == "speaker" else TRAIN
    return sides


def _draw(keys: pa.ChunkedArray) -> np.ndarray:
    """A number in [0, 1) that depends on the key alone."""
    hashes = (xxhash.xxh3_64_intdigest(key.as_py().encode()) >> 11 for chunk in keys.chunks for key in chunk)
    return np.fromiter(hashes, np.float64, len(keys)) / 2**53


def _stretch_keys(rows: pa.Table, audio: pa.ChunkedArray) -> pa.ChunkedArray:
    """A stretch goes by the least hash of its slices, so a recording and its copy fall on the same side."""
    recording = _numbered(rows["recording"])
    start_s = pc.fill_null(rows["start_s"].cast(pa.float64()), 0).to_numpy()
    first_s = np.full(recording.max() + 1, np.inf)
    np.minimum.at(first_s, recording, start_s)
    stretch = _numbered(
        pa.chunked_array([recording << 24 | ((start_s - first_s[recording]) // _STRETCH_S).astype(int)])
    )
    least = pa.table({"stretch": stretch, "key": audio}).group_by("stretch").aggregate([("key", "min")])
    return least.sort_by("stretch")["key_min"].take(stretch)


def _numbered(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.index_in(cells, pc.unique(cells)).to_numpy().astype(np.int64)


def _given_sides(cells: pa.ChunkedArray, column: str, wanted: np.ndarray) -> np.ndarray:
    labels = folded(cells)
    # The first word decides: LibriTTS has "train-clean-100" and "dev-other".
    by_label = [
        _GIVEN_SIDES.get(re.split("[^a-z]", label)[0], _UNKNOWN) if label else _NOT_GIVEN
        for label in pc.unique(labels).to_pylist()
    ]
    if set(by_label) == {TRAIN}:
        return np.full(len(cells), _NOT_GIVEN)  # a source that is all training data has not been split
    sides = np.array(by_label)[_numbered(labels)]
    unknown = cells.filter(wanted & (sides == _UNKNOWN))
    if len(unknown):
        label = str(unknown[0].as_py())[:60]
        raise UsageError(
            f"The source's {column} column holds {label!r}, which is not train, dev, valid or test. "
            f"Leave those rows out with the filter '{column}!={label}', or select by that column with a filter alone."
        )
    return sides
