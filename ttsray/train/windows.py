"""The order of a streamed epoch: shuffle the shards, group them into windows, and batch one window at a time.

Every draw gets a time in the epoch, from 0 to 1, within the span of its shard's window. A round is the draws between
two times at which some dataset changes its window. Like the plans, this is part of the format of a saved state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ttsray.train.draws import Draws
from ttsray.train.epochs import StepPlan, StepShape, Window, hash_numbers, make_plan

_JITTER = 0.001  # enough to shuffle equal lengths. New windows already give new batch-mates


@dataclass(frozen=True)
class ShardMap:
    """Where the items of a streamed dataset lie."""

    first_item: int
    """Not 0 for a later dataset of a mix."""
    of_item: np.ndarray
    cached_bytes: np.ndarray
    """What each shard's selected rows are expected to take in the cache."""
    room_bytes: int
    """The disk space for windows."""
    cache_gb: float
    """The user's limit, from which that follows."""

    @property
    def all_fit(self) -> bool:
        return int(self.cached_bytes.sum()) <= self.room_bytes

    @property
    def whole(self) -> Window:
        return tuple(np.flatnonzero(self.cached_bytes).tolist())


@dataclass(frozen=True)
class Round:
    draws: np.ndarray
    windows: tuple[Window, ...]


def split_into_rounds(
    datasets: Sequence[ShardMap], lengths: np.ndarray, draws: Draws | None, seed: str | None
) -> list[Round]:
    """``lengths`` has an entry for each draw. Without ``draws``, every item is drawn once."""
    items = draws.items if draws else np.arange(len(lengths), dtype=np.uint32)
    chance = _uniform(np.arange(len(items)), f"{seed} times")
    times = draws.times.copy() if draws else chance.copy()
    timetables: list[tuple[list[Window], np.ndarray]] = []
    for shards in datasets:
        own = (items >= shards.first_item) & (items < shards.first_item + len(shards.of_item))
        if shards.all_fit or not own.any():
            timetables.append(([shards.whole if own.any() else ()], np.zeros(1)))
            continue
        windows, window_of_draw = _draw_windows(shards, items[own] - shards.first_item, bool(draws), seed)
        summed_lengths = np.bincount(window_of_draw, np.maximum(lengths[own], 1), len(windows))
        spans = summed_lengths / summed_lengths.sum()
        starts = np.cumsum(spans) - spans
        times[own] = starts[window_of_draw] + chance[own] * spans[window_of_draw]
        timetables.append((windows, starts))

    changes = np.unique(np.concatenate([starts for _, starts in timetables]))
    round_of_draw = (np.searchsorted(changes, times, side="right") - 1).astype(np.min_scalar_type(len(changes)))
    ends = np.cumsum(np.bincount(round_of_draw, minlength=len(changes)))
    by_round = np.split(np.argsort(round_of_draw, kind="stable").astype(np.uint32), ends[:-1])
    rounds = []
    for time, numbers in zip(changes, by_round, strict=True):
        current = (windows[np.searchsorted(starts, time, side="right") - 1] for windows, starts in timetables)
        rounds.append(Round(numbers, tuple(current)))
    return rounds


def plan_windows(lengths: np.ndarray, rounds: Sequence[Round], shape: StepShape, seed: str | None) -> list[StepPlan]:
    """Where a round has no exact plan, its odd items (fewer than the ranks) go on to the next, or back to the last."""

    def plan_for(draws: np.ndarray, windows: tuple[Window, ...], number: int) -> StepPlan:
        return replace(make_plan(lengths, draws, shape, seed and f"{seed} window {number}", _JITTER), windows=windows)

    plans: list[StepPlan] = []
    odd = rounds[0].draws[:0]
    windows = rounds[0].windows
    for number, round in enumerate(rounds):
        if not len(round.draws):
            continue
        windows = round.windows
        draws = np.concatenate([odd, round.draws])
        plan = plan_for(draws, windows, number)
        even = len(draws) - len(draws) % shape.ranks if plan.repeats else len(draws)
        odd = draws[even:]
        if even:
            plans.append(plan_for(draws[:even], windows, number) if len(odd) else plan)
    if len(odd) and plans:
        last = plans.pop()
        return [*plans, plan_for(np.concatenate([last.items, odd]), last.windows, len(rounds))]
    return plans or [plan_for(odd, windows, len(rounds))]


def _draw_windows(
    shards: ShardMap, items: np.ndarray, may_repeat: bool, seed: str | None
) -> tuple[list[Window], np.ndarray]:
    """The windows in order, and each draw's window. Two windows fit the room: one to read, and one to fetch."""
    count = len(shards.cached_bytes)
    shard_of_draw = shards.of_item[items]
    if may_repeat:
        visits, visit_of_draw = _spread_copies(items, shard_of_draw, count, seed)
    else:
        visits, visit_of_draw = np.ones(count, np.int64), shard_of_draw
    shard_of_visit = np.repeat(np.arange(count), visits)
    turn = np.arange(len(shard_of_visit)) - (np.cumsum(visits) - visits)[shard_of_visit]
    phase = np.arange(count) / count if seed is None else _uniform(np.arange(count), f"{seed} shards")
    order = np.argsort((turn + phase[shard_of_visit]) / visits[shard_of_visit], kind="stable")
    is_needed = np.bincount(visit_of_draw, minlength=len(order)) > 0

    windows: list[set[int]] = [set()]
    window_of_visit = np.zeros(len(order), np.uint32)
    used_bytes = 0
    for visit in order[is_needed[order]].tolist():
        shard = int(shard_of_visit[visit])
        if shard not in windows[-1]:
            used_bytes += int(shards.cached_bytes[shard])
            if windows[-1] and used_bytes > shards.room_bytes // 2:
                windows.append(set())
                used_bytes = int(shards.cached_bytes[shard])
            windows[-1].add(shard)
        window_of_visit[visit] = len(windows) - 1
    return [tuple(sorted(window)) for window in windows], window_of_visit[visit_of_draw]


def _spread_copies(
    items: np.ndarray, shard_of_draw: np.ndarray, shards: int, seed: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The number of visits to each shard, and each draw's visit.

    A shard is visited as often as its items are drawn on average, so what is fetched stays in step with what is used.
    """
    copies = np.bincount(items)[items]
    by_item = np.argsort(items, kind="stable")
    copy = np.empty(len(items), np.int64)
    copy[by_item] = np.arange(len(items)) - np.searchsorted(items[by_item], items[by_item])
    drawn = np.bincount(shard_of_draw, minlength=shards)
    distinct = np.bincount(shard_of_draw[copy == 0], minlength=shards)
    visits = np.maximum(np.rint(drawn / np.maximum(distinct, 1)), 1).astype(np.int64)
    turn = (copy + _uniform(items, f"{seed} copies")) * visits[shard_of_draw] // copies
    return visits, (np.cumsum(visits) - visits)[shard_of_draw] + turn.astype(np.int64)


def _uniform(numbers: np.ndarray, seed: str) -> np.ndarray:
    """Strictly between 0 and 1."""
    return ((hash_numbers(numbers, seed) >> np.uint64(40)) + 0.5) / 2**24
