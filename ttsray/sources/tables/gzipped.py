"""Gzip files, unpacked within a limit: a small one can hold more rows than a day would read."""

import gzip
import zlib
from collections.abc import Iterator

import pyarrow as pa

from ttsray.core.errors import UsageError

MAX_RATIO = 100
"""Real manifests shrink to between a third and a thirtieth."""

_MAX_DENSE_BYTES = 16 << 20
_READ_BYTES = 8 << 10


class _SmallReads:
    """Keeps ``gzip`` from reading far ahead, so that the file's position tells how much was unpacked."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self.position = pa.BufferedInputStream(file, 1 << 18), 0

    def read(self, count: int) -> bytes:
        data: bytes = self._file.read(min(count, _READ_BYTES))
        self.position += len(data)
        return data


def unpacked_chunks(file: pa.NativeFile, location: str, size: int) -> Iterator[bytes]:
    """A stretch beyond ``MAX_RATIO`` is held back until it ends, so that a refusal comes before its rows are read."""
    packed = _SmallReads(file)
    stream = gzip.GzipFile(fileobj=packed, mode="rb")  # type: ignore[call-overload]
    held: list[bytes] = []
    start = 0
    try:
        while chunk := stream.read(size):
            held.append(chunk)
            if len(held) * size <= MAX_RATIO * (packed.position - start):
                yield from held
                held, start = [], packed.position
            elif len(held) * size > _MAX_DENSE_BYTES:
                raise UsageError(
                    f"{location} unpacks to over {MAX_RATIO} times its size, which is the limit: it seems to repeat "
                    "itself. If it is sound, run gunzip on it."
                )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{location} is a damaged gzip file ({error}). Copy it again.") from error
    yield from held
