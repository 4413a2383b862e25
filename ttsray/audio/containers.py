"""The bytes of one audio file, wherever they lie: on a disk, in an object store, in a tar, or in a table's cell."""

import functools
import re
import time

import pyarrow as pa

from ttsray.audio.cells import read_cell
from ttsray.audio.streams.source import CHUNK_BYTES, DecoderFile
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.s3_ranges import RangedObject

ONE_READ_BYTES = 8 << 20
"""The most that one request fetches ahead."""

_MEMBER = re.compile(r"(.*)@(\d+)(?:\+(\d+))?", re.DOTALL)
_TAR_OPEN_S = 30


def tar_member(name: str, offset: int, size: int) -> str:
    """The ``audio_member`` of a file in a tar. With the offset in it, a read needs no search."""
    return f"{name}@{offset}+{size}"


def tar_member_bytes(member: str) -> int | None:
    match = _MEMBER.fullmatch(member)
    return int(match[3]) if match and match[3] else None


def parquet_member(column: str, row: int) -> str:
    """The ``audio_member`` of a cell in a Parquet or Arrow file. Rows count from 0."""
    return f"{column}@{row}"


class ByteRange(DecoderFile):
    """Part of a file, as a file. It reads ahead, further each time, so that a header costs one small request.
    If the ``whole`` of it is wanted, a clip costs one request.
    """

    def __init__(
        self, file: pa.NativeFile | RangedObject, offset: int, size: int, *, whole: bool = False, shared: bool = False
    ) -> None:
        super().__init__(size)
        self._least_read = size if whole and size <= ONE_READ_BYTES else CHUNK_BYTES
        self._shared = shared
        self._file, self._offset = file, offset
        self._buffer, self._buffer_start = b"", 0

    def read_at(self, offset: int, count: int) -> bytes:
        self.check()
        skip = offset - self._buffer_start
        if skip < 0 or skip + count > len(self._buffer):
            goes_on = 0 <= skip <= len(self._buffer)
            ahead = min(4 * len(self._buffer), ONE_READ_BYTES) if goes_on else 0
            wanted = min(max(count, ahead, self._least_read), self.size - offset)
            try:
                self._buffer = self._file.read_at(wanted, self._offset + offset)
            except OSError as error:
                self._error = error  # a ``StreamFile`` on top of this one may stay open, and unchecked
                raise
            self._buffer_start, skip = offset, 0
        return self._buffer[skip : skip + count]

    def close(self) -> None:
        if not self._shared:
            self._file.close()


def open_bytes(location: str, member: str | None, *, whole: bool = False) -> ByteRange:
    """Of an object on S3, or of a member. Raises ``OSError``, or ``Rejection`` for a container that lacks it."""
    if member is None:
        remote = RangedObject(location, ONE_READ_BYTES if whole else CHUNK_BYTES)
        return ByteRange(remote, 0, remote.size(), whole=whole)
    match = _MEMBER.fullmatch(member)
    if not match:
        raise Rejection("audio_unreadable", f"{member!r} names no place inside {location}")
    name, position = match[1], int(match[2])
    if match[3] is None:
        cell = read_cell(location, name, position)
        return ByteRange(pa.BufferReader(cell), 0, cell.size)
    size = int(match[3])
    if storage.is_remote(location):
        file = _remote_tar(location, time.monotonic() // _TAR_OPEN_S)
        if position + size <= file.size():
            return ByteRange(file, position, size, whole=whole, shared=True)
    file = storage.open_file(location)
    if position + size > file.size():
        file.close()
        raise Rejection("audio_unreadable", f"{location} is cut short: it ends inside {name}")
    return ByteRange(file, position, size, whole=whole)


@functools.lru_cache(maxsize=16)
def _remote_tar(location: str, period: float) -> pa.NativeFile:
    """Opening costs a request, which members share. All that it keeps is the size, and only for the ``period``."""
    return storage.open_file(location)
