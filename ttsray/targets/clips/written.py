"""What an export wrote, so that the next one writes only what changed, and loses nothing that was edited since."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import xxhash

from ttsray.core import storage
from ttsray.core.errors import UsageError

_TEMPORARY = re.compile(r"\.[0-9a-f]{32}" + re.escape(storage.TEMPORARY_SUFFIX))


class Memo:
    """Values by name, in a file that grows as the work goes on, so that a kill loses only the work in hand."""

    def __init__(self, path: Path) -> None:
        self._path, self._lines = path, 0
        self.values: dict[str, Any] = {}
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            for line in filter(bytes.strip, file):
                self._lines += 1
                with contextlib.suppress(ValueError, TypeError):  # cut short by a kill
                    self.values.update([json.loads(line)])

    def add(self, values: Mapping[str, Any]) -> None:
        if values:
            with self._path.open("ab") as file:
                file.write(_lines(values))
            self.values |= values
            self._lines += len(values)

    def keep(self, names: Collection[str]) -> None:
        self.values = {name: value for name, value in self.values.items() if name in names}
        if len(self.values) < self._lines:
            storage.write_bytes(str(self._path), _lines(self.values))
            self._lines = len(self.values)


def _lines(values: Mapping[str, Any]) -> bytes:
    return "".join("\n" + json.dumps(pair) for pair in values.items()).encode()


class Written(NamedTuple):
    """One file, as an export left it."""

    digest: str
    size: int
    mtime_ns: int
    key: str = ""
    frames: int = 0
    note: str = ""

    def found_at(self, path: str) -> "Written | None":
        """With the file's time, if it is still this one. It is read only if it was touched or copied."""
        try:
            now = os.stat(path)
        except FileNotFoundError:
            return None
        if now.st_size != self.size or (now.st_mtime_ns != self.mtime_ns and _digest(path) != self.digest):
            return None
        return self._replace(mtime_ns=now.st_mtime_ns)


class Staged(NamedTuple):
    """A whole file under a temporary name. Only the driver gives it its own, so a task may run twice."""

    temporary: str
    file: Written


def stage(path: str, write: Callable[[BinaryIO], object]) -> Staged:
    temporary = f"{os.path.dirname(path)}/.{uuid.uuid4().hex}{storage.TEMPORARY_SUFFIX}"
    with open(temporary, "wb") as file:
        write(file)
    stat = os.stat(temporary)
    return Staged(temporary, Written(_digest(temporary), stat.st_size, stat.st_mtime_ns))


def set_aside(path: str, earlier: Written | None) -> str | None:
    """Rename a file that is not as the export left it, since someone has put work into it. Returns the new name."""
    if not os.path.exists(path) or not os.path.getsize(path) or (earlier and earlier.found_at(path)):
        return None
    names = (f"{path}.edited{number if number > 1 else ''}" for number in itertools.count(1))
    os.rename(path, free := next(name for name in names if not os.path.lexists(name)))
    return free


@contextlib.contextmanager
def staging_in(folders: Collection[Path]) -> Iterator[None]:
    """Make the folders, and leave no temporary file in them, whether of this export or of one that was killed."""
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        for folder in folders:
            for name in filter(_TEMPORARY.fullmatch, list(storage.list_names(str(folder)))):
                (folder / name).unlink(missing_ok=True)


@contextlib.contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another export is writing to {folder}. Wait for it, or choose another --to.") from None
        except OSError:
            pass  # some network file systems cannot lock a folder
        yield
    finally:
        os.close(descriptor)


def _digest(path: str) -> str:
    digest = xxhash.xxh3_64()
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()
