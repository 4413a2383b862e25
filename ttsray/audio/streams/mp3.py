"""MP3 has no container. A decoder believes the first Xing header, or else guesses the length from the first frame."""

import functools
import itertools
import re
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from ttsray.audio.streams.source import CHUNK_BYTES, Source, Stream

_WORD = struct.Struct(">I")
_SIZE_BITS = 0xFFFEFEC0  # sync, version, layer, bit rate, sample rate, padding and channel mode
_PADDING_BIT = 0x200
_LARGEST_FRAME_BYTES = 4096
_CANDIDATE = re.compile(rb"ID3[\2-\4]|\xff(?=[\xe2-\xff][\x10-\xeb])")
_CONVINCING_FRAMES = 3  # other bytes pass for one frame header every few kB
_PROBES = 6
_PROBE_FRAMES = 10
_TAIL_BYTES = 16 << 10
_KBPS = {  # by whether it is MPEG-1, and the layer
    (True, 1): (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


class _Format(NamedTuple):
    """What a decoder does not let change within a stream."""

    rate: int
    layer: int
    mono: bool
    frame_samples: int


class _Frame(NamedTuple):
    format: _Format
    size: int
    mean_size: float
    """At this bit rate: an encoder pads some frames to keep to it."""


class _Xing(NamedTuple):
    """A first frame that holds no sound, but the stream's length."""

    frame: bytes
    count_at: int
    mpeg_frames: int
    size: int
    checksum_at: int


@dataclass
class _FoundStream:
    format: _Format
    xing: _Xing | None
    runs: list[range] = field(default_factory=list)
    mpeg_frames: int = 0

    @property
    def stated(self) -> int:
        return self.xing.mpeg_frames if self.xing else 0


def streams(source: Source, start: int, recognised: bool) -> list[Stream]:
    """``recognised`` says that libsndfile takes the file for an MP3. If not, it has to prove that it is one."""
    first = _next_frames(source, start, source.size if recognised else start + CHUNK_BYTES)
    if first is None:
        return []
    xing = _xing(source, *first)
    if recognised and xing and _is_checked(xing) and not _next_frames(source, first[0] + xing.size, source.size):
        return []
    found = _sample(source, *first) if source.costly and not xing else None
    parts = [found] if found else _walk(source, first)
    if not recognised and sum(len(run) for part in parts for run in part.runs) < (source.size - first[0]) * 0.8:
        return []
    if recognised and len(parts) == 1 and not _undercounts(parts[0]) and parts[0].stated:
        return []
    return [_stream(part) for part in parts]


def stated_end(source: Source, start: int) -> int | None:
    """By its Xing header. Some encoders count their tags in, so an end past the file's needs missing frames too."""
    first = _next_frames(source, start, start + 1)
    if not first or not (xing := _xing(source, *first)) or not xing.size:
        return None
    end = first[0] + xing.size
    return end if end <= source.size or _walk(source, first)[0].mpeg_frames < xing.mpeg_frames - 1 else None


def _undercounts(part: _FoundStream) -> bool:
    return part.mpeg_frames > part.stated + 1  # encoders differ by one in what they count


def _stream(part: _FoundStream) -> Stream:
    if part.xing and part.stated:
        frame, at = part.xing.frame, part.xing.count_at
        count = part.mpeg_frames if _undercounts(part) else part.stated
        return Stream((frame[:at] + _WORD.pack(count) + frame[at + 4 :], *part.runs))
    # A made-up Xing header would shift the samples. Zeros at the end only make the decoder's guess long enough.
    frames = part.mpeg_frames * part.format.frame_samples
    fair = range(frames - part.format.frame_samples + 1, frames + max(part.format.rate // 10, frames // 50) + 1)
    return Stream((*part.runs, part.mpeg_frames * _LARGEST_FRAME_BYTES), frames, fair)


def _walk(source: Source, first: tuple[int, _Frame]) -> list[_FoundStream]:
    parts: list[_FoundStream] = []
    place: tuple[int, _Frame] | None = first
    while place:
        at, frame = place
        xing = _xing(source, at, frame)
        # Within a stream that has no Xing header of its own, a decoder plays one as a frame of silence.
        if not parts or parts[-1].format != frame.format or (xing and parts[-1].stated):
            parts.append(_FoundStream(frame.format, xing))
            at += frame.size if xing else 0
        part = parts[-1]
        left = part.stated - part.mpeg_frames  # the next file may follow with nothing in between
        end, count = _run(source, at, frame.format, left if left > 0 else source.size)
        part.runs.append(range(at, end))
        part.mpeg_frames += count
        place = _next_frames(source, end, source.size)
    return parts


def _sample(source: Source, start: int, first: _Frame) -> _FoundStream | None:
    """The whole of a file whose frames lie, wherever one looks, just where a constant bit rate puts them."""
    for probe in range(1, _PROBES + 1):
        offset = start + max(0, source.size - _TAIL_BYTES - start) * probe // _PROBES
        if not (place := _next_frames(source, offset, offset + _LARGEST_FRAME_BYTES)):
            return None
        end, count = _run(source, place[0], first.format, source.size if probe == _PROBES else _PROBE_FRAMES)
        before = round((place[0] - start) / first.mean_size)
        start_error = place[0] - (start + before * first.mean_size)
        end_error = end - (start + (before + count) * first.mean_size)
        if not count or max(abs(start_error), abs(end_error)) > 2:
            return None
    if _next_frames(source, end, source.size):
        return None
    return _FoundStream(first.format, None, [range(start, end)], before + count)


def _run(source: Source, at: int, format: _Format, limit: int) -> tuple[int, int]:
    """The end of the whole frames that follow each other from ``at``, and their number."""
    sizes, unpack, count = _sizes(format), _WORD.unpack_from, 0
    while count < limit:
        chunk = source.read(at, min(CHUNK_BYTES, (limit - count) * _LARGEST_FRAME_BYTES))
        used, length = 0, len(chunk)
        while used + 4 <= length and count < limit:
            size = sizes.get(unpack(chunk, used)[0] & _SIZE_BITS)
            if not size or used + size > length:
                break
            used += size
            count += 1
        if not used:
            break
        at += used
    return at, count


def _next_frames(source: Source, at: int, stop: int) -> tuple[int, _Frame] | None:
    """The next frame that others follow, past tags and damage."""
    count = 256
    while at < stop and len(chunk := source.read(at, count + 3)) > 3:
        for match in _CANDIDATE.finditer(chunk):
            offset = at + match.start()
            if match[0] != b"\xff":
                at = max(source.skip_tags(offset), offset + 1)  # a cover picture is long, and may hold anything
                break
            frame = _frames().get(int.from_bytes(source.read(offset, 4)) & _SIZE_BITS)
            if frame and _run(source, offset, frame.format, _CONVINCING_FRAMES)[1] == _CONVINCING_FRAMES:
                return offset, frame
        else:
            at, count = at + count, min(4 * count, CHUNK_BYTES)
    return None


def _xing(source: Source, at: int, frame: _Frame) -> _Xing | None:
    mpeg1, mono = frame.format.frame_samples == 1152, frame.format.mono
    mark = 4 + ((17 if mono else 32) if mpeg1 else (9 if mono else 17))
    data = source.read(at, frame.size)
    if frame.format.layer != 3 or data[mark : mark + 4] not in (b"Xing", b"Info") or len(data) < mark + 16:
        return None
    flags, count, size = struct.unpack_from(">III", data, mark + 4)
    fields = sum(length for bit, length in enumerate((4, 4, 100, 4)) if flags >> bit & 1)
    return _Xing(data, mark + 8, count if flags & 1 else 0, size if flags & 3 == 3 else 0, mark + 8 + fields + 34)


def _is_checked(xing: _Xing) -> bool:
    """Whether the counts are still as the encoder wrote them, by the checksum that ends its LAME tag."""
    at = xing.checksum_at
    if not (xing.mpeg_frames and xing.size and at + 2 <= len(xing.frame)):
        return False
    stated, crc = int.from_bytes(xing.frame[at : at + 2]), _crc(xing.frame[:at], 0)
    # LAME sums the bytes before the checksum, and ffmpeg always 190, of which the rest are zeros.
    return stated == crc or stated == _crc(bytes(190 - at), crc)


def _crc(data: bytes, crc: int) -> int:
    table = _crc_table()
    for byte in data:
        crc = table[crc & 255 ^ byte] ^ crc >> 8
    return crc


@functools.cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [value >> 1 ^ (0xA001 if value & 1 else 0) for value in table]
    return table


@functools.cache
def _frames() -> dict[int, _Frame]:
    """Every valid frame header, by its ``_SIZE_BITS``."""
    frames = {}
    versions = ((3, 1), (2, 2), (0, 4))  # MPEG-1, 2 and 2.5: the header's code, and what divides the sample rate
    for (version, divisor), layer, rate_code, mode in itertools.product(versions, (1, 2, 3), range(3), range(4)):
        samples = 384 if layer == 1 else 1152 if layer == 2 or divisor == 1 else 576
        format = _Format((44_100, 48_000, 32_000)[rate_code] // divisor, layer, mode == 3, samples)
        slot = 4 if layer == 1 else 1
        for code, kbps in enumerate(_KBPS[divisor == 1, layer], 1):
            header = 0xFFE00000 | version << 19 | (4 - layer) << 17 | code << 12 | rate_code << 10 | mode << 6
            mean_size = samples * kbps * 125 / format.rate
            size = int(mean_size) // slot * slot
            frames[header] = _Frame(format, size, mean_size)
            frames[header | _PADDING_BIT] = _Frame(format, size + slot, mean_size)
    return frames


@functools.cache
def _sizes(format: _Format) -> dict[int, int]:
    return {header: frame.size for header, frame in _frames().items() if frame.format == format}
