"""Files that hold the transcript of one clip."""

import re

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.manifests.listing import Row
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.tables.lines import MAX_LINE_CHARS, decode_small

_TIMED_LABEL = re.compile(r"[\d.]+\s+[\d.]+\s+\S+")


def parse_transcript(data: bytes, name: str, options: SourceOptions) -> str:
    """Its lines, joined by spaces. Raises ``Rejection``."""
    lines = [line.strip() for line in re.split("[\r\n]+", decode_small(data, name, options)) if line.strip()]
    if len(lines) > 1 and all(map(_TIMED_LABEL.match, lines)):
        raise Rejection("malformed_row", f"{name} holds timed labels, not a transcript")
    return " ".join(lines)


def read_transcript(row: Row, location: str, options: SourceOptions) -> Row:
    try:
        with storage.open_file(location) as file:
            row.text = parse_transcript(file.read(min(file.size(), MAX_LINE_CHARS + 1)), location, options)
    except Rejection as rejection:
        row.reject(rejection.reason, rejection.detail)
    except (FileNotFoundError, ValueError):
        row.reject("empty_text", f"no file at {location}")
    except OSError as error:
        row.reject(READ_ERROR, f"{location}: {error}")
    return row
