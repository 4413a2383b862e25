"""Overlap the waits of many small requests to an object store."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ttsray.core.storage import is_remote

THREADS = 16
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def in_threads(function: Callable[[_In], _Out], items: Sequence[_In], location: str) -> list[_Out]:
    """The results in order. ``location`` is where the work goes: on a disk, threads would only cost."""
    if len(items) < 2 or not is_remote(location):
        return list(map(function, items))
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))
