"""Cut items into steps of one batch per rank.

A saved sampler state names a plan by its inputs alone, so what this module returns is part of a stored format. To
plan differently, add a state version and keep this one. For the same reason no library's random stream is used.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_JITTER = 0.03  # items are sorted by length times a factor drawn from [1, 1 + _JITTER)
_BLOCK = 1 << 15  # temporary arrays of this size stay in the processor's cache

Window = tuple[int, ...]
"""The numbers of some shards, in ascending order."""


class StepShape(NamedTuple):
    """The shape of a step. Exactly one of the two limits is set."""

    ranks: int
    max_tokens: int | None
    batch_size: int | None

    def capacity(self, length: int) -> int:
        """How many items fit in a batch whose longest has this length."""
        return self.batch_size or (self.max_tokens or 0) // max(length, 1)


@dataclass(frozen=True)
class StepPlan:
    ranks: int
    items: np.ndarray
    bounds: np.ndarray
    """``items[bounds[i] : bounds[i + 1]]`` is a step to deal round the ranks or, without ``dealt``, a single batch."""
    dealt: bool
    steps: np.ndarray
    """The steps, in the order in which they are taken."""
    repeats: list[int]
    windows: tuple[Window, ...] = ()
    """For each streamed dataset, the shards that these steps read."""

    def batch(self, step: int, rank: int) -> list[int]:
        if self.dealt:
            return self.items[self.bounds[step] + rank : self.bounds[step + 1] : self.ranks].tolist()
        number = step * self.ranks + rank
        return self.items[self.bounds[number] : self.bounds[number + 1]].tolist()

    def cost(self, lengths: np.ndarray) -> int:
        """The padded frames of all steps, where each rank takes as long as the one with the largest batch."""
        if not len(self.items):
            return 0
        sizes, longest = np.diff(self.bounds), np.maximum.reduceat(lengths[self.items], self.bounds[:-1])
        if self.dealt:
            return self.ranks * int((-(-sizes // self.ranks) * longest).sum())
        return self.ranks * int((sizes * longest).reshape(-1, self.ranks).max(1).sum())

    def unseen(self, steps_done: int) -> np.ndarray:
        """The items that the first steps leave, in no particular order."""
        seen_steps = np.zeros(len(self.steps), bool)
        seen_steps[self.steps[:steps_done]] = True
        seen = np.repeat(seen_steps, np.diff(self.bounds if self.dealt else self.bounds[:: self.ranks]))
        if self.repeats:
            return np.setdiff1d(self.items, self.items[seen])
        return self.items[~seen]


@dataclass(frozen=True)
class BatchSchedule:
    """Plans that are taken one after another."""

    plans: list[StepPlan]
    drawn: np.ndarray | None = None
    """The item that each of the plans' numbers stands for, where they differ."""

    def __len__(self) -> int:
        return sum(len(plan.steps) for plan in self.plans)

    @property
    def repeats(self) -> list[int]:
        return self._named(self.plans[-1].repeats)

    def waste(self, lengths: np.ndarray) -> float:
        """About the share of the work that is padding, or waiting for another rank."""
        real = sum(int(lengths[plan.items].sum()) for plan in self.plans)
        return 1 - real / max(sum(plan.cost(lengths) for plan in self.plans), 1)

    def batches(self, steps_done: int, rank: int) -> Iterator[list[int]]:
        for plan, done in self.progress(steps_done):
            yield from (self._named(plan.batch(step, rank)) for step in plan.steps[done:].tolist())

    def unseen(self, steps_done: int) -> np.ndarray:
        return np.concatenate([plan.unseen(done) for plan, done in self.progress(steps_done)])

    def progress(self, steps_done: int) -> Iterator[tuple[StepPlan, int]]:
        for plan in self.plans:
            yield plan, max(steps_done, 0)
            steps_done -= len(plan.steps)

    def _named(self, numbers: list[int]) -> list[int]:
        return numbers if self.drawn is None else self.drawn[numbers].tolist()


def plan_rounds(
    lengths: np.ndarray, rounds: Sequence[np.ndarray], shape: StepShape, seed: str | None
) -> list[StepPlan]:
    """A round that has no exact plan joins the next or, if it is the last, the one before."""
    plans: list[StepPlan] = []
    waiting = rounds[0][:0]
    for number, items in enumerate(rounds):
        items = np.concatenate([waiting, items])
        plan = make_plan(lengths, items, shape, seed and f"{seed} round {number}")
        waiting = items if plan.repeats else items[:0]
        if len(items) and not plan.repeats:
            plans.append(plan)
    if len(waiting) or not plans:
        items = np.concatenate([plans.pop().items, waiting]) if plans else waiting
        plans.append(make_plan(lengths, items, shape, seed and f"{seed} last round"))
    return plans


def make_plan(
    lengths: np.ndarray, items: np.ndarray | None, shape: StepShape, seed: str | None, jitter: float = _JITTER
) -> StepPlan:
    """Plan ``items`` (all, if None), each of which fits in a batch. With no seed the longest come first."""
    ranks = shape.ranks
    items = _sort_longest_first(lengths, items, seed, jitter)
    sizes = _cut_steps(lengths[items], shape)
    dealt = len(sizes) * ranks <= len(items)
    repeats: list[int] = []
    if dealt:
        _fill_last_step(sizes, ranks)
        if seed is not None:
            _rotate_rounds(items, ranks, seed)
    else:
        items, sizes, repeats = _plan_lone_items(lengths, items, shape)
    steps = order_steps(len(sizes) if dealt else len(sizes) // ranks, seed)
    return StepPlan(ranks, items, np.cumsum([0, *sizes]), dealt, steps, repeats)


def order_steps(count: int, seed: str | None) -> np.ndarray:
    steps = np.arange(count)
    return steps if seed is None else np.argsort(hash_numbers(steps, f"{seed} steps"), kind="stable")


def hash_numbers(numbers: np.ndarray, seed: str) -> np.ndarray:
    """The SplitMix64 sequence of a seed, at the given positions."""
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(int.from_bytes(hashlib.sha256(seed.encode()).digest()[:8]))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def _sort_longest_first(lengths: np.ndarray, items: np.ndarray | None, seed: str | None, jitter: float) -> np.ndarray:
    # Positive floats sort as their bits do. With those bits above the index, one in-place sort replaces an argsort.
    keys = np.empty(len(lengths if items is None else items), np.uint64)
    for start in range(0, len(keys), _BLOCK):
        stop = min(start + _BLOCK, len(keys))
        block = np.arange(start, stop, dtype=np.uint32) if items is None else items[start:stop]
        jittered = np.maximum(lengths[block], 1).astype(np.float32)
        if seed is not None:
            draws = (hash_numbers(block, f"{seed} jitter") >> np.uint64(40)).astype(np.int32).astype(np.float32)
            jittered *= np.float32(1) + draws * np.float32(jitter / 2**24)
        keys[start:stop] = (~jittered.view(np.uint32)).astype(np.uint64) << np.uint64(32) | block
    keys.sort()
    return keys.astype(np.uint32)


def _cut_steps(lengths: np.ndarray, shape: StepShape) -> list[int]:
    """The number of items in each step. Cutting whole steps keeps the ranks' batches alike, so that none waits."""
    longest_left = np.maximum.accumulate(lengths[::-1])[::-1]
    sizes, start = [], 0
    while start < len(lengths):
        sizes.append(min(shape.ranks * shape.capacity(int(longest_left[start])), len(lengths) - start))
        start += sizes[-1]
    return sizes


def _fill_last_step(sizes: list[int], ranks: int) -> None:
    """Borrow from earlier steps. A step that receives longer items ends with one per rank, so they always fit."""
    step = len(sizes) - 1
    while step > 0 and sizes[step] < ranks:
        sizes[step - 1] -= ranks - sizes[step]
        sizes[step] = ranks
        step -= 1


def _rotate_rounds(items: np.ndarray, ranks: int, seed: str) -> None:
    """Start each round of dealing at a random rank. This mixes batch-mates where the jitter is too small to."""
    if ranks == 1:
        return
    rounds = items[: len(items) - len(items) % ranks].reshape(-1, ranks)
    shifts = (hash_numbers(np.arange(len(rounds)), f"{seed} rounds") % np.uint64(ranks)).astype(np.uint32)
    for shift in range(1, ranks):
        chosen = np.flatnonzero(shifts == shift)
        rounds[chosen] = np.roll(rounds[chosen], shift, axis=1)


def _plan_lone_items(
    lengths: np.ndarray, items: np.ndarray, shape: StepShape
) -> tuple[np.ndarray, list[int], list[int]]:
    """Items, batch sizes and repeats, for when batches hold one item each and the last step cannot be filled.

    The shortest items share batches until that step is no longer needed. Packing them greedily saves as many batches
    as any packing could, so if it fails there is no exact plan. Then the shortest are repeated to fill the step.
    """
    items = items[np.argsort(lengths[items], kind="stable")]
    to_save = len(items) % shape.ranks
    sizes = [1]
    for item in items[1:]:
        capacity = shape.capacity(int(lengths[item]))
        if not to_save or capacity == 1:
            break
        if sizes[-1] < capacity:
            sizes[-1] += 1
            to_save -= 1
        else:
            sizes.append(1)
    if not to_save:
        return items[::-1], [1] * (len(items) - sum(sizes)) + sizes[::-1], []
    repeats = np.resize(items[: shape.ranks], -len(items) % shape.ranks)
    return np.concatenate([items[::-1], repeats]), [1] * (len(items) + len(repeats)), repeats.tolist()
