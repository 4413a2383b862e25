"""Text files, gzipped or not, as numbered lines."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import webencodings

from ttsray.core import storage
from ttsray.core.errors import Rejection, UsageError
from ttsray.sources.options import SourceOptions
from ttsray.sources.tables.gzipped import unpacked_chunks
from ttsray.text.files import not_decoded

MAX_LINE_CHARS = 1 << 20
SAMPLE_LINES = 500
CHUNK_BYTES = 1 << 18
GZIP_MARK = b"\x1f\x8b"

_SAMPLE_CHARS = 2 << 20

Line = tuple[int, str]


class ByteSpan(NamedTuple):
    """Bytes of a plain file. Each span but the first starts with the line feed that ends the one before."""

    start: int
    end: int
    line_feeds_before: int


def byte_chunks(location: str, span: ByteSpan | None = None) -> Iterator[bytes]:
    with storage.open_file(location) as file:
        if span:
            yield from (file.read_at(min(CHUNK_BYTES, span.end - at), at) for at in range(*span[:2], CHUNK_BYTES))
            return
        is_gzip = file.size() and file.read_at(2, 0) == GZIP_MARK
        file.seek(0)
        if is_gzip:
            yield from unpacked_chunks(file, location, CHUNK_BYTES)
        else:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def text_chunks(location: str, options: SourceOptions, span: ByteSpan | None = None) -> Iterator[str]:
    line = 1 + (span.line_feeds_before if span else 0)
    try:
        for chunk in webencodings.iter_decode(byte_chunks(location, span), options.codec(), errors="strict")[0]:
            line += chunk.count("\n")
            yield chunk
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        raise UsageError(f"{location}, line {line}: {not_decoded(error, options.encoding)}.") from None


def read_lines(location: str, options: SourceOptions, span: ByteSpan | None = None) -> Iterator[Line]:
    """The lines that are not blank. U+2028 and its like are text; CR ends lines only in a file without LF."""
    number, rest, newline = (span.line_feeds_before, "", "\n") if span else (0, "", None)
    for chunk in itertools.chain(text_chunks(location, options, span), [None]):
        if chunk and newline is None and ("\n" in chunk or "\r" in chunk[:-1]):
            newline = "\n" if "\n" in chunk else "\r"
        lines = [rest] if chunk is None else (rest + chunk).split(newline or "\n")
        rest = "" if chunk is None else lines.pop()
        if max(len(rest), len(lines[0]) if lines else 0) > MAX_LINE_CHARS:
            raise UsageError(f"{location}, line {number + 1}: longer than the limit of 1 MB. Put one clip on a line.")
        for line in lines:
            number += 1
            if line.strip():
                yield number, line.rstrip("\r").lstrip("\ufeff")


def sample_lines(location: str, options: SourceOptions) -> list[Line]:
    """The first lines: enough to tell the columns by."""
    sample, chars = [], 0
    for line in read_lines(location, options):
        sample.append(line)
        chars += len(line[1])
        if len(sample) == SAMPLE_LINES or chars > _SAMPLE_CHARS:
            break
    return sample


def decode_small(data: bytes, name: str, options: SourceOptions) -> str:
    """The text of a file that belongs to one clip. Raises ``Rejection``."""
    if len(data) > MAX_LINE_CHARS:
        raise Rejection("malformed_row", f"{name} is larger than the limit of 1 MB")
    try:
        return str(webencodings.decode(data, options.codec(), errors="strict")[0])
    except UnicodeDecodeError as error:
        raise Rejection("malformed_row", f"{name}: {not_decoded(error, options.encoding)}") from None
