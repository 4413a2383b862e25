"""A WAV header is written before the sound. A program that cannot go back to it leaves its sizes wrong."""

import struct
from typing import NamedTuple

from ttsray.audio.streams import mp3
from ttsray.audio.streams.source import CHUNK_BYTES, Source, Stream

MARKS = (b"RIFF", b"RF64", b"BW64")
PLACEHOLDER_BYTES = 2_000_000_000
"""A size from here up that the file does not fill means "unknown"."""
FORMAT = struct.Struct("<HHIIHH")
"""The codec, channels, sample rate, bytes a second, bytes a frame and bits a sample."""
PCM, FLOATS = 1, 3

_UNKNOWN = 0xFFFF_FFFF
_SHORTEST_WAV_BYTES = 44
_MAX_CHUNKS = 1000
_SEARCH_BYTES = 64 << 20  # for another header within the sound. One that is missed plays as a click.
_TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICSBEGIN")
_MP3, _EXTENSIBLE = 0x55, 0xFFFE
_PLAIN_CODECS = (PCM, FLOATS, 6, 7)  # with A-law and mu-law


class _Wav(NamedTuple):
    format: bytes
    data_at: int
    size: int
    is_open: bool
    """Whether the size is a placeholder."""

    @property
    def codec(self) -> int:
        codec = int.from_bytes(self.format[:2], "little")
        return int.from_bytes(self.format[24:26], "little") if codec == _EXTENSIBLE else codec


class PlainWavFormat(NamedTuple):
    sample_rate: int
    channels: int
    frames: int
    data_at: int


def plain(source: Source) -> PlainWavFormat | None:
    """Where the samples lie, if they have 16 bits, reach to the file's end, and the header is right in all it says."""
    if not _SHORTEST_WAV_BYTES < source.size < PLACEHOLDER_BYTES:
        return None
    if source.read(0, 12) != struct.pack("<4sI4s", b"RIFF", source.size - 8, b"WAVE"):
        return None
    if not (wav := _header(source, 0)) or wav.is_open or wav.data_at + wav.size != source.size:
        return None
    codec, channels, rate, _, block, bits = FORMAT.unpack_from(wav.format)
    if (codec, bits, block) != (PCM, 16, 2 * channels) or channels not in (1, 2) or not rate or wav.size % block:
        return None
    return PlainWavFormat(rate, channels, wav.size // block, wav.data_at)


def streams(source: Source, start: int, recognised: bool) -> list[Stream]:
    found: list[tuple[_Wav, int]] = []
    at: int | None = start
    while at is not None and (wav := _header(source, at)):
        size, at = _extent(source, wav)
        found.append((wav, size))
    if len(found) == 1:
        (wav, size), is_riff = found[0], source.read(start, 4) == b"RIFF"
        if wav.codec == _MP3:
            return mp3.streams(source, wav.data_at, recognised)
        if not recognised and wav.codec not in _PLAIN_CODECS:
            return [Stream((range(source.size),), demuxer="wav")]
        if recognised and size <= wav.size and (is_riff or wav.data_at + wav.size <= source.size):
            return []
    return [_stream(source, wav, size) for wav, size in found]


def stated_end(source: Source, start: int) -> int | None:
    wav = _header(source, start)
    return wav.data_at + wav.size if wav and not wav.is_open else None


def new_header(format: bytes, size: int) -> bytes:
    """For so many bytes of sound."""
    chunks = struct.pack("<4sI", b"fmt ", len(format)) + format + bytes(len(format) % 2) + b"data"
    riff_size = len(chunks) + 8 + size
    if riff_size < _UNKNOWN:
        return struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE") + chunks + struct.pack("<I", size)
    frames = size // max(FORMAT.unpack_from(format)[4], 1)
    sizes = struct.pack("<4sIQQQI", b"ds64", 28, riff_size + 36, size, frames, 0)
    return struct.pack("<4sI4s", b"RF64", _UNKNOWN, b"WAVE") + sizes + chunks + struct.pack("<I", _UNKNOWN)


def _header(source: Source, start: int) -> _Wav | None:
    at, format, long_size = start + 12, b"", None
    for _ in range(_MAX_CHUNKS):
        if len(chunk := source.read(at, 8)) < 8:
            break
        name, size = struct.unpack("<4sI", chunk)
        at += 8
        if name == b"fmt ":
            format = source.read(at, min(size, 1024))
        elif name == b"ds64":
            long_size = int.from_bytes(source.read(at + 8, 8), "little")
        elif name == b"data" and len(format) >= 16:
            if long_size is not None and size == _UNKNOWN:
                return _Wav(format, at, long_size, not 0 < long_size < 1 << 62)
            return _Wav(format, at, size, not size or size >= max(PLACEHOLDER_BYTES, source.size - at + 1))
        at += size + size % 2
    return None


def _extent(source: Source, wav: _Wav) -> tuple[int, int | None]:
    """The bytes of sound, and where the next WAV starts."""
    if not wav.is_open or not wav.size:
        end = _skip_chunks(source, wav.data_at + wav.size)
        if source.size - end < (1 if wav.is_open else _SHORTEST_WAV_BYTES):
            return wav.size, None
        for at in (source.skip_tags(end), source.skip_tags(end + 1), source.skip_tags(end + 128)):  # padding; ID3v1
            if _starts_wav(source, at):
                return wav.size, at
        if not wav.is_open and not _is_sound(source, wav, end):
            return wav.size, None
    marks = () if source.costly else source.find(b"WAVE", wav.data_at + 8, wav.data_at + _SEARCH_BYTES)
    following = next((at - 8 for at in marks if _starts_wav(source, at - 8)), None)
    return (following or source.size) - wav.data_at, following


def _skip_chunks(source: Source, at: int) -> int:
    for _ in range(_MAX_CHUNKS):
        if source.size - at < 8:
            break
        chunk = source.read(at, 9)
        padding = int(chunk[0] == 0 and len(chunk) == 9)  # due after an odd size, but some writers leave it out
        name, size = struct.unpack_from("<4sI", chunk, padding)
        is_name = name.isascii() and name.replace(b"_", b"").rstrip().isalnum() and name not in MARKS
        if not is_name or at + padding + 8 + size > source.size + 1:
            break
        at += padding + 8 + size
    return at


def _starts_wav(source: Source, at: int) -> bool:
    head = source.read(at, 12)
    return head[:4] in MARKS and head[8:] == b"WAVE"


def _is_sound(source: Source, wav: _Wav, at: int) -> bool:
    """Whether the recording goes on past its stated end: for 0.1 s or more, with no chunk or tag in between."""
    bytes_per_s = int.from_bytes(wav.format[8:12], "little")
    if at != wav.data_at + wav.size or source.size - at < bytes_per_s / 10:
        return False
    if source.read(at, 16).lstrip(b"\0").startswith((*_TAGS, b"LIST", b"id3 ")):
        return False
    return any(source.read(offset, CHUNK_BYTES).strip(b"\0") for offset in range(at, source.size, CHUNK_BYTES))


def _stream(source: Source, wav: _Wav, size: int) -> Stream:
    _, channels, rate, bytes_per_s, block, bits = FORMAT.unpack_from(wav.format)
    halved = wav.codec == PCM and bits == 64 and channels < 1 << 15
    format = FORMAT.pack(PCM, 2 * channels, rate, bytes_per_s, block, 32) if halved else wav.format
    sound = range(wav.data_at, min(wav.data_at + size, source.size))
    return Stream((new_header(format, size), sound), halved=halved)
