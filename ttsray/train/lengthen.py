"""Give an epoch more steps, so that all epochs have as many. This is part of the format of a saved state."""

import heapq
from dataclasses import replace

import numpy as np

from ttsray.train.epochs import BatchSchedule, order_steps


def halve_steps(schedule: BatchSchedule, steps: int, seed: str | None) -> BatchSchedule:
    """Halve the steps that have the most items, until there are this many or no batch has two items."""
    missing = steps - len(schedule)
    if not missing:
        return schedule
    ranks = schedule.plans[0].ranks
    largest_first = [
        (-size, number, start)
        for number, plan in enumerate(schedule.plans)
        if plan.dealt
        for start, size in zip(plan.bounds.tolist(), np.diff(plan.bounds).tolist(), strict=False)
    ]
    heapq.heapify(largest_first)
    cuts: dict[int, list[int]] = {}
    while missing and largest_first:
        negative_size, number, start = heapq.heappop(largest_first)
        half = -negative_size // (2 * ranks) * ranks  # the same number of items for each rank
        if not half:
            break
        cuts.setdefault(number, []).append(start + half)
        heapq.heappush(largest_first, (-half, number, start))
        heapq.heappush(largest_first, (negative_size + half, number, start + half))
        missing -= 1

    plans = list(schedule.plans)
    for number, new_bounds in cuts.items():
        bounds = np.union1d(plans[number].bounds, new_bounds)
        order = order_steps(len(bounds) - 1, seed and f"{seed} halved {number}")
        plans[number] = replace(plans[number], bounds=bounds, steps=order)
    return replace(schedule, plans=plans)


def repeat_steps(schedule: BatchSchedule, steps: int) -> BatchSchedule:
    """Take some steps twice. Only for weighted epochs, in which an item may come any number of times."""
    plans = list(schedule.plans)
    longest = max(range(len(plans)), key=lambda number: len(plans[number].steps))
    order = plans[longest].steps
    plans[longest] = replace(plans[longest], steps=np.resize(order, len(order) + steps - len(schedule)))
    return replace(schedule, plans=plans)
