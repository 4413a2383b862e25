"""A FLAC decoder stops at the length in the first header, whatever follows."""

import itertools

from ttsray.audio.streams.source import CHUNK_BYTES, Source, Stream

MARK = b"fLaC"
HEADER_BYTES = 42
_SYNC = b"\xff\xf8"
_STREAM_INFO = (b"\0\0\0\x22", b"\x80\0\0\x22")  # the block that follows the mark, with others to come or not
_LENGTH_BITS = (1 << 36) - 1
_TAG_BYTES = 256


def streams(source: Source, start: int, recognised: bool) -> list[Stream]:
    if _ends_as_stated(source, range(start, source.size)):
        return []
    following = (at for at in source.find(MARK, start + 4) if source.read(at + 4, 4) in _STREAM_INFO)
    parts = [range(*ends) for ends in itertools.pairwise([start, *following, source.size])]
    found = [_stream(source, part) for part in parts]
    return [] if found == [Stream((parts[0],))] else found


def with_length(header: bytes, frames: int) -> bytes:
    """The first ``HEADER_BYTES`` of a stream with another length. Zero means unknown."""
    fields = int.from_bytes(header[18:26]) & ~_LENGTH_BITS | frames & _LENGTH_BITS
    return header[:18] + fields.to_bytes(8) + header[26:]


def _stream(source: Source, part: range) -> Stream:
    header, tail = source.read(part.start, HEADER_BYTES), _tail(source, part)
    block, _, frames = _stated(header)
    if frames and block and not _ends_as_stated(source, part):
        # Whole frames past the stated end follow each other by number, which chance bytes do not.
        numbers = {number for number, _ in _frame_headers(tail) if number * block >= frames}
        if any(number + 1 in numbers for number in numbers):
            return Stream((with_length(header, 0), part[HEADER_BYTES:]))
    return Stream((part,))


def _stated(header: bytes) -> tuple[int, int, int]:
    """Samples in a frame, bytes in the largest one, and samples in all."""
    return int.from_bytes(header[10:12]), int.from_bytes(header[15:18]), int.from_bytes(header[18:26]) & _LENGTH_BITS


def _tail(source: Source, part: range, count: int = 4 * CHUNK_BYTES) -> bytes:
    return source.read(part.stop - min(count, len(part)), min(count, len(part)))


def _ends_as_stated(source: Source, part: range) -> bool:
    """Whether the last frame is the one that the header foretells, and no more bytes than it allows come before."""
    block, largest, frames = _stated(source.read(part.start, HEADER_BYTES))
    if not (block and largest and frames):
        return False
    last, rest = divmod(frames - 1, block)
    if len(part) > (last + 1) * largest:  # files of equal length, joined; or just a cover picture
        return False
    tail = _tail(source, part, largest + _TAG_BYTES)
    headers = _frame_headers(tail)
    return (last, rest + 1) in headers and (last + 1, block) not in headers


def _frame_headers(data: bytes) -> set[tuple[int, int]]:
    """The number and the samples of whatever looks like the start of a frame."""
    found = set()
    for after in data.split(_SYNC)[1:]:
        if len(after) < 6:
            continue
        code, length = after[0] >> 4, 8 - (after[2] ^ 255).bit_length()  # the number is coded like UTF-8
        number = after[2] & 127 >> length
        for byte in after[3 : 2 + length]:
            number = number << 6 | byte & 63
        if code in (6, 7):
            at = 2 + max(length, 1)
            found.add((number, int.from_bytes(after[at : at + code - 5]) + 1))
        elif code:
            found.add((number, 192 if code == 1 else 144 << code if code < 6 else 1 << code))
    return found
