"""Group neighbouring items, by their number or by their weight."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    """As ``itertools.batched`` of Python 3.12."""
    remaining = iter(items)
    while some := list(itertools.islice(remaining, size)):
        yield some


def runs(items: Iterable[_T], weight: Callable[[_T], float], limit: float) -> Iterator[list[_T]]:
    """Neighbours that together weigh no more than the limit. A heavier item stands alone."""
    run: list[_T] = []
    total = 0.0
    for item in items:
        own = weight(item)
        if run and total + own > limit:
            yield run
            run, total = [], 0.0
        run.append(item)
        total += own
    if run:
        yield run
