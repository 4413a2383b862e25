"""The windows on a node's disk, shared by its ranks and kept within a limit.

A window is one Arrow file. A rank holds a shared lock on the window that it reads, and one on ``<window>.next`` for the
window that it will read next. One process at a time evicts and fetches, so it alone decides what the folder holds.
"""

import fcntl
import os
import shutil
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import TtsrayError
from ttsray.train import packs
from ttsray.train.cache_folder import explaining_errors, locked, open_private

_POLL_S = 0.02
_RESPECT_NEXT_S = 5
"""A rank that needs room waits this long before it evicts a window that another has fetched ahead."""
_GIVE_UP_S = 300


class SharedLock:
    """A shared lock, until ``release`` or until nothing refers to it."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        descriptor = open_private(path, os.O_RDWR | (os.O_CREAT if create else 0))
        self.release = weakref.finalize(self, _unlock, descriptor, os.getpid())
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if not create and not os.fstat(descriptor).st_nlink:
            self.release()
            raise FileNotFoundError(path)  # it was evicted between the opening and the lock


def _unlock(descriptor: int, process: int) -> None:
    if os.getpid() == process:  # a forked worker shares the lock, and must neither keep it nor end it
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


@dataclass
class Fetch:
    name: str
    expected_bytes: int
    """Raised when a try shows that the window is larger."""
    read: Callable[[], Iterable[pa.Table]]


class WindowDisk:
    def __init__(self, folder: Path, room_bytes: int) -> None:
        self._folder, self._room_bytes = folder, room_bytes

    def path(self, fetch: Fetch) -> Path:
        return self._folder / f"{fetch.name}.arrow"

    def announce(self, fetch: Fetch) -> SharedLock:
        """Keep a window from being evicted before its turn. It need not have been fetched yet."""
        with explaining_errors(self._folder):
            return SharedLock(self.path(fetch).with_suffix(".next"), create=True)

    def hold(self, fetch: Fetch) -> SharedLock:
        """Waits until the window is on the disk, and fetches it if no other process does."""
        waited_s = 0.0
        with explaining_errors(self._folder):
            while True:
                with suppress(FileNotFoundError):
                    return SharedLock(self.path(fetch))
                with locked(self._folder / "lock"):
                    if self._fetch(fetch, threading.Event(), respect_next=waited_s < _RESPECT_NEXT_S):
                        return SharedLock(self.path(fetch))
                if waited_s > _GIVE_UP_S:
                    raise TtsrayError(
                        f"For {_GIVE_UP_S} s, other loaders have held all the room that cache_gb allows in "
                        f"{self._folder}. Give each job on this machine its own cache_dir."
                    )
                time.sleep(_POLL_S)
                waited_s += _POLL_S

    def fetch_ahead(self, fetch: Fetch, is_due: threading.Event, is_cancelled: threading.Event) -> None:
        """Waits for its turn and for room until the window is due."""
        # Any fault is left for ``hold`` to meet again and report. One is Python's refusal to start work as it exits.
        with suppress(Exception):
            while not self.path(fetch).exists():
                with suppress(BlockingIOError), locked(self._folder / "lock", wait=False):
                    if self._fetch(fetch, is_cancelled, respect_next=True):
                        return
                if is_due.wait(_POLL_S):
                    return

    def _fetch(self, fetch: Fetch, is_cancelled: threading.Event, respect_next: bool) -> bool:
        """False if others hold too much of the room."""
        while not self.path(fetch).exists():
            needed_bytes = min(fetch.expected_bytes, self._room_bytes)
            free_bytes = self._evict(needed_bytes, respect_next)
            if free_bytes < needed_bytes:
                return False
            try:
                with packs.table_writer(self.path(fetch), free_bytes) as write:
                    for table in fetch.read():
                        if is_cancelled.is_set():
                            raise _Cancelled
                        write(table)
            except packs.FileTooLarge:
                if free_bytes == self._room_bytes:
                    raise TtsrayError(
                        f"cache_gb cannot hold a window: its rows take more than {free_bytes / 1e9:.3g} GB, far "
                        "more than their shards' footers let on. Leave out long text columns with columns=."
                    ) from None
                fetch.expected_bytes = free_bytes + 1
        return True

    def _evict(self, needed_bytes: int, respect_next: bool) -> int:
        """Remove the oldest windows that nobody holds, until there is enough room. Returns the room that there is."""
        for leftover in self._folder.glob(f"*{storage.TEMPORARY_SUFFIX}"):  # of a process that was killed
            leftover.unlink()
        windows = {path: path.stat() for path in self._folder.glob("*.arrow")}
        free_bytes = self._room_bytes - sum(stat.st_size for stat in windows.values())
        for path in sorted(windows, key=lambda path: windows[path].st_mtime_ns):
            if free_bytes >= needed_bytes:
                break
            announcement = path.with_suffix(".next")
            with _unless_held(announcement) as unannounced, _unless_held(path) as descriptor:
                if descriptor is None or (respect_next and unannounced is None):
                    continue
                path.unlink()
                os.ftruncate(descriptor, 0)  # a forked process may still map it, which would keep its blocks
                if unannounced is not None:
                    announcement.unlink()
                free_bytes += windows[path].st_size
        return free_bytes


class _Cancelled(Exception):
    pass


def claim_folder(root: Path, name: str) -> tuple[Path, SharedLock]:
    """A streamed dataset's folder. Those that no process has open are removed: they would add to the limit."""
    streams = root / "streams"
    streams.mkdir(0o700, exist_ok=True)
    with locked(streams / "lock"):
        (streams / name).mkdir(0o700, exist_ok=True)
        hold = SharedLock(streams / name / "in-use", create=True)
        for marker in list(streams.glob("*/in-use")):
            with _unless_held(marker) as descriptor:
                if descriptor is not None:
                    shutil.rmtree(marker.parent, ignore_errors=True)
    return streams / name, hold


@contextmanager
def _unless_held(path: Path) -> Iterator[int | None]:
    """The file's descriptor under an exclusive lock, or None if someone holds it."""
    descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
        else:
            yield descriptor
    finally:
        _unlock(descriptor, os.getpid())
