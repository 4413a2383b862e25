"""From a position to the steps that are left of its epoch, on any number of ranks.

What is planned here is part of the format of a saved state, the constants included.
"""

import hashlib
import math
import warnings
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from ttsray.core.digest import digest
from ttsray.core.errors import UsageError
from ttsray.train.arguments import flat_lengths, whole_number
from ttsray.train.draws import Draws, Groups
from ttsray.train.epochs import BatchSchedule, StepShape, make_plan, plan_rounds
from ttsray.train.lengthen import halve_steps, repeat_steps
from ttsray.train.state import DataKey, EpochPart, Position, Streaming
from ttsray.train.windows import ShardMap, plan_windows, split_into_rounds

_MAX_ITEMS = 2**32
_TRIAL_ITEMS = 2_000_000  # trial epochs of this many items in all are planned in under a second
_FEWEST_TRIALS, _MOST_TRIALS = 4, 64
_NOTABLE_WASTE = 0.05  # beyond what the same rows waste when they are all cached
_SPARE_EPOCHS = range(0, 32 << 20, 1 << 20)  # added to an epoch's number, they name other shuffles for it


@dataclass(frozen=True)
class Remainder:
    """What is left of an epoch: the steps of ``schedule`` that follow those of ``part``."""

    earlier: Position
    """Where ``schedule`` begins."""
    part: EpochPart
    schedule: BatchSchedule

    def __len__(self) -> int:
        return len(self.schedule) - self.part.steps

    def after(self, steps: int) -> Position:
        part = self.part.with_steps(self.part.steps + steps)
        return replace(self.earlier, done=(*self.earlier.done, part)) if part.steps else self.earlier


@dataclass(frozen=True)
class _Epoch:
    """The items that an epoch draws, and the seed of their order."""

    seed: str | None
    draws: Draws | None
    lengths: np.ndarray
    """Of each draw."""


class EpochPlanner:
    """With ``fixed_steps`` every epoch has the same number of steps, since frameworks ask for that number only once."""

    def __init__(
        self,
        lengths: Sequence[int] | np.ndarray,
        max_tokens: int | None,
        batch_size: int | None,
        groups: Sequence[int] | np.ndarray | None,
        weights: Sequence[float] | None,
        *,
        fixed_steps: bool = False,
        streamed: Sequence[ShardMap] = (),
    ) -> None:
        if (max_tokens is None) == (batch_size is None):
            raise UsageError("Give exactly one of max_tokens and batch_size.")
        self._streamed = streamed
        self._settings = EpochPart(
            ranks=1,
            max_tokens=None if max_tokens is None else whole_number("max_tokens", max_tokens, 1),
            batch_size=None if batch_size is None else whole_number("batch_size", batch_size, 1),
            steps=0,
            fixed_steps=fixed_steps,
            streaming=_describe(streamed) if streamed else None,
        )
        self._lengths = _compact(lengths)
        self._check_fit(self._settings.shape)
        self._groups: Groups | None = None
        if weights is not None:
            if groups is None:
                raise UsageError("weights needs groups: each item's group, such as a MixedDataset's .groups.")
            self._groups = Groups(self._lengths, groups, weights)
        lengths_hash = hashlib.sha256(self._lengths.data).hexdigest()[:32]
        self.data_key = DataKey(len(self._lengths), lengths_hash, self._groups.hash if self._groups else "")
        self._longest_trials: dict[tuple[EpochPart, bool], tuple[int, int]] = {}

    def steps_per_epoch(self, ranks: int, shuffle: bool) -> int:
        """With ``fixed_steps``. It does not depend on the seed."""
        return self._longest_trial(self._settings.model_copy(update={"ranks": ranks}), shuffle)[1]

    def describe(self) -> dict[str, Any]:
        settings = self._settings
        streaming = settings.streaming.model_dump() if settings.streaming else None
        return {
            "max_tokens": settings.max_tokens,
            "batch_size": settings.batch_size,
            "the hash of the rows, weights and streaming": digest(astuple(self.data_key), streaming)[:8],
        }

    def warn_of_small_windows(self, ranks: int, shuffle: bool) -> None:
        """A window of few rows has few of each length, so its batches need more padding."""
        streaming = self._settings.streaming
        if not streaming or all(shards.all_fit for shards in self._streamed):
            return
        epoch = self._draw(0 if shuffle else None, 0)

        def waste(factor: int) -> float:
            larger = streaming.model_copy(update={"room_bytes": tuple(factor * room for room in streaming.room_bytes)})
            part = self._settings.model_copy(update={"ranks": ranks, "streaming": larger})
            return self._plan(epoch, None, part, 0).waste(epoch.lengths)

        now = waste(1)
        if now <= _NOTABLE_WASTE:
            return
        for_all = max(math.ceil(shards.cached_bytes.sum() / shards.room_bytes) for shards in self._streamed)
        least = waste(for_all)
        if now - least <= _NOTABLE_WASTE:
            return
        factor = 2
        then = waste(factor)
        while then - least > _NOTABLE_WASTE / 2:
            factor *= 2
            then = waste(factor)
        factor = min(factor, for_all)
        limits = " and ".join(f"cache_gb={factor * shards.cache_gb:g}" for shards in self._streamed)
        warnings.warn(
            f"The streamed windows are so small that {now:.0%} of each step goes to padding and waiting. "
            f"With {limits} it would be {then:.0%}.",
            stacklevel=1,
        )

    def remainder(self, position: Position, ranks: int) -> Remainder:
        """Plan each earlier part again to learn what it left, and then plan that with the present settings."""
        parts = list(position.done)
        current = self._settings.model_copy(update={"ranks": ranks})
        if not parts or (parts[-1].shape, parts[-1].streaming) != (current.shape, current.streaming):
            parts.append(current)
        for part in position.done:
            self._check_fit(part.shape)
            self._check_streaming(part.streaming)

        epoch, schedule = self._begin(position, parts[0])
        for number, part in enumerate(parts):
            if part.steps > len(schedule):
                raise UsageError(
                    f"The sampler state is damaged: it has done {part.steps} steps out of {len(schedule)}."
                )
            if number + 1 < len(parts):
                schedule = self._plan(epoch, schedule.unseen(part.steps), parts[number + 1], number + 1)
        if schedule.repeats:
            items = sum(len(plan.items) for plan in schedule.plans) - len(schedule.repeats)
            warnings.warn(
                f"{items:,} items cannot give {ranks} ranks the same number of batches, "
                f"so this epoch has {len(schedule.repeats)} repeats of the shortest.",
                stacklevel=4,
            )
        return Remainder(replace(position, done=tuple(parts[:-1])), parts[-1], schedule)

    def _begin(self, position: Position, part: EpochPart) -> tuple[_Epoch, BatchSchedule]:
        """The plan of a whole epoch."""
        seed = position.seed if position.shuffle else None
        if not part.fixed_steps:
            epoch = self._draw(seed, position.epoch)
            return epoch, self._plan(epoch, None, part, 0)

        trial, steps = self._longest_trial(part.with_steps(0), position.shuffle)
        shuffles = [(seed, position.epoch + spare) for spare in _SPARE_EPOCHS]
        shuffles.append((0 if position.shuffle else None, trial))  # known to fit
        for shuffle_seed, number in shuffles:
            epoch = self._draw(shuffle_seed, number)
            schedule = self._plan(epoch, None, part, 0)
            if len(schedule) <= steps:
                schedule = halve_steps(schedule, steps, epoch.seed)
                schedule = repeat_steps(schedule, steps) if self._groups else schedule
            if len(schedule) == steps:
                break
        return epoch, schedule

    def _longest_trial(self, part: EpochPart, shuffle: bool) -> tuple[int, int]:
        """Plan the first epochs of seed 0. Gives the number of the longest, and the steps that all epochs get."""
        if (part, shuffle) not in self._longest_trials:
            is_steady = not shuffle or (part.batch_size and not part.streaming)
            trials = min(max(_TRIAL_ITEMS // len(self._lengths), _FEWEST_TRIALS), _MOST_TRIALS)
            numbers = range(1 if is_steady and not self._groups else trials)
            counts = [len(self._plan(self._draw(0 if shuffle else None, n), None, part, 0)) for n in numbers]
            steps = max(counts)
            # Another shuffle would disturb the turns that weighted items take, so leave room to make that rare.
            spare = steps // 200 if self._groups else 0
            self._longest_trials[part, shuffle] = counts.index(steps), steps + spare
        return self._longest_trials[part, shuffle]

    def _draw(self, seed: int | None, number: int) -> _Epoch:
        draws = self._groups.draw(seed, number) if self._groups else None
        lengths = self._lengths[draws.items] if draws else self._lengths
        return _Epoch(None if seed is None else f"{seed} {number}", draws, lengths)

    def _plan(self, epoch: _Epoch, left: np.ndarray | None, part: EpochPart, number: int) -> BatchSchedule:
        """Plan the draws that are ``left`` (all, if None) as the epoch's part of this number."""
        seed = epoch.seed and f"{epoch.seed} {number}"
        shape, lengths, draws = part.shape, epoch.lengths, epoch.draws
        rooms = part.streaming.room_bytes if part.streaming else ()
        streamed = [replace(shards, room_bytes=room) for shards, room in zip(self._streamed, rooms, strict=False)]
        if all(shards.all_fit for shards in streamed):
            if draws:
                plans = plan_rounds(lengths, draws.rounds(left, lengths, shape), shape, seed)
            else:
                plans = [make_plan(lengths, left, shape, seed)]
            whole = tuple(shards.whole for shards in streamed)
            plans = [replace(plan, windows=whole) for plan in plans]
        else:
            rounds = split_into_rounds(streamed, lengths, draws, epoch.seed)
            if left is not None:
                is_left = np.zeros(len(lengths), bool)
                is_left[left] = True
                rounds = [replace(round, draws=round.draws[is_left[round.draws]]) for round in rounds]
            plans = plan_windows(lengths, rounds, shape, seed)
        return BatchSchedule(plans, draws.items if draws else None)

    def _check_fit(self, shape: StepShape) -> None:
        longest = int(self._lengths.argmax())
        length = int(self._lengths[longest])
        if not shape.capacity(length):
            count = np.count_nonzero(self._lengths > (shape.max_tokens or 0))
            raise UsageError(
                f"Item {longest} has length {length}, more than max_tokens={shape.max_tokens} (items that are too "
                f"long: {count:,}). Raise max_tokens to {length}, or filter them out."
            )

    def _check_streaming(self, saved: Streaming | None) -> None:
        otherwise = "or leave the state out and start a new epoch with set_epoch."
        present = self._settings.streaming
        if saved and not present:
            raise UsageError(
                "The sampler state was saved in a streamed epoch. "
                f"Load it into a SpeechLoader whose dataset has cache_gb, of any size, {otherwise}"
            )
        if saved and present and saved.shards_hash != present.shards_hash:
            raise UsageError(
                "The sampler state was saved while streaming other shards or columns. "
                f"Stream the dataset as it was, with the same columns, {otherwise}"
            )


def _describe(streamed: Sequence[ShardMap]) -> Streaming:
    hasher = hashlib.sha256()
    for shards in streamed:
        hasher.update(f"{shards.first_item} {shards.cached_bytes.tolist()}".encode())
        hasher.update(shards.of_item.astype("<u4").data)
    return Streaming(shards_hash=hasher.hexdigest()[:32], room_bytes=tuple(shards.room_bytes for shards in streamed))


def _compact(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """A copy in the smallest type that holds the lengths: the same bytes however they were given."""
    array = flat_lengths(lengths)
    if not 0 < len(array) <= _MAX_ITEMS:
        raise UsageError(f"lengths has {len(array):,} items. Give between 1 and {_MAX_ITEMS:,}.")
    wrong = array < 0
    if array.dtype.kind == "f":
        wrong |= ~np.isfinite(array) | (array != np.floor(array))
    if wrong.any():
        item = int(wrong.argmax())
        raise UsageError(f"Item {item} has length {array[item]}. Give whole numbers of tokens or frames, 0 or more.")
    return array.astype(np.min_scalar_type(int(array.max())).newbyteorder("<"))
