"""Batches of similar length for any number of ranks, resumable in the middle of an epoch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ttsray.core.errors import UsageError
from ttsray.train.arguments import whole_number
from ttsray.train.frameworks import OwnLoopSampler
from ttsray.train.planner import EpochPlanner, Remainder
from ttsray.train.state import Position, read_state, write_state


class BucketSampler(OwnLoopSampler):
    """A ``batch_sampler`` that gives every item once per epoch, and every rank the same number of batches.

    Give either ``max_tokens``, which bounds a batch's size times its longest item, or ``batch_size``. No batch is
    empty or over the limit. Only where those promises cannot all hold (fewer items than ranks, or batches of one item
    that do not divide among them) are the shortest items repeated, with a warning: see ``repeats``.

    ``groups`` numbers each item's group from 0, and ``weights`` gives each group's share of the summed lengths drawn.
    An epoch then sums to as much as all items do, and over the epochs a group's items take turns.
    """

    def __init__(
        self,
        lengths: Sequence[int] | np.ndarray,
        max_tokens: int | None = None,
        *,
        batch_size: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
        shuffle: bool = True,
        groups: Sequence[int] | np.ndarray | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__(num_replicas, rank)
        self._planner = EpochPlanner(lengths, max_tokens, batch_size, groups, weights)
        self._start = Position(whole_number("seed", seed), bool(shuffle))
        self._remainder: Remainder | None = None

    @property
    def epoch(self) -> int:
        return self._start.epoch

    @property
    def repeats(self) -> list[int]:
        """The extra copies of items in this epoch's plan, over all ranks. Empty whenever an exact plan exists."""
        return list(self._planned().schedule.repeats)

    def set_epoch(self, epoch: int) -> None:
        """Start another epoch. Naming the current one changes nothing, so a position that was just loaded is kept."""
        epoch = whole_number("epoch", epoch)
        if epoch != self.epoch:
            self._start, self._remainder = self._start.at_epoch(epoch), None

    def __len__(self) -> int:
        self._refuse_frameworks()
        return len(self._planned())

    def __iter__(self) -> Iterator[list[int]]:
        self._check_loop()
        remainder = self._planned()
        return remainder.schedule.batches(remainder.part.steps, self.rank)

    def state_dict(self, steps_done: int) -> dict[str, Any]:
        """The position after ``steps_done`` batches of the current loop, as JSON values. It is the same on all ranks.

        Count from where the loop began: the start of the epoch or, after ``load_state_dict``, the loaded position.
        The trainer does the counting because a DataLoader draws batches ahead of it.
        """
        steps_done = whole_number("steps_done", steps_done, 0)
        steps = len(self._planned())
        if steps_done > steps:
            raise UsageError(
                f"steps_done={steps_done}, but this loop has only {steps} steps. "
                "Count the batches since the epoch began or, if a state was loaded in it, since then."
            )
        return write_state(self._planned().after(steps_done), self._planner.data_key)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a saved position, and take over its epoch and seed. The ranks and the batch limit may differ."""
        position = read_state(state, self._planner.data_key)
        self._remainder = self._planner.remainder(position, self.num_replicas)
        self._start = position

    def _planned(self) -> Remainder:
        if self._remainder is None:
            self._remainder = self._planner.remainder(self._start, self.num_replicas)
        return self._remainder
