"""Keep a rank's current window of one dataset on the disk, while a thread fetches its next."""

import os
import threading
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from ttsray.train.epochs import Window
from ttsray.train.streaming.disk import SharedLock
from ttsray.train.streaming.reader import FETCH_THREAD
from ttsray.train.streaming.rows import StreamedRows
from ttsray.train.streaming.window import OpenWindow


class _Ahead:
    """A window that is claimed from now on, and fetched from ``start`` on."""

    def __init__(self, rows: StreamedRows, window: Window) -> None:
        self.window = window
        self.fetch = rows.fetch_of(window)
        self._hold = rows.disk.announce(self.fetch)
        self._is_due, self._is_cancelled = threading.Event(), threading.Event()
        self._process = os.getpid()
        arguments = self.fetch, self._is_due, self._is_cancelled
        self._thread = threading.Thread(target=rows.disk.fetch_ahead, args=arguments, name=FETCH_THREAD, daemon=True)
        self.cancel = weakref.finalize(self, self._cancel)
        """Runs once, and at the latest as Python exits, which it must not do while a thread is inside Arrow."""

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def finish(self) -> None:
        """Waits for a fetch that has begun, and not for room."""
        self._is_due.set()
        # The garbage collector may end a forgotten pass in any thread, also in one that the fetch waits for.
        is_fetching = threading.current_thread().name.startswith(FETCH_THREAD)
        if self._thread.is_alive() and not is_fetching:
            self._thread.join()

    def _cancel(self) -> None:
        if os.getpid() == self._process:
            self._is_cancelled.set()
            self.finish()
            self._hold.release()


class _Current(NamedTuple):
    window: Window
    opened: OpenWindow
    hold: SharedLock


class Fetcher:
    def __init__(self, rows: StreamedRows) -> None:
        self._rows = rows
        self._current: _Current | None = None
        self._ahead: _Ahead | None = None

    def move_to(self, window: Window, later: Sequence[Window]) -> OpenWindow:
        """Waits for the window. The one before must no longer be read. ``later`` has those of the rounds to come."""
        if self._current and self._current.window == window:
            return self._current.opened
        self._release()
        due = self._ahead
        following = next((other for other in later if other != window), None)
        self._ahead = _Ahead(self._rows, following) if following else None
        try:
            if due:
                due.finish()
            fetch = due.fetch if due and due.window == window else self._rows.fetch_of(window)
            hold = self._rows.disk.hold(fetch)
        finally:
            if due:
                due.cancel()
        self._current = _Current(window, self._rows.open(window, fetch), hold)
        return self._current.opened

    def fetch_ahead(self) -> None:
        if self._ahead:
            self._ahead.start()

    def close(self) -> None:
        if self._ahead:
            self._ahead.cancel()
        self._release()

    def _release(self) -> None:
        if self._current:
            self._current.hold.release()
        self._current = None
