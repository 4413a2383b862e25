"""Keep a fork and a fetch apart.

A worker that is forked while a thread is inside the S3 client inherits that thread's locks, and hangs at its own first
request. Workers start in mid-fetch for a validation set, and for the other parts of a mix.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Gate:
    """A fork waits for the reads that are under way, and new reads wait for the fork."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._reads = self._forks = 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._reads += 1
        try:
            yield
        finally:
            with self._changed:
                self._reads -= 1
                self._changed.notify_all()

    def begin_fork(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._reads)

    def end_fork(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


_GATE = _Gate()
os.register_at_fork(before=_GATE.begin_fork, after_in_parent=_GATE.end_fork, after_in_child=_GATE.reset)
holding_back_forks = _GATE.reading
