"""What an epoch draws from weighted groups. Like the plans, this is part of the format of a saved sampler state.

A group is an endless queue: pass after pass over its items, each in a new order. Every epoch takes the same summed
length from it, so any epoch's draws follow from its number alone.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ttsray.core.errors import UsageError
from ttsray.train.epochs import StepShape, hash_numbers

_STEPS_PER_ROUND = 16  # in shorter rounds, a step would cover too much of the range of lengths


@dataclass(frozen=True)
class Draws:
    items: np.ndarray
    times: np.ndarray
    """How far into the epoch each draw is due, from 0 to 1."""
    pass_starts: np.ndarray
    """The times at which a group starts another pass, in ascending order."""

    def rounds(self, left: np.ndarray | None, lengths: np.ndarray, shape: StepShape) -> list[np.ndarray]:
        """The draws (all, if ``left`` is None) in lots that are batched one after another, so passes do not overlap."""
        left = np.arange(len(self.items), dtype=np.uint32) if left is None else left
        size = len(lengths) if shape.batch_size else int(lengths.sum(dtype=np.int64))
        room = size // (_STEPS_PER_ROUND * shape.ranks * (shape.batch_size or shape.max_tokens or 1))
        every = len(self.pass_starts) // (room + 1) + 1
        numbers = np.searchsorted(self.pass_starts[every - 1 :: every], self.times[left], side="right")
        return np.split(left[np.argsort(numbers, kind="stable")], np.cumsum(np.bincount(numbers))[:-1])


class Groups:
    def __init__(self, lengths: np.ndarray, groups: Sequence[int] | np.ndarray, weights: Sequence[float]) -> None:
        shares, numbers = _checked(groups, weights, len(lengths))
        self._lengths = np.maximum(lengths, 1)
        ends = np.cumsum(np.bincount(numbers, minlength=len(shares)))
        self._members = np.split(np.argsort(numbers, kind="stable").astype(np.uint32), ends[:-1])
        self._totals = [int(self._lengths[members].sum(dtype=np.int64)) for members in self._members]
        whole = sum(total for total, share in zip(self._totals, shares, strict=True) if share)
        self._quotas = [max(round(share * whole), 1) if share else 0 for share in shares]
        self.hash = hashlib.sha256(numbers.astype("<u4").tobytes() + str(self._quotas).encode()).hexdigest()[:32]

    def draw(self, seed: int | None, epoch: int) -> Draws:
        """With no seed, each pass takes a group's items in the order of their indices."""
        drawn = [self._draw(group, seed, epoch) for group, quota in enumerate(self._quotas) if quota]
        items, times, pass_starts = map(np.concatenate, zip(*drawn, strict=True))
        return Draws(items, times, np.unique(pass_starts))

    def _draw(self, group: int, seed: int | None, epoch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        members, total, quota = self._members[group], self._totals[group], self._quotas[group]
        first_pass, used = divmod(epoch * quota, total)
        passes = -(-(used + quota) // total)
        if seed is None:
            queue = np.tile(members, passes)
        else:
            places = np.arange(first_pass * len(members), (first_pass + passes) * len(members))
            keys = hash_numbers(places, f"{seed} group {group}").reshape(passes, -1)
            queue = members[np.argsort(keys, axis=1, kind="stable").ravel()]
        lengths = self._lengths[queue].astype(np.int64)
        starts = np.cumsum(lengths) - lengths - used
        due = slice(*np.searchsorted(starts, [0, quota]))
        return queue[due], starts[due] / quota, starts[len(members) :: len(members)] / quota


def _checked(
    groups: Sequence[int] | np.ndarray, weights: Sequence[float], items: int
) -> tuple[list[float], np.ndarray]:
    numbers, values = np.asarray(groups), np.asarray(weights)
    if numbers.shape != (items,) or numbers.dtype.kind not in "iub" or numbers.min() < 0:
        raise UsageError(f"groups must number each of the {items:,} items from 0, as a MixedDataset's .groups does.")
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not (np.isfinite(values) & (values >= 0)).all():
        raise UsageError(f"weights={weights!r:.80} must be a list of numbers, 0 or more: one for each group.")
    if len(values) <= numbers.max():
        raise UsageError(f"weights has {len(values)} numbers for {int(numbers.max()) + 1} groups. Give one for each.")
    numbers = numbers.astype(np.uint32)
    sizes = np.bincount(numbers, minlength=len(values))
    empty = np.flatnonzero((sizes == 0) & (values > 0))
    if len(empty):
        raise UsageError(f"weights gives {values[empty[0]]} to group {empty[0]}, which has no item.")
    if not values.any():
        raise UsageError("All weights are 0. Give some group more.")
    whole = math.fsum(values.tolist())
    return [value / whole for value in values.tolist()], numbers
