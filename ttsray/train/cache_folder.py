"""The folder that holds a node's copies of datasets. They may be private, so only their user can read them."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import TtsrayError

_VERSION = "train-1"
"""Change it whenever a cached file would hold something else under the same name."""


def private_root(parent: Path) -> Path:
    """Users who share ``parent`` each get a folder. One that an earlier release left open is closed."""
    with explaining_errors(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for root in (parent / _VERSION, parent / f"{_VERSION}-{os.geteuid()}"):
            root.mkdir(0o700, exist_ok=True)
            if root.lstat().st_uid == root.stat().st_uid == os.geteuid():
                if stat.S_IMODE(root.stat().st_mode) != 0o700:
                    root.chmod(0o700)
                return root
        raise PermissionError(f"{root.name} belongs to another user")


def open_private(path: str | os.PathLike[str], flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_private(path: Path, data: bytes) -> None:
    storage.write_bytes(str(path), data)
    path.chmod(0o600)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Without ``wait``, it raises ``BlockingIOError`` if another holds the lock."""
    with open(path, "ab", opener=open_private) as file:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough: a process forked meanwhile shares the lock


@contextmanager
def explaining_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid as error:
        raise TtsrayError(f"The cache in {root} is damaged ({error}). Delete that folder.") from error
    except OSError as error:
        raise TtsrayError(
            f"The dataset could not be cached in {root} ({error}). "
            "If that disk is full or read-only, give another folder as cache_dir."
        ) from error
