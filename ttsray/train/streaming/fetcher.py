"""Keep a rank's current window of one dataset on the disk, while a thread fetches its next."""

import atexit
import os
import threading
from collections.abc import Sequence

from ttsray.train.epochs import Window
from ttsray.train.streaming.disk import Fetch, Hold
from ttsray.train.streaming.rows import StreamedRows
from ttsray.train.streaming.window import OpenWindow


class _Ahead:
    """A window that is claimed from now on, and fetched from ``start`` on."""

    def __init__(self, rows: StreamedRows, window: Window) -> None:
        self.window = window
        self.fetch = rows.fetch_of(window)
        self.hold = rows.disk.announce(self.fetch)
        self._is_due, self._is_cancelled = threading.Event(), threading.Event()
        self._process = os.getpid()
        arguments = self.fetch, self._is_due, self._is_cancelled
        self._thread = threading.Thread(target=rows.disk.fetch_ahead, args=arguments, name="ttsray-fetch", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            atexit.register(self.cancel)  # Python must not end while a thread is inside Arrow
            self._thread.start()

    def finish(self) -> None:
        """Waits for a fetch that has begun, and not for room."""
        self._is_due.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
        atexit.unregister(self.cancel)

    def cancel(self) -> None:
        if os.getpid() == self._process:
            self._is_cancelled.set()
            self.finish()
            self.hold.release()


class Fetcher:
    def __init__(self, rows: StreamedRows) -> None:
        self._rows = rows
        self._current: tuple[Window, OpenWindow, Hold] | None = None
        self._ahead: _Ahead | None = None

    def move_to(self, window: Window, later: Sequence[Window]) -> OpenWindow:
        """Waits for the window. The one before must no longer be read. ``later`` has those of the rounds to come."""
        if self._current and self._current[0] == window:
            return self._current[1]
        self._release()
        due, following = self._ahead, next((other for other in later if other != window), None)
        self._ahead = _Ahead(self._rows, following) if following else None
        try:
            if due:
                due.finish()
            fetch: Fetch = due.fetch if due and due.window == window else self._rows.fetch_of(window)
            hold = self._rows.disk.hold(fetch)
        finally:
            if due:
                due.cancel()
        self._current = window, self._rows.open(window, fetch), hold
        return self._current[1]

    def fetch_ahead(self) -> None:
        if self._ahead:
            self._ahead.start()

    def close(self) -> None:
        if self._ahead:
            self._ahead.cancel()
        self._release()

    def _release(self) -> None:
        if self._current:
            self._current[2].release()
        self._current = None
