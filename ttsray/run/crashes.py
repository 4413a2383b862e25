"""Keep one row's fault from costing its batch-mates: retry failed reads, and single out rows that kill their worker.

Ray reruns a task whose worker died, without limit. A marker file, there while the task works, tells the rerun that it
is one. It then goes row by row, noting each in the marker first, and gives up a row on which two workers have died.
"""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import psutil

from ttsray.core import storage
from ttsray.core.errors import Rejection, TtsrayError
from ttsray.core.rows import READ_ERROR, WORKER_CRASH
from ttsray.core.scratch import Scratch
from ttsray.core.threads import in_threads

MAX_ATTEMPTS = 40
_STRIKES = 2
_DEATHS_WHILE_LOADING = 4
READ_PAUSES_S = (0.2, 1.0)
_T = TypeVar("_T")


class CrashGuard:
    def __init__(self, marker: str) -> None:
        self._marker = marker
        self.crashed: dict[int, Rejection] = {}

    def __enter__(self) -> "CrashGuard":
        try:
            state = json.loads(storage.read_bytes(self._marker))
        except FileNotFoundError:
            state = {"attempts": 0, "strikes": [], "row": None}
        self._attempts: int = state["attempts"] + 1
        self._strikes: list[int] = state["strikes"] + ([] if state["row"] is None else [state["row"]])
        if self._attempts > MAX_ATTEMPTS:
            raise TtsrayError(
                f"Workers died {MAX_ATTEMPTS} times on one batch, so the fault is hardly in its clips. "
                "If the machine is short of memory, try a smaller --actors."
            )
        self._mark(None)
        return self

    def __exit__(self, *error: object) -> None:
        storage.delete(self._marker)

    def batches(self, count: int) -> Iterator[range]:
        """All the rows at once or, after a crash, one at a time. The ones left out are in ``crashed``."""
        if self._attempts == 1:
            yield from [range(count)] if count else []
            return
        for row in range(count):
            if self._strikes.count(row) >= _STRIKES:
                self.crashed[row] = Rejection(WORKER_CRASH, f"the worker died on this clip {_STRIKES} times")
            else:
                self._mark(row)
                yield range(row, row + 1)
        self._mark(None)

    def _mark(self, row: int | None) -> None:
        state = {"attempts": self._attempts, "strikes": self._strikes, "row": row}
        storage.write_bytes(self._marker, json.dumps(state).encode(), durable=False)


@contextlib.contextmanager
def counting_deaths(folder: str) -> Iterator[None]:
    """For loading models: fail once several processes on this machine have died in the block."""
    folder = f"{folder}/{socket.gethostname()}"
    pids = [int(name) for name in storage.list_names(folder) if name.isdigit()]
    if sum(not psutil.pid_exists(pid) for pid in pids) >= _DEATHS_WHILE_LOADING:
        raise TtsrayError("Workers keep dying while they load the models. If memory is short, try a smaller --actors.")
    storage.write_bytes(f"{folder}/{os.getpid()}", b"", durable=False)
    yield
    storage.delete(f"{folder}/{os.getpid()}")


def retrying(rows: Sequence[int], attempt: Callable[[Sequence[int]], Sequence[int]]) -> None:
    """``attempt`` returns the rows whose reads may yet pass. They go again together, so a thousand cost one pause."""
    for pause_s in (0, *READ_PAUSES_S):
        time.sleep(pause_s)
        if not (rows := attempt(rows)):
            return


def read_guarded(
    scratch: Scratch, name: str, count: int, read: Callable[[int], _T], location: str = ""
) -> list[_T | Rejection]:
    """What ``read`` returns or raises for each row. A task that runs again must give the same ``name``."""
    if not scratch.is_shared:  # this is the driver, which nobody starts again
        return list(read_each(range(count), read, location).values())
    results: dict[int, _T | Rejection] = {}
    with CrashGuard(f"{scratch.folder}/{name}") as guard:
        for rows in guard.batches(count):
            results |= read_each(rows, read, location)
    results |= guard.crashed
    return [results[row] for row in range(count)]


def read_each(rows: Sequence[int], read: Callable[[int], _T], location: str) -> dict[int, _T | Rejection]:
    results: dict[int, _T | Rejection] = {}

    def attempt(rows: Sequence[int]) -> list[int]:
        results.update(read_without_retry(rows, read, location))
        return [row for row in rows if isinstance(why := results[row], Rejection) and why.reason == READ_ERROR]

    retrying(rows, attempt)
    return results


def read_without_retry(rows: Sequence[int], read: Callable[[int], _T], location: str) -> dict[int, _T | Rejection]:
    """From an object store, several rows are read at once."""

    def one(row: int) -> _T | Rejection:
        try:
            return read(row)
        except Rejection as rejection:
            rejection.__context__ = None
            return rejection.with_traceback(None)  # its frames would keep the samples alive

    return dict(zip(rows, in_threads(one, rows, location), strict=True))
