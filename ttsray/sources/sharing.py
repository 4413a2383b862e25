"""Sharing out work of uneven size among tasks."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ttsray.core.tasks import Tasks

_MANY = 64
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def runs(items: Iterable[_In], weights: Iterable[float], limit: float) -> list[list[_In]]:
    """Neighbours that together weigh no more than the limit. A heavier item stands alone."""
    found: list[list[_In]] = []
    total = 0.0
    for item, weight in zip(items, weights, strict=True):
        if not found or total + weight > limit:
            found.append([])
            total = 0
        found[-1].append(item)
        total += weight
    return found


def map_runs(tasks: Tasks, function: Callable[[_In], _Out], batches: Iterable[list[_In]]) -> Iterator[_Out]:
    """A task for each batch, and a result for each item."""
    for results in tasks.map(functools.partial(_each, function), batches):
        yield from results


def _each(function: Callable[[_In], _Out], items: list[_In]) -> list[_Out]:
    return list(map(function, items))


def alone(tasks: Tasks) -> Tasks:
    """For use inside a task: the same sizes and scratch, and no work is ever handed on."""
    inner = Tasks(tasks.scratch)
    inner.block_rows, inner.driver_rows = tasks.block_rows, sys.maxsize
    return inner


def each_with_tasks(tasks: Tasks, function: Callable[[Tasks, _In], _Out], items: Sequence[_In]) -> Iterator[_Out]:
    """For a function that may spread its own work. Where the work is large and the items many, they are spread."""
    for done, item in enumerate(items):
        if tasks.is_large and len(items) - done > _MANY:
            size = min((len(items) - done) // _MANY, _MANY)
            batches = [list(items[start : start + size]) for start in range(done, len(items), size)]
            yield from map_runs(tasks, functools.partial(function, alone(tasks)), batches)
            return
        yield function(tasks, item)
