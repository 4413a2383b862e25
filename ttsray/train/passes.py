"""The loader's position, and the passes over the data that move it."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch.distributed as dist

from ttsray.core.digest import digest
from ttsray.train import frameworks
from ttsray.train.arguments import find_rank, whole_number
from ttsray.train.planner import EpochPlanner, Remainder
from ttsray.train.reading import ScheduleReader
from ttsray.train.state import Position, read_state, write_state


class Passes:
    """A pass begins where the epoch does, or where a loaded state left it. One that ends moves to the next epoch."""

    def __init__(
        self, planner: EpochPlanner, reader: ScheduleReader, start: Position, num_replicas: int | None, rank: int | None
    ) -> None:
        self.reader = reader
        self.to_device: Callable[[Any], Any] | None = None
        self._planner = planner
        self._given_rank = num_replicas, rank
        self._running = 0
        self._has_run = False
        self._start = self._reached = start
        self._remainder: Remainder | None = None
        self._is_handed_over = False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_remainder": None, "_running": 0}

    @property
    def epoch(self) -> int:
        return self._start.epoch

    def find_rank(self) -> tuple[int, int]:
        """Asked anew at each use, since a framework may start the process group after the loader was made."""
        has_group = dist.is_available() and dist.is_initialized()
        if self._given_rank == (None, None) and not has_group and {"RANK", "WORLD_SIZE"} <= os.environ.keys():
            return find_rank(int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"]))  # as torchrun sets them
        return find_rank(*self._given_rank)

    def steps_per_epoch(self) -> int:
        return self._planner.steps_per_epoch(self.find_rank()[0], self._start.shuffle)

    def steps_with_those_done(self) -> int:
        """Of this epoch. After a change of ranks, it differs from ``steps_per_epoch``."""
        return self._start.steps_done + len(self._planned())

    def order(self) -> dict[str, Any]:
        """All that decides an epoch's batches, in the user's words."""
        own = {"the number of ranks": self.find_rank()[0], "seed": self._start.seed, "shuffle": self._start.shuffle}
        return own | self._planner.describe()

    def set_epoch(self, epoch: int) -> None:
        epoch = whole_number("epoch", epoch)
        if epoch != self.epoch:
            self._go_to(self._start.at_epoch(epoch))
        self._is_handed_over = False

    def state_dict(self) -> dict[str, Any]:
        return write_state(self._reached, self._planner.data_key)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        position = read_state(state, self._planner.data_key)
        remainder = self._planner.remainder(position, self.find_rank()[0])
        self._go_to(position)
        self._remainder = remainder
        if position.done:
            frameworks.correct_lightning_progress(self.steps_per_epoch() - len(remainder))

    def begin(self) -> None:
        if self._is_handed_over:  # a loop that counts its steps never asks for the batch after the last
            self._go_to(self._start.at_epoch(self.epoch + 1))

    def run(self, steps_done: int = 0, held_back: int = 0) -> Iterator[Any]:
        """``steps_done`` counts from the epoch's start. ``held_back`` batches have not yet reached the loop."""
        self.begin()
        start, remainder = self._start, self._planned()
        ranks, rank = self.find_rank()
        if not rank and not self._has_run:
            self._planner.warn_of_small_windows(ranks, start.shuffle)
        self._has_run = True
        skipped = min(max(steps_done - start.steps_done, 0), len(remainder))
        first_step = remainder.part.steps + skipped
        if hasattr(self.reader.dataset, "set_epoch"):
            self.reader.dataset.set_epoch(start.epoch)
        seed = int(digest(start.seed, start.epoch, remainder.earlier.steps_done, rank)[:14], 16)
        batches = self.reader.read(remainder.schedule, first_step, rank, start.epoch, seed)

        steps, before = skipped, self._reached
        self._running += 1
        try:
            with contextlib.closing(batches):
                for steps, batch in enumerate(batches, start=skipped + 1):
                    if self._start is start:
                        self._reached = remainder.after(max(steps - held_back, 0))
                        self._is_handed_over = steps == len(remainder)
                    if steps == len(remainder):
                        batches.close()  # ends the workers and frees the windows
                    yield self.to_device(batch) if self.to_device else batch
        finally:
            self._running -= 1
            was_a_peek = self._running and steps == skipped + 1  # next(iter(loader)) in the middle of another pass
            if was_a_peek and self._start is start:
                self._reached, self._is_handed_over = before, False
        if self._start is start:
            self._go_to(start.at_epoch(start.epoch + 1))

    def _go_to(self, position: Position) -> None:
        self._start = self._reached = position
        self._remainder = None
        self._is_handed_over = False

    def _planned(self) -> Remainder:
        ranks, _ = self.find_rank()
        if self._remainder is None or self._remainder.part.ranks != ranks:
            self._remainder = self._planner.remainder(self._start, ranks)
        return self._remainder
