"""Long files that cost much to open stay open, so that the clips of a recording do not each pay for it.

An MP3 has no index, and is scanned up to each span. ffmpeg's formats take a process, and from an object store a copy.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ttsray.audio.readers import Opened, open_reader
from ttsray.core import storage

_INDEXED = (".wav", ".flac", ".ogg", ".opus", ".tar", ".parquet", ".arrow")
_LONG_S = 60

_Key = tuple[int, str]


class _Kept(NamedTuple):
    opened: Opened
    stack: ExitStack
    stat: storage.FileStat | None


class _Turn:
    """Threads take turns at a file, so that they share its reader. One thread may open it twice."""

    def __init__(self) -> None:
        self.lock = threading.RLock()


class _OpenFiles:
    """The files that were read last. One that is in use is taken out."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._files: dict[_Key, _Kept] = {}

    def take(self, key: _Key) -> _Kept | None:
        with _LOCK:
            return self._files.pop(key, None)

    def keep(self, key: _Key, kept: _Kept) -> None:
        with _LOCK:
            surplus = self._files.pop(key, None)
            if len(self._files) == self._most:
                surplus = self._files.pop(next(iter(self._files)))
            self._files[key] = kept
        if surplus:
            surplus.stack.close()


_LOCAL_MP3S, _OTHERS = _OpenFiles(32), _OpenFiles(2)
_TURNS: weakref.WeakValueDictionary[_Key, _Turn] = weakref.WeakValueDictionary()
_LOCK = threading.Lock()


@contextmanager
def reader_of(location: str, member: str | None, name: str, all_of_it: bool) -> Iterator[Opened]:
    with ExitStack() as stack:
        if member or all_of_it or location.lower().endswith(_INDEXED):
            yield open_reader(location, member, name, stack, all_of_it)
            return
        key = os.getpid(), location
        files = _LOCAL_MP3S if location.lower().endswith(".mp3") and not storage.is_remote(location) else _OTHERS
        with _LOCK:
            turn = _TURNS.setdefault(key, _Turn())
        with turn.lock:
            kept = files.take(key)
            if kept:
                stack.push(kept.stack)
                if kept.stat != storage.stat(location):
                    stack.close()
                    kept = None
            if not kept:
                own = stack.enter_context(ExitStack())
                opened = open_reader(location, None, name, own)
                is_long = opened.reader.frames > _LONG_S * opened.reader.sample_rate
                kept = _Kept(opened, own, storage.stat(location) if is_long else None)
            yield kept.opened
            kept.opened.check()
            if kept.stat:
                stack.pop_all()
                files.keep(key, kept)
