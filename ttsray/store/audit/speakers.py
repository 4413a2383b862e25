"""How much each speaker says, counted in partitions of the labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Parts, Scratch, partition_of
from ttsray.store.audit.rows import Notes, numbered

_LISTED = 12
_COUNTS = pa.schema(
    {"label": pa.large_string(), "first_row": "int64", "audio_s": "float64", "clips": "int64", "long_clips": "int64"}
)


class Speaker(NamedTuple):
    label: str | None
    first_row: int
    audio_s: float
    clips: int


@dataclass(frozen=True)
class Census:
    labels: int
    """Rows with no label count as one more."""
    named_labels: int
    largest: list[Speaker]
    """A few, by the length of their audio."""


class Tally(NamedTuple):
    census: Census
    ranking: str | None
    """The table of the partition's speakers with the most clips whose voice can be judged."""


def send(scratch: Scratch, partitions: int, notes: Notes) -> Parts:
    rows = notes.read(scratch, "speaker", "duration_s", "is_clear")
    columns = [rows.table["speaker"], rows.numbers(np.arange(len(rows))), rows["duration_s"], np.ones(len(rows), int)]
    counts = _summed(pa.table([*columns, rows["is_clear"].astype(int)], schema=_COUNTS))
    return scratch.scatter(counts, partition_of(counts["label"], partitions))


def tally(scratch: Scratch, sent: Sequence[Parts], ranked: int, partition: int) -> Tally:
    counts = _summed(scratch.gather(sent, partition, _COUNTS))
    largest = counts.take(np.argsort(-counts["audio_s"].to_numpy(), kind="stable")[:_LISTED])
    listed = [Speaker(**row) for row in largest.select(Speaker._fields).to_pylist()]
    heard = counts.filter((counts["long_clips"].to_numpy() > 0) & counts["label"].is_valid().to_numpy())
    ranking = scratch.put(rank([heard], ranked)) if ranked and len(heard) else None
    return Tally(Census(len(counts), len(counts) - counts["label"].null_count, listed), ranking)


def census(tallies: Sequence[Tally]) -> Census:
    parts = [tally.census for tally in tallies]
    listed = sorted((one for part in parts for one in part.largest), key=lambda one: (-one.audio_s, one.first_row))
    return Census(sum(part.labels for part in parts), sum(part.named_labels for part in parts), listed[:_LISTED])


def rank(rankings: Iterable[pa.Table], limit: int) -> pa.Table:
    """The speakers with the most long clips. Of equals, the one that is stored first comes first."""
    best = _COUNTS.empty_table()
    for ranking in rankings:
        best = pa.concat_tables([best, ranking])
        best = best.take(np.lexsort((best["first_row"].to_numpy(), -best["long_clips"].to_numpy()))[:limit])
    return best


def _summed(table: pa.Table) -> pa.Table:
    """One row for each label. Both tables are in stored order."""
    labels = numbered(table["label"])
    first_rows = table["first_row"].take(np.unique(labels.numbers, return_index=True)[1])
    sums = [np.bincount(labels.numbers, table[name].to_numpy()) for name in _COUNTS.names[2:]]
    return pa.table([labels.names, first_rows, *sums], schema=_COUNTS)
