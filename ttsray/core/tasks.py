"""Work over a bounded share of the rows at a time. The function is the same whether a task or the driver calls it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ttsray.core.database import Database
from ttsray.core.scratch import Scratch

BLOCK_ROWS = 32_768
"""The most rows that a task holds with all their columns."""

DRIVER_ROWS = 131_072
"""Up to here the driver is done before Ray could have started."""

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Tasks:
    """This one calls every function in this process. ``run.workers.Workers`` can spread them over Ray.

    A function gets ``scratch`` and plain data, never this object, and returns a summary or names in ``scratch``.
    The sizes are read here, on the driver, and handed to functions as arguments.
    """

    def __init__(self, scratch: Scratch | None = None) -> None:
        self.scratch = scratch or Scratch("")
        self.block_rows, self.driver_rows = BLOCK_ROWS, DRIVER_ROWS
        self.is_large = False

    def expect(self, rows: int) -> None:
        """Say how many rows the work has. From a large number on, ``map`` spreads by default."""
        self.is_large |= rows > self.driver_rows

    def status(self, text: str) -> None:
        """Name a stage that may take long."""

    def start(self) -> None:
        """Get ready to spread work."""

    def map(self, function: Callable[[_In], _Out], items: Iterable[_In], *, spread: bool = False) -> Iterator[_Out]:
        """The results, in order. ``spread`` asks for Ray though the rows are few, because each costs much."""
        return map(function, items)

    def compare(self, function: Callable[[Database], _Out]) -> _Out:
        """Call a function with a new database: in this process for few rows, and in one Ray task for many."""
        return with_database(function)


def with_database(function: Callable[[Database], _Out]) -> _Out:
    with Database() as database:
        return function(database)
