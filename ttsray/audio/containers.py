"""The bytes of one audio file, wherever they lie: on a disk, in an object store, in a tar, or in a table's cell."""

import functools
import os
import re
import struct
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.s3_ranges import RangedObject

RATE_COLUMNS = ("sampling_rate", "sample_rate", "sr")
"""Where an array of samples has its rate: in its own struct, or in a column beside it."""

ONE_READ_BYTES = 8 << 20
"""The most that one request fetches ahead."""

_MAX_CHANNELS = 32
_MEMBER = re.compile(r"(.*)@(\d+)(?:\+(\d+))?", re.DOTALL)
_FIRST_READ_BYTES = 64 << 10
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


class ByteRange:
    """Part of a file, as a file. It reads ahead, further each time, so that a header costs one small request.
    If the ``whole`` of it is wanted, a clip costs one request.

    libsndfile reads through callbacks that swallow exceptions. A failed read is therefore kept for ``check``.
    """

    def __init__(
        self, file: pa.NativeFile | RangedObject, offset: int, size: int, *, whole: bool = False, shared: bool = False
    ) -> None:
        self.size = size
        self._least_read = size if whole and size <= ONE_READ_BYTES else _FIRST_READ_BYTES
        self._shared = shared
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
            ahead = min(4 * len(self._buffer), ONE_READ_BYTES) if 0 <= skip <= len(self._buffer) else 0
            wanted = min(max(count, ahead, self._least_read), self.size - self._position)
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
        if not self._shared:
            self._file.close()


def open_bytes(location: str, member: str | None, *, whole: bool = False) -> ByteRange:
    """Of an object on S3, or of a member. Raises ``OSError``, or ``Rejection`` for a container that lacks it."""
    if member is None:
        remote = RangedObject(location, ONE_READ_BYTES if whole else _FIRST_READ_BYTES)
        return ByteRange(remote, 0, remote.size(), whole=whole)
    match = _MEMBER.fullmatch(member)
    if not match:
        raise Rejection("audio_unreadable", f"{member!r} names no place inside {location}")
    name, position = match[1], int(match[2])
    if match[3] is None:
        cell = _cell(location, name, position)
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


def arrow_batches(location: str) -> Iterator[pa.RecordBatch]:
    """Of Arrow's stream or file form. A file on a disk is mapped, so only the columns that are used get read."""
    with storage.open_file(location) if storage.is_remote(location) else pa.memory_map(location) as file:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        try:
            reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
            batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            yield from map(storage_table, batches)
        except OSError as error:
            # Arrow reports damage as a failed read too. Only an object store's reads can really fail.
            if storage.is_remote(location) and "Expected to be able to read" not in str(error):
                raise
            raise pa.ArrowInvalid(str(error)) from error


def storage_schema(schema: pa.Schema) -> pa.Schema:
    """Extension types, such as Hugging Face's ``Array2D``, exist only in a process that has imported their maker."""
    return pa.schema([(f.name, getattr(f.type, "storage_type", f.type)) for f in schema])


def storage_table(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([getattr(column, "storage", column) for column in batch.columns], batch.schema.names)


def _cell(location: str, column: str, row: int) -> pa.Buffer:
    stamp = storage.stat(location)
    try:
        if (metadata := _parquet_metadata(location, stamp)) is None:
            counts = [len(_part(location, stamp, column, 0))]
        else:
            counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        for part, count in enumerate(counts):
            if row < count:
                return _audio_file(_part(location, stamp, column, part), column, row)
            row -= count
    except (pa.ArrowInvalid, KeyError) as error:
        raise Rejection("audio_unreadable", f"{location} is damaged: {error}") from error
    raise Rejection("audio_unreadable", f"{location} has fewer rows than it had")


@functools.lru_cache(maxsize=16)
def _parquet_metadata(location: str, stamp: storage.FileStat | None) -> pq.FileMetaData | None:
    """None for an Arrow file."""
    with storage.open_file(location) as file:
        return pq.read_metadata(file) if file.read(4) == b"PAR1" else None


@functools.lru_cache(maxsize=1)
def _part(location: str, stamp: storage.FileStat | None, column: str, group: int) -> pa.Table:
    """Parquet gives no less than a row group and Arrow has no index, so the last is kept for the rows that follow."""
    wanted = list(dict.fromkeys([column, *RATE_COLUMNS]))
    if (metadata := _parquet_metadata(location, stamp)) is None:
        batches = [b.select([name for name in wanted if name in b.schema.names]) for b in arrow_batches(location)]
    else:
        with storage.open_file(location) as file:
            reader = pq.ParquetFile(file, metadata=metadata)
            batches = list(map(storage_table, reader.iter_batches(64, [group], wanted, use_threads=False)))
    return pa.Table.from_batches(batches) if batches else pa.table({})


def _audio_file(table: pa.Table, column: str, row: int) -> pa.Buffer:
    parts = {name: table[name][row] for name in table.column_names}
    audio = parts[column]
    if isinstance(audio, pa.StructScalar) and audio.is_valid:
        parts |= dict(audio.items())
        audio = parts["bytes" if "bytes" in parts else "array"]
    if not audio.is_valid:
        return pa.py_buffer(b"")
    if isinstance(audio, pa.BinaryScalar):
        return audio.as_buffer()
    rate = next((parts[name].as_py() for name in RATE_COLUMNS if name in parts and parts[name].is_valid), None)
    if not isinstance(rate, int | float) or not 1 <= rate < 1 << 20:
        raise Rejection("audio_unreadable", f"the samples in {column} have a sample rate of {rate!r}")
    return pa.py_buffer(_wav(_frames(audio.values, column), round(rate)))


def _frames(values: pa.Array, column: str) -> np.ndarray:
    """Samples by channels. Libraries differ on which axis comes first, but the channels' is the shorter."""
    count = len(values)
    if pa.types.is_nested(values.type):
        lengths, values = values.value_lengths().unique(), values.flatten()
        if len(lengths) > 1:
            raise Rejection("audio_unreadable", f"the channels in {column} differ in length")
    if values.null_count:
        raise Rejection("audio_unreadable", f"some samples in {column} are null")
    samples = values.to_numpy().reshape(count, -1) if len(values) else np.empty((0, 1), np.float32)
    samples = samples.T if 0 < samples.shape[0] < samples.shape[1] else samples
    if samples.shape[1] > _MAX_CHANNELS:
        raise Rejection("audio_unreadable", f"{column} holds an array of shape {samples.shape}, which is no waveform")
    return samples


def _wav(frames: np.ndarray, rate: int) -> bytes:
    """libsndfile would write the time of day into a file of floats."""
    is_pcm = frames.dtype == np.int16
    data = frames.astype("<i2" if is_pcm else "<f4").tobytes()
    channels, width = frames.shape[1], 2 if is_pcm else 4
    form = struct.pack(
        "<HHIIHH", 1 if is_pcm else 3, channels, rate, rate * channels * width, channels * width, 8 * width
    )
    sizes = [struct.pack("<I", size) for size in (36 + len(data), len(form), len(data))]
    return b"".join([b"RIFF", sizes[0], b"WAVEfmt ", sizes[1], form, b"data", sizes[2], data])
