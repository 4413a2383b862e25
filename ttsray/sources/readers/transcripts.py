"""Files that hold the transcript of one clip: plain text, or a JSON object."""

import os
import posixpath
import re
from collections.abc import Mapping

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.sources.listing import Listing, Row
from ttsray.sources.names import is_absolute
from ttsray.sources.options import SourceOptions
from ttsray.sources.readers.json_records import parse_object
from ttsray.sources.tables.fields import Fields
from ttsray.sources.tables.lines import MAX_LINE_CHARS, decode_small
from ttsray.sources.unspoken import leading_stamp
from ttsray.text.files import TEXT_FILE

_TIMED_LABEL = re.compile(r"[\d.]+\s+[\d.]+\s+\S+")
_SUBTITLE_TIMES = re.compile(r"[\d:.,]+ --> [\d:.,]+")
_SAMPLE_NUMBERS = re.compile(r"[1-9]\d{0,3} [1-9]\d{4,} (?=[\"']?[A-Z])")  # TIMIT's, where they do not start at 0


def parse_transcript(data: bytes, name: str, options: SourceOptions) -> str:
    """Its lines, joined by spaces. Raises ``Rejection``."""
    lines = [line.strip() for line in re.split("[\r\n]+", decode_small(data, name, options)) if line.strip()]
    if len(lines) == 1:
        numbers = _SAMPLE_NUMBERS.match(lines[0])
        return lines[0][numbers.end() :] if numbers else lines[0]
    timed = sum(bool(_TIMED_LABEL.match(line) or leading_stamp(line)) for line in lines)
    if 2 * timed > len(lines) or any(map(_SUBTITLE_TIMES.match, lines)):
        raise Rejection("malformed_row", f"{name} holds timed labels or subtitles, which are for ttsray transcribe")
    return " ".join(lines)


def parse_description(data: bytes, name: str, options: SourceOptions, choices: Mapping[str, str]) -> Row:
    """A clip's JSON, whose own path and times only tell where the clip was cut from. Raises ``Rejection``."""
    record = parse_object(decode_small(data, name, options))
    if isinstance(record, str):
        raise Rejection("malformed_row", f"{name}: {record}")
    fields = Fields(["audio", *record], {"start": "", "end": "", **choices, "audio": "audio"})
    return fields.row(None, [None, *record.values()])


def read_small(location: str) -> bytes:
    """Enough of a file to tell whether it is over the limit. Raises ``Rejection``."""
    try:
        with storage.open_file(location) as file:
            return bytes(file.read(min(file.size(), MAX_LINE_CHARS + 1)))
    except (FileNotFoundError, ValueError):
        raise Rejection("empty_text", f"no transcript file at {location}") from None
    except OSError as error:
        raise Rejection(READ_ERROR, f"{location}: {error}") from error


def read_transcript(row: Row, location: str, options: SourceOptions) -> Row:
    try:
        row.text = parse_transcript(read_small(location), location, options)
    except Rejection as rejection:
        row.reject(rejection.reason, rejection.detail)
    return row


def read_named_transcript(row: Row, written: str, manifest: str, options: SourceOptions) -> None:
    """A relative path counts from the manifest's folder or, failing that, from the working directory."""
    path = written.replace("\\", "/")
    location = path if is_absolute(path) else posixpath.join(posixpath.dirname(manifest), path)
    if not (storage.is_remote(location) or os.path.isfile(location)):
        other = os.path.join(options.cwd, path)
        location = os.path.normpath(other) if os.path.isfile(other) else location
    row.text = None
    if options.recordings:
        row.carried = {**(row.carried or {}), TEXT_FILE: location}
    else:
        read_transcript(row, location, options)


def follow_path(row: Row, listing: Listing, options: SourceOptions) -> None:
    """Where the text is the path of a transcript file, as ``txt/a.txt`` is and ``Open notes.txt`` is not, read it."""
    text = row.text or ""
    beside_its_clip = posixpath.splitext(row.audio or "")[0] == text[:-4]
    if beside_its_clip or " " not in text or "/" in text or "\\" in text:
        listing.note("the text column names transcript files, which were read")
        read_named_transcript(row, text, listing.source, options)
