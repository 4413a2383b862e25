"""The train/valid split. A row's side depends on that row alone, but for copies of its audio.

Changing how a side is drawn would move rows in every user's split: do not.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.hashes import as_fractions, hashed, places_in
from ttsray.store import upgrade
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import count_rows, with_places
from ttsray.store.where import find_column, normalised

TRAIN, VALID, TEST, COPY, _NOT_GIVEN, _UNKNOWN, _EVAL = range(7)
"""``COPY`` is for a row that cannot stay on its side, since another side has its audio."""
SIDES = {"train": TRAIN, "valid": VALID}

_GIVEN_SIDES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
    **dict.fromkeys(["eval", "evaluation"], _EVAL),
}
_PERIOD_S = 600
"""Slices overlap, so neighbours stay together: a recording gives validation one stretch in every period this long."""

_SIDES_SCHEMA = pa.schema({"row_index": "int64", "audio": "uint64", "side": "int8"})
_FIRST_SIDES = """
    SELECT audio, arg_min(side, row_index) AS side FROM originals SEMI JOIN candidates USING (audio) GROUP BY audio
"""
_COPIES = "SELECT row_index, first_sides.side FROM candidates JOIN first_sides USING (audio)"


def given_column(dataset: StoredDataset) -> str | None:
    return find_column("split", dataset.info.carried_columns)


def draw_sides(
    dataset: StoredDataset, valid_fraction: float, by: str, wanted: np.ndarray, keep_copies: bool = False
) -> np.ndarray:
    """The side of every row, whatever is filtered. Only `wanted` rows must have a given split that is understood.

    With ``keep_copies``, a row that the source gives to training stays there even if a dev or test row has its audio.
    """
    sides = np.empty(count_rows(dataset.info.shards), np.int8)
    for place, draws in _draws(dataset, by):
        sides[place] = np.where(draws < valid_fraction, VALID, TRAIN)

    drawn = np.ones(len(sides), bool)
    if given := given_column(dataset):
        stated = _given_sides(dataset, given, wanted)
        drawn = stated == _NOT_GIVEN
        np.copyto(sides, stated, where=~drawn)
        for copies, their_sides in _copies(dataset, sides, drawn, ~drawn):
            sides[copies] = their_sides
    if _has_slices(dataset) or by == "speaker" or not drawn.all():  # otherwise copies were drawn alike
        for leaked, _ in _copies(dataset, sides, drawn & (sides == VALID), sides == TRAIN):
            sides[leaked] = COPY if by == "speaker" else TRAIN
    if given and not keep_copies:
        for leaked, _ in _copies(dataset, sides, sides == TRAIN, np.isin(stated, [VALID, TEST])):
            sides[leaked] = COPY
    return sides


def held_out(dataset: StoredDataset) -> np.ndarray:
    """Whether each row is among the source's dev and test rows, or has the audio of one."""
    held = np.zeros(count_rows(dataset.info.shards), bool)
    if given := given_column(dataset):
        sides = _given_sides(dataset, given, wanted=held)
        held = np.isin(sides, [VALID, TEST])
        for copies, _ in _copies(dataset, sides, ~held, held.copy()):
            held[copies] = True
    return held


def _audio_column(dataset: StoredDataset) -> str:
    return "audio_hash" if "audio_hash" in dataset.schema().names else "id"


def _has_slices(dataset: StoredDataset) -> bool:
    """Whether neighbouring rows may share sound. Those of ``transcribe``, and clips made from them, do not."""
    kind = (dataset.info.recipe.get("audio") or {}).get("kind")
    return kind not in ("clips", "speech") and {"recording", "start_s"} <= set(dataset.schema().names)


def _draws(dataset: StoredDataset, by: str) -> Iterator[tuple[slice, np.ndarray]]:
    """For each shard, a number in [0, 1) for each of its rows. Those under the valid fraction are for validation."""
    audio, has_slices = _audio_column(dataset), _has_slices(dataset)
    columns = [audio, "recording", "start_s"] if has_slices else [audio]
    if by == "speaker":
        columns.append("speaker")
    earlier = upgrade.earlier_draws(dataset)
    earlier_audio, earlier_draws = earlier["audio"].to_numpy(), earlier["draw"].to_numpy()
    has_labels = False
    for shard, place in with_places(dataset.info.shards):
        rows = dataset.read_shard(shard, columns)
        hashes = hashed(rows[audio])
        draws = as_fractions(hashes)
        if has_slices:
            periods = rows["start_s"].cast(pa.float64()).fill_null(0).to_numpy() / _PERIOD_S
            draws = (as_fractions(hashed(rows["recording"])) + periods) % 1
        found = places_in(hashes, earlier_audio)
        draws[found >= 0] = earlier_draws[found[found >= 0]]
        if by == "speaker":
            is_labelled = rows["speaker"].is_valid().to_numpy()
            has_labels |= bool(is_labelled.any())
            draws = np.where(is_labelled, as_fractions(hashed(rows["speaker"])), draws)
        yield place, draws
    if by == "speaker" and not has_labels:
        raise UsageError(f"{dataset.location} has no speaker labels, so it cannot be split by speaker.")


def _copies(
    dataset: StoredDataset, sides: np.ndarray, candidates: np.ndarray, originals: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The candidates whose audio also occurs among the originals, each with the side of the first of those."""
    if not (candidates.any() and originals.any()):
        return
    audio = _audio_column(dataset)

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
        labels = pc.dictionary_encode(normalised(rows[column]).combine_chunks())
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
    # XTTS and ESD validate on their eval rows. Kaldi's recipes validate on dev, and test on eval.
    sides[sides == _EVAL] = TEST if (sides == VALID).any() else VALID
    if (sides == TRAIN).all():
        sides[:] = _NOT_GIVEN  # a source that is all training data has not been split
    return sides


def _given_side(label: str) -> int:
    """The first word decides: LibriTTS has "train-clean-100" and "dev-other"."""
    if not label:
        return _NOT_GIVEN
    return _GIVEN_SIDES.get(re.split("[^a-z]", label)[0], _UNKNOWN)
