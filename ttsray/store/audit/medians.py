"""Exact medians by group, of values that lie in many blocks, in little memory however large a group is.

Each block ``ask``s, each partition of the groups' names ``answer``s, and each block then ``hear``s.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Parts, Scratch, partition_of
from ttsray.core.tasks import Tasks
from ttsray.store.audit.rows import Labels, numbered

Chunk = Callable[[], tuple[np.ndarray, np.ndarray]]
"""Reads some values, as groups numbered from 0 and values that are not NaN."""

_STEP = 64
_ASKED = pa.schema({"name": pa.large_string(), "block": "int32", "number": "int32", "size": "int64"})
_VALUES = pa.schema({"values": pa.list_(pa.float64())})
_ANSWERS = pa.schema({"number": "int32", "size": "int64", "low": "float64", "high": "float64"})


class Middles(NamedTuple):
    """A group's size and its two middle values, which are NaN for an empty one."""

    size: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def median(self, dtype: type = np.float64) -> np.ndarray:
        """``dtype`` is that of the values."""
        return ((self.low.astype(dtype) + self.high.astype(dtype)) / 2).astype(np.float64)

    def spread(self, dtype: type = np.float64) -> np.ndarray:
        """Of absolute residuals: a standard deviation that outliers do not move; 0 for an empty group."""
        return np.nan_to_num(1.4826 * self.median(dtype))


def ask(scratch: Scratch, block: int, partitions: int, groups: Labels, values: np.ndarray) -> Parts:
    """Every name gets an answer, also one with no values in this block. NaN counts as the greatest value."""
    sizes = np.bincount(groups.numbers, minlength=len(groups.names))
    values = np.where(np.isnan(values), np.inf, values).astype(np.float64)[np.argsort(groups.numbers, kind="stable")]
    lists = pa.ListArray.from_arrays(np.append(0, np.cumsum(sizes)).astype(np.int32), values)
    table = pa.table([groups.names, np.full(len(sizes), block), np.arange(len(sizes)), sizes], schema=_ASKED)
    return scratch.scatter(table.append_column("values", lists), partition_of(groups.names, partitions))


def answer(scratch: Scratch, sent: Sequence[Parts], chunk_rows: int, partition: int) -> Parts:
    """``sent`` has an entry for each block."""
    asked = scratch.gather(sent, partition, _ASKED)
    groups, blocks, sizes = numbered(asked["name"]), asked["block"].to_numpy(), asked["size"].to_numpy()
    by_block = np.bincount(blocks, sizes, len(sent)).astype(np.int64)
    chunk_of = (np.cumsum(by_block) - by_block) // chunk_rows

    def read(chunk: int) -> tuple[np.ndarray, np.ndarray]:
        senders, own = [sent[block] for block in np.flatnonzero(chunk_of == chunk).tolist()], chunk_of[blocks] == chunk
        values = scratch.gather(senders, partition, _VALUES)["values"].combine_chunks().flatten()
        return np.repeat(groups.numbers[own], sizes[own]), values.to_numpy()

    chunks = [functools.partial(read, chunk) for chunk in np.unique(chunk_of[blocks])]
    size, (low, high) = at_ranks(chunks, len(groups.names), lambda size: [(size - 1) // 2, size // 2])
    answers = [asked["number"], *(values[groups.numbers] for values in (size, low, high))]
    return scratch.scatter(pa.table(answers, schema=_ANSWERS), blocks)


def answer_all(tasks: Tasks, sent: list[Parts]) -> list[Parts]:
    """A stage that only answers."""
    partitions = np.unique(np.concatenate([parts.receivers for parts in sent])).tolist()
    answers = list(tasks.map(functools.partial(answer, tasks.scratch, sent, tasks.partition_rows), partitions))
    tasks.scratch.drop(sent)
    return answers


def hear(scratch: Scratch, answers: Sequence[Parts], block: int, numbers: np.ndarray) -> Middles:
    """For each of the groups' numbers, as the block gave them."""
    table = scratch.gather(answers, block, _ANSWERS)
    places = np.argsort(table["number"].to_numpy())[numbers]
    return Middles(*(table[name].to_numpy()[places] for name in Middles._fields))


def at_ranks(
    chunks: Sequence[Chunk], count: int, ranks_of: Callable[[np.ndarray], list[np.ndarray]]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The size of each of ``count`` groups, and the values that sorting it would put at the ranks for that size.

    A first pass keeps every 64th value of each sorted chunk. That sample bounds the value at a rank from both sides,
    and a second pass keeps only what lies between the bounds.
    """
    step = _STEP if len(chunks) > 1 else 1
    size, doubt, samples = np.zeros(count, np.int64), np.zeros(count, np.int64), []
    for chunk in chunks:
        values = _Sorted([chunk()], count)
        size += values.sizes
        doubt += np.minimum(values.sizes, step - 1)  # how many of its values may lie under a sampled one, unsampled
        samples.append(values.every(step))
    sample, ranks = _Sorted(samples, count, ordered=step == 1), ranks_of(size)
    if step == 1:
        return size, [sample.at(rank, np.nan, np.nan) for rank in ranks]

    bounds = [[sample.at(place // step, -np.inf, np.inf) for place in (rank - doubt, rank)] for rank in ranks]
    below = np.zeros((len(ranks), count), np.int64)
    between: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in ranks]
    for groups, numbers in (chunk() for chunk in chunks):
        for (low, high), passed, kept in zip(bounds, below, between, strict=True):
            above = numbers > low[groups]
            passed += np.bincount(groups[~above], minlength=count)
            inside = above & (numbers < high[groups])
            kept.append((groups[inside], numbers[inside]))
    return size, [
        np.where(size > 0, _Sorted(kept, count).at(rank - passed, low, high), np.nan)
        for rank, (low, high), passed, kept in zip(ranks, bounds, below, between, strict=True)
    ]


class _Sorted:
    """Values by group, and ascending within each."""

    def __init__(self, pieces: Sequence[tuple[np.ndarray, np.ndarray]], count: int, ordered: bool = False) -> None:
        groups = np.concatenate([np.zeros(0, np.int32), *(piece[0] for piece in pieces)])
        self.values = np.concatenate([np.zeros(0), *(piece[1] for piece in pieces)])
        self.sizes = np.bincount(groups, minlength=count)
        self.starts = np.cumsum(self.sizes) - self.sizes
        if count == 1 and not ordered:
            self.values.sort()
        elif not ordered:
            order = np.argsort(self.values)
            self.values = self.values[order[np.argsort(groups[order].astype(np.min_scalar_type(count)), kind="stable")]]

    def every(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        groups = np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)
        taken = (np.arange(len(groups)) - self.starts[groups]) % step == step - 1
        return groups[taken], self.values[taken]

    def at(self, ranks: np.ndarray, before: np.ndarray | float, after: np.ndarray | float) -> np.ndarray:
        """One value for each group. ``before`` and ``after`` stand for the ranks outside it."""
        result = np.where(ranks < 0, before, after)
        inside = (ranks >= 0) & (ranks < self.sizes)
        result[inside] = self.values[(self.starts + ranks)[inside]]
        return result
