"""The train/valid split. Changing how a side is drawn would move rows in every user's split: do not."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import UsageError
from ttsray.core.hashes import hashed, places_in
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


def given_column(dataset: StoredDataset) -> str | None:
    return find_column("split", dataset.info.carried_columns)


def draw_sides(dataset: StoredDataset, valid_fraction: float, by: str, wanted: np.ndarray) -> np.ndarray:
    """The side of every row, whatever is filtered. Only `wanted` rows must have a given split that is understood."""
    names = dataset.schema().names
    audio = "audio_hash" if "audio_hash" in names else "id"
    sliced = {"recording", "start_s"} <= set(names)
    columns = [audio, *(["recording", "start_s"] if sliced else []), *(["speaker"] if by == "speaker" else [])]
    keys_of = _stretch_keys(dataset, audio) if sliced else lambda rows: rows[audio]

    sides, labelled = np.empty(count_rows(dataset.info.shards), np.int8), False
    for rows, place in _shards(dataset, columns):
        keys = keys_of(rows)
        if by == "speaker":
            labelled |= rows["speaker"].null_count < len(rows)
            keys = pc.coalesce(rows["speaker"].cast(pa.string()), keys)
        sides[place] = np.where(_draw(keys) < valid_fraction, VALID, TRAIN)
    if by == "speaker" and not labelled:
        raise UsageError(f"{dataset.location} has no speaker labels, so it cannot be split by speaker.")

    drawn = np.ones(len(sides), bool)
    if given := given_column(dataset):
        stated = _given_sides(dataset, given, wanted)
        drawn = stated == _NOT_GIVEN
        np.copyto(sides, stated, where=~drawn)
        for twins, side in _twins(dataset, audio, sides, drawn, ~drawn):
            sides[twins] = side
    if sliced or by == "speaker" or not drawn.all():  # otherwise copies were drawn alike
        for leaked, _ in _twins(dataset, audio, sides, drawn & (sides == VALID), sides == TRAIN):
            sides[leaked] = NEITHER if by == "speaker" else TRAIN
    return sides


def _shards(
    dataset: StoredDataset, columns: list[str], only: np.ndarray | None = None
) -> Iterator[tuple[pa.Table, slice]]:
    """Every shard, or those that hold one of the rows marked in ``only``."""
    for shard, place in with_places(dataset.info.shards):
        if only is None or only[place].any():
            yield dataset.read_shard(shard, columns), place


def _draw(keys: pa.ChunkedArray) -> np.ndarray:
    """A number in [0, 1) that depends on the key alone."""
    return (hashed(keys) >> 11) / 2**53


def _twins(
    dataset: StoredDataset, audio: str, sides: np.ndarray, asked: np.ndarray, among: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The ``asked`` rows whose audio also occurs ``among`` others, each with the side of the first of those."""
    if not (asked.any() and among.any()):
        return
    own = [(hashed(rows[audio].filter(asked[place])), place) for rows, place in _shards(dataset, [audio], asked)]
    known = np.concatenate([hashes for hashes, _ in own])
    known.sort()
    first_side = np.full(len(known), -1, np.int8)
    for rows, place in _shards(dataset, [audio], among):
        found, first = np.unique(places_in(hashed(rows[audio].filter(among[place])), known), return_index=True)
        new = (found >= 0) & (first_side[found] < 0)
        first_side[found[new]] = sides[place][among[place]][first[new]]
    for hashes, place in own:
        side = first_side[places_in(hashes, known)]
        yield place.start + np.flatnonzero(asked[place])[side >= 0], side[side >= 0]


def _stretch_keys(dataset: StoredDataset, audio: str) -> Callable[[pa.Table], pa.ChunkedArray]:
    """A stretch goes by the least hash of its slices, so a recording and its copy fall on the same side."""

    def starts(rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        return hashed(rows["recording"]), pc.fill_null(rows["start_s"].cast(pa.float64()), 0).to_numpy()

    recordings, firsts = _least(map(starts, dataset.tables(["recording", "start_s"])))
    first_s = firsts.to_numpy()

    def stretches(rows: pa.Table) -> np.ndarray:
        hashes, start_s = starts(rows)
        recording = places_in(hashes, recordings)
        return recording << 24 | ((start_s - first_s[recording]) // _STRETCH_S).astype(int)

    known, keys = _least((stretches(rows), rows[audio]) for rows in dataset.tables(["recording", "start_s", audio]))
    return lambda rows: pa.chunked_array([keys.take(places_in(stretches(rows), known))]).cast(pa.string())


def _least(pieces: Iterator[tuple[np.ndarray, np.ndarray | pa.ChunkedArray]]) -> tuple[np.ndarray, pa.Array]:
    """From pieces of groups and values: the groups in ascending order, and the least value of each."""

    def least(table: pa.Table) -> pa.Table:
        table = table.sort_by([("group", "ascending"), ("value", "ascending")])
        return table.take(np.unique(table["group"].to_numpy(), return_index=True)[1])

    table = pa.concat_tables(least(pa.table(list(piece), ["group", "value"])) for piece in pieces)
    if table["value"].type == pa.string():
        table = table.set_column(1, "value", table["value"].cast(pa.large_string()))
    table = least(table)
    return table["group"].to_numpy(), table["value"].combine_chunks()


def _given_sides(dataset: StoredDataset, column: str, wanted: np.ndarray) -> np.ndarray:
    sides = np.empty(len(wanted), np.int8)
    for rows, place in _shards(dataset, [column]):
        labels = pc.dictionary_encode(folded(rows[column]).combine_chunks())
        # The first word decides: LibriTTS has "train-clean-100" and "dev-other".
        by_label = [
            _GIVEN_SIDES.get(re.split("[^a-z]", label)[0], _UNKNOWN) if label else _NOT_GIVEN
            for label in labels.dictionary.to_pylist()
        ]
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
