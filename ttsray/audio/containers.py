"""The bytes of one audio file, wherever they lie: on a disk, in an object store, inside a tar or in a Parquet cell."""

import functools
import os
import re

import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.errors import Rejection

_MEMBER = re.compile(r"(.*)@(\d+)(?:\+(\d+))?", re.DOTALL)
_FIRST_READ_BYTES = 64 << 10
_LARGEST_READ_BYTES = 8 << 20


def tar_member(name: str, offset: int, size: int) -> str:
    """The ``audio_member`` of a file in a tar. With the offset in it, a read needs no search."""
    return f"{name}@{offset}+{size}"


def parquet_member(column: str, row: int) -> str:
    """The ``audio_member`` of a Parquet cell. Rows count from 0."""
    return f"{column}@{row}"


class ByteRange:
    """Part of a file, as a file. It reads ahead, further each time, so that a header costs one small request.

    libsndfile reads through callbacks that swallow exceptions. A failed read is therefore kept for ``check``.
    """

    def __init__(self, file: pa.NativeFile, offset: int, size: int) -> None:
        self.size = size
        self._file, self._offset = file, offset
        self._position = self._buffer_start = 0
        self._buffer = b""
        self._error: OSError | None = None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def read(self, count: int) -> bytes:
        count = min(count, self.size - self._position)
        if count <= 0 or self._error:
            return b""
        skip = self._position - self._buffer_start
        if skip < 0 or skip + count > len(self._buffer):
            ahead = min(4 * len(self._buffer), _LARGEST_READ_BYTES) if 0 <= skip <= len(self._buffer) else 0
            wanted = min(max(count, ahead, _FIRST_READ_BYTES), self.size - self._position)
            try:
                self._buffer = self._file.read_at(wanted, self._offset + self._position)
            except OSError as error:
                self._error = error
                return b""
            self._buffer_start, skip = self._position, 0
        data = self._buffer[skip : skip + count]
        self._position += len(data)
        return data

    def check(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        self._file.close()


def open_bytes(location: str, member: str | None) -> ByteRange:
    """Raises ``OSError``, or ``Rejection`` for a container that does not hold the member."""
    if member is None:
        file = storage.open_file(location)
        return ByteRange(file, 0, file.size())
    match = _MEMBER.fullmatch(member)
    if not match:
        raise Rejection("audio_unreadable", f"{member!r} names no place inside {location}")
    name, position = match[1], int(match[2])
    if match[3] is None:
        cell = _parquet_cell(location, name, position)
        return ByteRange(pa.BufferReader(cell), 0, cell.size)
    file, size = storage.open_file(location), int(match[3])
    if position + size > file.size():
        file.close()
        raise Rejection("audio_unreadable", f"{location} is cut short: it ends inside {name}")
    return ByteRange(file, position, size)


def _parquet_cell(location: str, column: str, row: int) -> pa.Buffer:
    stamp = storage.stat(location)
    try:
        metadata = _parquet_metadata(location, stamp)
        for group in range(metadata.num_row_groups):
            if row < (count := metadata.row_group(group).num_rows):
                cell = _row_group(location, stamp, column, group)[row]
                return cell.as_buffer() if cell.is_valid else pa.py_buffer(b"")
            row -= count
    except (pa.ArrowInvalid, KeyError) as error:
        raise Rejection("audio_unreadable", f"{location} is damaged: {error}") from error
    raise Rejection("audio_unreadable", f"{location} has fewer rows than it had")


@functools.lru_cache(maxsize=16)
def _parquet_metadata(location: str, stamp: storage.FileStat | None) -> pq.FileMetaData:
    with storage.open_file(location) as file:
        return pq.read_metadata(file)


@functools.lru_cache(maxsize=1)
def _row_group(location: str, stamp: storage.FileStat | None, column: str, group: int) -> pa.ChunkedArray:
    """Parquet gives no less than a row group, so the last one is kept for the rows that follow."""
    with storage.open_file(location) as file:
        reader = pq.ParquetFile(file, metadata=_parquet_metadata(location, stamp))
        batches = reader.iter_batches(64, row_groups=[group], columns=[column], use_threads=False)
        cells = pa.chunked_array([batch[column] for batch in batches])
    return cells.flatten()[cells.type.get_field_index("bytes")] if pa.types.is_struct(cells.type) else cells
