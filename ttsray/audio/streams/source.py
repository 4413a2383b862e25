"""A file's bytes, and a stream made of pieces of them."""

import bisect
import itertools
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

CHUNK_BYTES = 64 << 10
_SMALL_BYTES = 512 << 10  # fetching this much costs about as many requests as sampling it


class Stream(NamedTuple):
    """One stretch of sound under one header, mended so that a decoder reads all of it."""

    pieces: tuple[range | bytes | int, ...]
    """Ranges of the file, new bytes, and counts of zero bytes."""

    frames: int | None = None
    """The length, where the decoder could only guess it."""

    fair_guesses: range = range(0)
    """If the decoder guesses one of these lengths for the file as it is, it needs no mending."""

    demuxer: str | None = None
    """ffmpeg's name for the container, if libsndfile cannot read it."""

    halved: bool = False
    """Each 64-bit sample poses as two channels of 32 bits, the high half last."""

    is_cut: bool = False
    """It lacks the mark that ends a stream of its format."""


class Source:
    def __init__(self, read: Callable[[int, int], bytes], size: int, remote: bool) -> None:
        self._read, self.size = read, size
        self.costly = remote and size > _SMALL_BYTES
        """Whether to judge the file by samples of it rather than fetch it all."""
        self.bytes_read = 0
        self._head = read(0, min(CHUNK_BYTES if remote else 1024, size)) if size else b""

    def read(self, offset: int, count: int) -> bytes:
        count = min(count, self.size - offset)
        if count <= 0:
            return b""
        if offset + count <= len(self._head):
            return self._head[offset : offset + count]
        self.bytes_read += count
        return self._read(offset, count)

    def find(self, mark: bytes, start: int, stop: int = 1 << 62) -> Iterator[int]:
        for offset in range(start, min(stop, self.size), CHUNK_BYTES):
            chunk, at = self.read(offset, CHUNK_BYTES + len(mark) - 1), -1
            while (at := chunk.find(mark, at + 1)) >= 0:
                yield offset + at

    def skip_tags(self, offset: int) -> int:
        """The first byte after any ID3v2 tags at ``offset``. Taggers put them in front of every format."""
        while len(tag := self.read(offset, 10)) == 10 and tag[:3] == b"ID3" and tag[3] in (2, 3, 4):
            size = (tag[6] & 127) << 21 | (tag[7] & 127) << 14 | (tag[8] & 127) << 7 | tag[9] & 127
            offset += size + (20 if tag[5] & 0x10 else 10)
        return offset


class DecoderFile:
    """Bytes as a file that libsndfile can read. Its callbacks swallow exceptions, so ``check`` raises a failed read."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._position = 0
        self._error: OSError | None = None

    def read_at(self, offset: int, count: int) -> bytes:
        """Bytes within the file, perhaps fewer than asked for. Raises ``OSError``."""
        raise NotImplementedError

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def read(self, count: int) -> bytes:
        parts, stop = [], min(self._position + count, self.size)
        try:
            while self._position < stop and (part := self.read_at(self._position, stop - self._position)):
                parts.append(part)
                self._position += len(part)
        except OSError as error:
            self._error = error
        return b"".join(parts)

    def check(self) -> None:
        if self._error:
            raise self._error


class StreamFile(DecoderFile):
    def __init__(self, source: Source, stream: Stream) -> None:
        self._source, self._pieces = source, stream.pieces
        sizes = (piece if isinstance(piece, int) else len(piece) for piece in stream.pieces)
        self._starts = [0, *itertools.accumulate(sizes)]
        super().__init__(self._starts[-1])

    def read_at(self, offset: int, count: int) -> bytes:
        index = bisect.bisect_right(self._starts, offset) - 1
        piece, skip = self._pieces[index], offset - self._starts[index]
        count = min(count, self._starts[index + 1] - offset)
        if isinstance(piece, int):
            return bytes(count)
        if isinstance(piece, bytes):
            return piece[skip : skip + count]
        return self._source.read(piece.start + skip, count)
