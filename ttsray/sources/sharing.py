"""Sharing out work of uneven size among tasks."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ttsray.core.batching import batched
from ttsray.core.tasks import Tasks

_MANY = 64
_In = TypeVar("_In")
_Out = TypeVar("_Out")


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
            each = functools.partial(_each, functools.partial(function, alone(tasks)))
            for results in tasks.map(each, batched(items[done:], size)):
                yield from results
            return
        yield function(tasks, item)
