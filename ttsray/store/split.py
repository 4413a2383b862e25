"""The train/valid split. Changing how a side is drawn would move rows in every user's split: do not."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.hashes import hashed
from ttsray.core.tables import with_columns
from ttsray.store.blocks import count_rows, with_places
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

_SLICES_SCHEMA = pa.schema(
    {"row_index": "int64", "audio": "string", "speaker": "string", "recording": "uint64", "start_s": "float64"}
)
_RECORDING_STARTS = "SELECT recording, min(start_s) AS first_s FROM slices GROUP BY recording"
_STRETCHES = """
    SELECT slices.*, floor((start_s - first_s) / $stretch_s) AS stretch FROM slices JOIN starts USING (recording)
"""
_LEAST_AUDIO = "SELECT recording, stretch, min(audio) AS audio FROM slices GROUP BY recording, stretch"
_SLICE_KEYS = "SELECT row_index, speaker, least_audio.audio FROM slices JOIN least_audio USING (recording, stretch)"

_SIDES_SCHEMA = pa.schema({"row_index": "int64", "audio": "uint64", "side": "int8"})
_FIRST_SIDES = """
    SELECT audio, arg_min(side, row_index) AS side FROM originals SEMI JOIN candidates USING (audio) GROUP BY audio
"""
_COPIES = "SELECT row_index, first_sides.side FROM candidates JOIN first_sides USING (audio)"


def given_column(dataset: StoredDataset) -> str | None:
    return find_column("split", dataset.info.carried_columns)


def draw_sides(dataset: StoredDataset, valid_fraction: float, by: str, wanted: np.ndarray) -> np.ndarray:
    """The side of every row, whatever is filtered. Only `wanted` rows must have a given split that is understood."""
    names = dataset.schema().names
    audio = "audio_hash" if "audio_hash" in names else "id"
    sliced = {"recording", "start_s"} <= set(names)

    sides = np.empty(count_rows(dataset.info.shards), np.int8)
    has_labels = False
    for rows in _stretch_keys(dataset, audio, by) if sliced else _keys(dataset, audio, by):
        has_labels |= rows["speaker"].null_count < len(rows)
        keys = pc.coalesce(rows["speaker"], rows["audio"])
        sides[rows["row_index"].to_numpy()] = np.where(_draw(keys) < valid_fraction, VALID, TRAIN)
    if by == "speaker" and not has_labels:
        raise UsageError(f"{dataset.location} has no speaker labels, so it cannot be split by speaker.")

    drawn = np.ones(len(sides), bool)
    if given := given_column(dataset):
        stated = _given_sides(dataset, given, wanted)
        drawn = stated == _NOT_GIVEN
        np.copyto(sides, stated, where=~drawn)
        for copies, their_sides in _copies(dataset, audio, sides, drawn, ~drawn):
            sides[copies] = their_sides
    if sliced or by == "speaker" or not drawn.all():  # otherwise copies were drawn alike
        for leaked, _ in _copies(dataset, audio, sides, drawn & (sides == VALID), sides == TRAIN):
            sides[leaked] = NEITHER if by == "speaker" else TRAIN
    return sides


def _draw(keys: pa.ChunkedArray) -> np.ndarray:
    """A number in [0, 1) that depends on the key alone."""
    return (hashed(keys) >> 11) / 2**53


def _keys(dataset: StoredDataset, audio: str, by: str, *more: str) -> Iterator[pa.Table]:
    """Each row's ``row_index``, ``audio`` and ``speaker``, which is null unless the split is by speaker."""
    labels = ["speaker"] if by == "speaker" else []
    for shard, place in with_places(dataset.info.shards):
        rows = dataset.read_shard(shard, [audio, *labels, *more])
        speakers = rows["speaker"] if labels else pa.nulls(len(rows))
        columns = {name: rows[name] for name in more}
        columns["row_index"] = np.arange(place.start, place.stop)
        columns["audio"] = rows[audio].cast(pa.string())
        columns["speaker"] = speakers.cast(pa.string())
        yield pa.table(columns)


def _stretch_keys(dataset: StoredDataset, audio: str, by: str) -> Iterator[pa.Table]:
    """As ``_keys``, but with the least audio of each row's stretch, so a recording and its copy fall on one side."""

    def slices() -> Iterator[pa.Table]:
        for rows in _keys(dataset, audio, by, "recording", "start_s"):
            start_s = rows["start_s"].cast(pa.float64()).fill_null(0)
            yield with_columns(rows, recording=pa.array(hashed(rows["recording"])), start_s=start_s)

    with Database() as database:
        database.load("slices", _SLICES_SCHEMA, slices())
        database.create("starts", _RECORDING_STARTS)
        database.create("slices", _STRETCHES, stretch_s=_STRETCH_S)
        database.create("least_audio", _LEAST_AUDIO)
        yield from database.tables(_SLICE_KEYS)


def _copies(
    dataset: StoredDataset, audio: str, sides: np.ndarray, candidates: np.ndarray, originals: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The candidates whose audio also occurs among the originals, each with the side of the first of those."""
    if not (candidates.any() and originals.any()):
        return

    def marked(mask: np.ndarray) -> Iterator[pa.Table]:
        for shard, place in with_places(dataset.info.shards):
            rows = place.start + np.flatnonzero(mask[place])
            if len(rows):
                hashes = hashed(dataset.read_shard(shard, [audio])[audio].filter(mask[place]))
                yield pa.table([rows, hashes, sides[rows]], schema=_SIDES_SCHEMA)

    with Database() as database:
        database.load("candidates", _SIDES_SCHEMA, marked(candidates))
        database.load("originals", _SIDES_SCHEMA, marked(originals))
        database.create("first_sides", _FIRST_SIDES)
        for copies in database.tables(_COPIES):
            yield copies["row_index"].to_numpy(), copies["side"].to_numpy()


def _given_sides(dataset: StoredDataset, column: str, wanted: np.ndarray) -> np.ndarray:
    sides = np.empty(len(wanted), np.int8)
    for shard, place in with_places(dataset.info.shards):
        rows = dataset.read_shard(shard, [column])
        labels = pc.dictionary_encode(folded(rows[column]).combine_chunks())
        by_label = [_given_side(label) for label in labels.dictionary.to_pylist()]
        sides[place] = np.array(by_label)[labels.indices.to_numpy()]
        unknown = rows[column].filter(wanted[place] & (sides[place] == _UNKNOWN))
        if len(unknown):
            label = str(unknown[0].as_py())[:60]
            raise UsageError(
                f"The source's {column} column holds {label!r}, which is not train, dev, valid or test. "
                f"Leave those rows out with the filter '{column}!={label}', "
                "or select by that column with a filter alone."
            )
    if (sides == TRAIN).all():
        sides[:] = _NOT_GIVEN  # a source that is all training data has not been split
    return sides


def _given_side(label: str) -> int:
    """The first word decides: LibriTTS has "train-clean-100" and "dev-other"."""
    if not label:
        return _NOT_GIVEN
    return _GIVEN_SIDES.get(re.split("[^a-z]", label)[0], _UNKNOWN)
