"""A file is written under a temporary name, and described so that a later export can tell whether it was edited."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Generator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import xxhash

from ttsray.core import storage

LINK = "link:"
"""Begins the digest of a symbolic link. The rest is its target."""

_TEMPORARY = re.compile(r"\.[0-9a-f]{32}" + re.escape(storage.TEMPORARY_SUFFIX))


class Written(NamedTuple):
    """One file, as an export left it."""

    digest: str
    size: int
    time: int
    key: str = ""
    frames: int = 0
    note: str = ""

    @property
    def is_link(self) -> bool:
        return self.digest.startswith(LINK)

    def found_at(self, path: str, *, trust_time: bool = True) -> "Written | None":
        """With the file's time, if it is still this one. It is read only if it was touched or copied."""
        try:
            now = os.stat(path, follow_symlinks=not self.is_link)
        except FileNotFoundError:
            return None
        if self.is_link:
            is_same = os.path.islink(path) and LINK + os.readlink(path) == self.digest
        else:
            is_untouched = trust_time and now.st_mtime_ns == self.time
            is_same = now.st_size == self.size and (is_untouched or _digest(path) == self.digest)
        return self._replace(time=now.st_mtime_ns) if is_same else None


class Staged(NamedTuple):
    """A whole file under a temporary name. Only the driver gives it its own, so a task may run twice."""

    temporary: str
    file: Written


StagedBatches = Generator[dict[str, Staged], None, None]
"""A few files at a time, by name."""


def stage(path: str, write: Callable[[BinaryIO], object], key: str = "") -> Staged:
    temporary = _temporary_beside(path)
    with open(temporary, "wb") as file:
        write(file)
    status = os.stat(temporary)
    return Staged(temporary, Written(_digest(temporary), status.st_size, status.st_mtime_ns, key))


def stage_bytes(path: str, data: bytes, key: str) -> Staged:
    temporary = _temporary_beside(path)
    with open(temporary, "wb") as file:
        file.write(data)
    return Staged(temporary, Written(xxhash.xxh3_64_hexdigest(data), len(data), os.stat(temporary).st_mtime_ns, key))


def stage_link(path: str, target: str, key: str) -> Staged:
    temporary = _temporary_beside(path)
    os.symlink(target, temporary)
    status = os.lstat(temporary)
    return Staged(temporary, Written(LINK + target, status.st_size, status.st_mtime_ns, key))


def remove_temporary_files(folder: Path) -> None:
    for name in list(filter(_TEMPORARY.fullmatch, storage.list_names(str(folder)))):
        (folder / name).unlink(missing_ok=True)


def _temporary_beside(path: str) -> str:
    return f"{os.path.dirname(path)}/.{uuid.uuid4().hex}{storage.TEMPORARY_SUFFIX}"


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
