"""Stages whose tasks give several results. Each spread stage costs a second, so they share one where they can."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ttsray.core.tasks import Tasks

_In = TypeVar("_In")


def unzipped(tasks: Tasks, function: Callable[[_In], Sequence[Any]], items: Sequence[_In]) -> list[list[Any]]:
    """A list of the first results, one of the second, and so on."""
    return [list(results) for results in zip(*tasks.map(function, items), strict=True)]


def call_all(functions: Sequence[Callable[[_In], Any]], item: _In) -> list[Any]:
    return [function(item) for function in functions]
