"""Whether a file ends where its header says. Decoders play what there is of a cut file, and say nothing."""

import re
import struct
from collections.abc import Iterator

from ttsray.audio.streams import mp3, ogg, wav
from ttsray.audio.streams.source import Source
from ttsray.core.rows import CUT_SHORT

MAX_MISSING_S = 0.1  # about a syllable. Writers also miscount by a header or a tag
_MAX_CHUNKS = 100_000
_UNKNOWN = 0xFFFF_FFFF
_TRAILER_BYTES = 4096
_SOUND_FILE = re.compile(
    rb"RIFF.{4}WAVE|OggS\0\x02|fLaC[\0\x80]\0\0\x22|FORM.{4}AIF[FC]|\.snd\0\0|caff\0\x01|riff\x2e\x91|NIST_1A\n"
    rb"|\0\0\0.ftyp",
    re.DOTALL,
)
_MP4_BOXES = (b"ftyp", b"styp", b"moov", b"moof", b"mdat", b"sidx", b"emsg", b"free", b"skip", b"wide", b"uuid")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def fault_at_end(source: Source, length_s: float, is_chain: bool) -> str | None:
    """Why the sound that decoders give is not all of it, in words that follow the file's name."""
    start = source.skip_tags(0)
    head = source.read(start, 1024)
    if head.startswith(ogg.MARK):
        if (end := ogg.marked_end(source, start)) is None:
            return (
                f"{CUT_SHORT}: it has no end-of-stream page. "
                "If it is whole, as a live recording may be, copy it with: ffmpeg -i OLD -c copy NEW"
            )
    else:
        end = _stated_end(source, start, head)
    if not end:
        return None
    if length_s * (end - source.size) > MAX_MISSING_S * source.size:
        return f"{CUT_SHORT}: it holds {source.size:,} of {end:,} bytes"
    plays_on = is_chain or head.startswith(_MATROSKA)
    if not plays_on and _SOUND_FILE.search(source.read(end, _TRAILER_BYTES)):
        return "has another audio file joined to its end: split them, or join them with ffmpeg"
    return None


def _stated_end(source: Source, start: int, head: bytes) -> int | None:
    """Of the sound. None where the header has a placeholder, as when it was written to a pipe."""
    mark, kind = head[:4], head[8:12]
    if mark in wav.MARKS and kind == b"WAVE":
        return wav.stated_end(source, start)
    if mark == b"RIFF":  # a long AVI is a row of such chunks
        return _last_end(_chunks(source, start, "<4sI"), (b"RIFF",))
    if mark in (b"FORM", b"RIFX"):
        return _sound_end(_chunks(source, start + 12, ">4sI", align=2))
    if mark == b"caff":
        return _sound_end(_chunks(source, start + 8, ">4sQ"))
    if mark == b"riff":
        return _sound_end(_chunks(source, start + 40, "<4s12xQ", align=8, counts_header=True))
    if mark == b".snd":
        offset, size = struct.unpack_from(">II", head, 4)
        return start + offset + size if size < wav.PLACEHOLDER_BYTES else None
    if head[4:8] in _MP4_BOXES:
        return _last_end(_boxes(source, start), _MP4_BOXES)
    size = _stated_size(head)
    return start + size if size else mp3.stated_end(source, start)


def _stated_size(head: bytes) -> int | None:
    """For the formats that give the whole file's size near its start."""
    if head.startswith(b"NIST_1A\n"):
        fields = dict(re.findall(rb"(\w+) -[is]\d* (\d+)", head))
        count, width = int(fields.get(b"sample_count", 0)), int(fields.get(b"sample_n_bytes", 0))
        return 1024 + count * width * int(fields.get(b"channel_count", 1)) if count else None
    if head.startswith(_MATROSKA) and 0 <= (at := head.find(_SEGMENT)) < len(head) - 12:
        width = 9 - head[at + 4].bit_length()  # Matroska: the first set bit ends the count of the size's bytes
        all_ones = (1 << 7 * width) - 1
        size = int.from_bytes(head[at + 4 : at + 4 + width]) & all_ones
        return None if size == all_ones else at + 4 + width + size
    if head.startswith(b"\x30\x26\xb2\x75") and 0 <= (at := head.find(_ASF_PROPERTIES)) < len(head) - 92:
        size, flags = struct.unpack_from("<Q40xI", head, at + 40)
        return None if flags & 1 else int(size)  # a broadcast has no size
    if head.startswith(b"FLV\x01") and (field := re.search(rb"\0\x08filesize\0(.{8})", head, re.DOTALL)):
        (size,) = struct.unpack(">d", field[1])
        return int(size) if 0 < size < 1 << 62 else None
    return None


def _chunks(
    source: Source, at: int, layout: str, align: int = 1, counts_header: bool = False
) -> Iterator[tuple[bytes, int]]:
    """The name and the end of each, up to one whose size is a placeholder."""
    header = struct.Struct(layout)
    for _ in range(_MAX_CHUNKS):
        if len(data := source.read(at, header.size)) < header.size:
            return
        name, size = header.unpack(data)
        end = at + size + (0 if counts_header else header.size)
        if end < at + header.size or (size >= wav.PLACEHOLDER_BYTES and end > source.size):
            return
        yield name, end
        at = end + -size % align


def _boxes(source: Source, at: int) -> Iterator[tuple[bytes, int]]:
    for _ in range(_MAX_CHUNKS):
        box = source.read(at, 16)
        size = int.from_bytes(box[:4])
        size = int.from_bytes(box[8:]) if size == 1 else size
        if len(box) < 8 or size < 8 or size == _UNKNOWN:
            return
        at += size
        yield box[4:8], at


def _sound_end(chunks: Iterator[tuple[bytes, int]]) -> int | None:
    return next((end for name, end in chunks if name in (b"data", b"SSND")), None)


def _last_end(chunks: Iterator[tuple[bytes, int]], names: tuple[bytes, ...]) -> int | None:
    """Of the chunks before the first with another name, which may be a tag and no chunk at all."""
    last = None
    for name, end in chunks:
        if name not in names:
            break
        last = end
    return last
