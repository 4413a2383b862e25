"""Neighbouring shards that one task reads, a shard at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core.tasks import Tasks
from ttsray.store.dataset import Shard, StoredDataset


@dataclass(frozen=True)
class Block:
    number: int
    start: int
    """Of its first row. Rows are numbered in stored order."""
    shards: list[Shard]


def count_rows(shards: Sequence[Shard]) -> int:
    return sum(shard.rows for shard in shards)


def in_blocks(dataset: StoredDataset, tasks: Tasks) -> list[Block]:
    """Each has at most a partition's rows, or one shard. ``tasks`` is told how many rows there are."""
    blocks: list[Block] = []
    start = 0
    for shard in dataset.info.shards:
        if not blocks or start + shard.rows - blocks[-1].start > tasks.partition_rows:
            blocks.append(Block(len(blocks), start, []))
        blocks[-1].shards.append(shard)
        start += shard.rows
    tasks.expect(start)
    return blocks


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
        start = place.start
        for table in dataset.read_in_parts(shard, columns) if len(within(start, place.stop)) else ():
            if len(held := within(start, start + len(table))):
                yield held, table if len(held) == len(table) else table.take(held - start)
            start += len(table)
