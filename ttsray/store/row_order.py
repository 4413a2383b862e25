"""Rows by their place in stored order."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ttsray.store.dataset import Shard, StoredDataset


def count_rows(shards: Sequence[Shard]) -> int:
    return sum(shard.rows for shard in shards)


def with_places(shards: Sequence[Shard]) -> Iterator[tuple[Shard, slice]]:
    """Each shard, and where its rows lie among those of all."""
    start = 0
    for shard in shards:
        yield shard, slice(start, start + shard.rows)
        start += shard.rows


def fetch(
    dataset: StoredDataset, shards: Sequence[Shard], rows: np.ndarray, columns: Sequence[str]
) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """Some rows of these shards, once each and in stored order, with their numbers. Other shards are not read."""
    rows = np.sort(rows)
    rows = rows[np.diff(rows, prepend=-1) > 0]

    def within(start: int, stop: int) -> np.ndarray:
        return rows[slice(*np.searchsorted(rows, [start, stop]))]

    for shard, place in with_places(shards):
        if not len(within(place.start, place.stop)):
            continue
        start = place.start
        for table in dataset.read_in_parts(shard, columns):
            found = within(start, start + len(table))
            if len(found):
                yield found, table if len(found) == len(table) else table.take(found - start)
            start += len(table)
