"""The file that holds a recording's words: a book, subtitles or Whisper's JSON.

Reading the sources vets and stamps it, so that a bad file is named before any recognition. ``match`` parses it.
"""

import codecs
import json
import re
from typing import Any, NamedTuple

import webencodings
import xxhash

from ttsray.core import storage
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.rows import READ_ERROR

TEXT_FILE, TEXT_STAMP = "text_file", "text_file_stamp"
CLIP_START = "_start_s"
"""A clip's time in its file, which the segmenter notes for ``match``."""
SUBTITLE_SUFFIXES = (".srt", ".vtt")
UNREADABLE = "text_unreadable"

_TIME = r"(?:\d{1,4}[ \t]*[:：.,，．。][ \t]*){1,3}\d{1,6}"
TIMING = re.compile(rf"^[ \t]*(?:\d+[ \t]+(?=\d))?\[?({_TIME})[ \t]*[-–—]{{1,3}} ?>[ \t]*({_TIME})(.*)", re.MULTILINE)
"""A cue's start, its end, and the rest of that line."""

_MAX_MB, _MAX_JSON_MB = 8, 64  # a worker holds an index of every letter; JSON is mostly numbers
_HEAD = 2000
_SEGMENT_LISTS = ("segments", "chunks", "transcription", "utterances")


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str
    speaker: str | None


class TextFile(NamedTuple):
    content: str | list[Cue]
    """A string whose lines end in a line feed, or the segments of a JSON file."""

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


def read_text_file(location: str, encoding: str) -> TextFile:
    """Raises a ``Rejection`` that names the file."""
    is_json = location.lower().endswith(".json")
    data = _read(location, _MAX_JSON_MB if is_json else _MAX_MB)
    try:
        text = re.sub("\r\r?\n|\r", "\n", webencodings.decode(data, codec(encoding), errors="strict")[0])
    except UnicodeDecodeError as error:
        raise Rejection(UNREADABLE, f"{location}: {not_decoded(error, encoding)}") from None
    if "\0" in text:
        raise Rejection(UNREADABLE, f"{location} is not plain text. If it is UTF-16, add --encoding utf-16le")
    text, stamp = text.replace("\ufeff", ""), f"{xxhash.xxh3_64_hexdigest(data)}:{encoding}"
    if is_json:
        return TextFile(_parsed(text, location), stamp)
    is_timed = len(text.split()) < 8 or TIMING.search(text)  # a file for silence has a header at most
    if location.lower().endswith(SUBTITLE_SUFFIXES) and not is_timed:
        raise Rejection(UNREADABLE, f"{location} has no line of times, such as 00:00:01,000 --> 00:00:02,500")
    return TextFile(text, stamp)


def has_cues(location: str, text: str) -> bool:
    """Subtitles are also saved as ``.txt``."""
    return location.lower().endswith(SUBTITLE_SUFFIXES) or bool(TIMING.search(text, endpos=_HEAD))


def _read(location: str, max_mb: int) -> bytes:
    try:
        with storage.open_file(location) as file:
            if file.size() > max_mb << 20:
                raise Rejection(UNREADABLE, f"{location} is larger than the limit of {max_mb} MB. Split it")
            return bytes(file.read())
    except (FileNotFoundError, ValueError):
        raise Rejection(UNREADABLE, f"no text file at {location}") from None
    except OSError as error:
        raise Rejection(READ_ERROR, f"{location}: {error}") from error


def _parsed(text: str, location: str) -> str | list[Cue]:
    try:
        content = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise Rejection(UNREADABLE, f"{location} is not valid JSON ({error})") from None
    top = content if isinstance(content, dict) else {"segments": content}
    for segments in (top[name] for name in _SEGMENT_LISTS if isinstance(top.get(name), list)):
        if cues := [_cue(each) for each in segments if isinstance(each, dict) and isinstance(each.get("text"), str)]:
            return cues
    if isinstance(whole := top.get("text"), str):
        return whole
    raise Rejection(
        UNREADABLE, f"{location} holds no segments of a transcript, each with a text, as Whisper writes them"
    )


def _cue(segment: dict[str, Any]) -> Cue:
    """As Whisper and WhisperX, transformers, whisper.cpp or YouTube's transcripts have it. Times may be absent."""
    start_s, end_s = _number(segment.get("start")), _number(segment.get("end"))
    if isinstance(times := segment.get("timestamp"), list) and len(times) == 2:
        start_s, end_s = map(_number, times)
    elif isinstance(times := segment.get("offsets"), dict):
        start_s, end_s = _number(times.get("from")) / 1000, _number(times.get("to")) / 1000
    speaker = segment.get("speaker")
    end_s = end_s or start_s + _number(segment.get("duration"))
    return Cue(start_s, end_s, segment["text"], speaker if isinstance(speaker, str) else None)


def _number(value: Any) -> float:
    try:
        return number if 0 <= (number := float(value)) < 1e12 else 0.0
    except (TypeError, ValueError, OverflowError):
        return 0.0
