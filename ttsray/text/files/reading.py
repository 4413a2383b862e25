"""A text file's bytes to a book's text or to cues, by its format."""

import codecs
import re
from typing import NamedTuple

import webencodings
import xxhash

from ttsray.core import storage
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.rows import READ_ERROR
from ttsray.text.files.cue import TIMING, BadFormatError, Cue
from ttsray.text.files.pages import read_epub, read_page
from ttsray.text.files.segments import read_segments
from ttsray.text.files.subtitle_formats import FORMATS, format_by_first_line, read_subtitle_format
from ttsray.text.files.textgrid import read_textgrid

UNREADABLE = "text_unreadable"

_SRT_LIKE, _JSON, _PAGES = (".srt", ".vtt", ".sbv"), (".json", ".json3"), (".html", ".htm", ".xhtml")
PLAIN_BOOKS = (".txt", ".md")
BOOKS = (*PLAIN_BOOKS, ".epub", *_PAGES)
SUBTITLE_SUFFIXES = (*_SRT_LIKE, ".json3", *FORMATS)
_FIRST_CHOICES = (".srt", ".vtt", ".json", *PLAIN_BOOKS, ".lab")
SUFFIXES = tuple(dict.fromkeys((*_FIRST_CHOICES, *SUBTITLE_SUFFIXES, ".textgrid", ".lrc", *BOOKS)))
"""All that is read, best first: Whisper's command writes the same words in several forms."""

_MAX_MB = 8  # a worker holds an index of every letter
_MAX_BULKY_MB, _BULKY = 64, (*_JSON, ".textgrid", ".epub")  # mostly numbers or pictures
_HEAD, _PROBED_BYTES = 2000, 1 << 16
_SBV_TIMES = re.compile(r"^(\d+:\d\d:\d\d\.\d+),(?=\d+:\d\d:\d\d\.\d+ *$)", re.MULTILINE)


class TextFile(NamedTuple):
    content: str | list[Cue]
    """A book, SRT or VTT, whose lines end in a line feed, or the cues of another format."""

    stamp: str
    """A hash of the bytes, and the encoding to read them in."""


def codec(encoding: str) -> webencodings.Encoding:
    try:
        if not (known := webencodings.lookup(encoding)):
            "a".encode(encoding)  # refuses the codecs that are not for text
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding {encoding} is not a known text encoding. Try utf-8, cp1252, gbk or shift_jis."
        ) from None
    return known or webencodings.Encoding(encoding, codecs.lookup(encoding))


def not_decoded(error: UnicodeDecodeError, encoding: str) -> str:
    return (
        f"byte 0x{error.object[error.start]:02X} is not {encoding} text. "
        "Name the file's encoding, such as --encoding cp1252 or --encoding gbk"
    )


def encoding_in(stamp: str) -> str:
    return stamp.partition(":")[2]


def is_text(location: str) -> bool:
    """Unlike the JSON in which a recorder or a downloader notes what it knew, or a DVD's pictures in a ``.sub``."""
    if (suffix := storage.suffix_of(location)) not in (".json", ".sub"):
        return suffix in SUFFIXES
    try:
        with storage.open_file(location) as file:
            head = bytes(file.read(min(file.size(), _PROBED_BYTES))).decode("ascii", "ignore").replace("\0", "")
    except OSError:
        return True  # it fails again when it is read, and is then named
    if suffix == ".sub":
        return format_by_first_line(head) is not None
    return '"text"' in head or '"segs"' in head or ('"segments"' in head and '"body"' in head)


def read_text_file(location: str, encoding: str) -> TextFile:
    """Raises a ``Rejection`` that names the file."""
    suffix = storage.suffix_of(location)
    data = _read(location, _MAX_BULKY_MB if suffix in _BULKY else _MAX_MB)
    try:
        content = read_epub(data) if suffix == ".epub" else _parsed(_decoded(data, encoding), suffix)
    except UnicodeDecodeError as error:
        raise Rejection(UNREADABLE, f"{location}: {not_decoded(error, encoding)}") from None
    except BadFormatError as error:
        raise Rejection(UNREADABLE, f"{location} {error}") from None
    length = len(content) if isinstance(content, str) else sum(len(cue.text) for cue in content)
    if length > _MAX_MB << 20:
        raise Rejection(UNREADABLE, f"{location} holds more than the limit of {_MAX_MB} MB of text. Split it")
    return TextFile(content, f"{xxhash.xxh3_64_hexdigest(data)}:{encoding}")


def has_cues(location: str, text: str) -> bool:
    """Subtitles are also saved as ``.txt``."""
    return location.lower().endswith(_SRT_LIKE) or bool(TIMING.search(text, endpos=_HEAD))


def _read(location: str, max_mb: int) -> bytes:
    try:
        with storage.open_file(location) as file:
            if file.size() > max_mb << 20:
                raise Rejection(UNREADABLE, f"{location} is larger than the limit of {max_mb} MB. Split it")
            return bytes(file.read())
    except storage.NotAFileError as error:
        raise Rejection(UNREADABLE, str(error)) from None
    except (FileNotFoundError, ValueError):
        raise Rejection(UNREADABLE, f"no text file at {location}") from None
    except OSError as error:
        raise Rejection(READ_ERROR, f"{location}: {error}") from error


def _decoded(data: bytes, encoding: str) -> str:
    text = webencodings.decode(data, codec(encoding), errors="strict")[0]
    if "\0" in text:
        raise BadFormatError("is not plain text. If it is UTF-16, add --encoding utf-16le")
    return re.sub("\r\r?\n|\r", "\n", text).replace("\ufeff", "")


def _parsed(text: str, suffix: str) -> str | list[Cue]:
    if suffix in _JSON:
        return read_segments(text)
    if suffix in _PAGES:
        return read_page(text)
    if suffix == ".textgrid":
        return read_textgrid(text)
    if format := format_by_first_line(text) or FORMATS.get(suffix):
        return read_subtitle_format(text, format)
    if suffix == ".sbv":
        text = _SBV_TIMES.sub(r"\1 --> ", text)
    is_timed = len(text.split()) < 8 or TIMING.search(text)  # a file for silence has a header at most
    if suffix in _SRT_LIKE and not is_timed:
        raise BadFormatError("has no line of times, such as 00:00:01,000 --> 00:00:02,500")
    return text
