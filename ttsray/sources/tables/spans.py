"""Cutting a large text file into spans of whole records, which tasks can read apart."""

import codecs
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ttsray.core import storage
from ttsray.sources.options import SourceOptions
from ttsray.sources.tables.lines import CHUNK_BYTES, GZIP_MARK, ByteSpan, Line

Boundary = Callable[[list[Line]], int | None]
"""Given lines from the middle of a file, the number of one that surely starts a record."""

_LINES_SEARCHED = 200


class LineCount(NamedTuple):
    """Of one range of bytes."""

    line_feeds: int
    cut: tuple[int, int] | None
    """Where a span may start, and the range's line feeds before that."""


def any_line(lines: list[Line]) -> int | None:
    return lines[0][0] if lines else None


def can_split(location: str, options: SourceOptions) -> bool:
    """Only in plain UTF-8 with line feeds does a line's end show wherever one looks."""
    with storage.open_file(location) as file:
        head = file.read(CHUNK_BYTES)
    marks = GZIP_MARK, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
    return options.codec().name == "utf-8" and not head.startswith(marks) and b"\n" in head


def count_lines(location: str, boundary: Boundary, start: int, length: int) -> LineCount:
    with storage.open_file(location) as file:
        data = file.read_at(length, start)
    at = boundary(list(itertools.islice(_whole_lines(data), _LINES_SEARCHED))) if start else None
    return LineCount(data.count(b"\n"), None if at is None else (start + at, data.count(b"\n", 0, at)))


def _whole_lines(data: bytes) -> Iterator[Line]:
    """Numbered by the position of the line feed in front of each."""
    stream = io.BytesIO(data)
    stream.readline()
    while (raw := stream.readline()).endswith(b"\n"):
        if (line := raw[:-1].decode(errors="replace")).strip():
            yield stream.tell() - len(raw) - 1, line.rstrip("\r").lstrip("\ufeff")


def spans(counts: Iterable[LineCount], size: int) -> list[ByteSpan]:
    """From the counts of all of a file's ranges, in order."""
    found, start, lines_before, line_feeds = [], 0, 0, 0
    for count, cut in counts:
        if cut:
            found.append(ByteSpan(start, cut[0], lines_before))
            start, lines_before = cut[0], line_feeds + cut[1]
        line_feeds += count
    return [*found, ByteSpan(start, size, lines_before)]
