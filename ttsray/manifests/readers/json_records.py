"""JSON Lines, and files that hold one JSON array, read one object at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ttsray.core.errors import UsageError
from ttsray.manifests.listing import shorten
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.tables.lines import MAX_LINE_CHARS, read_lines, text_chunks

Record = tuple[int, dict[str, Any] | str]
"""A line number, and the object that starts there or what is wrong with it."""

_DECODER = json.JSONDecoder(strict=False)  # a tab typed inside a string does no harm
_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_OBJECT = re.compile(r'^ *\{\s*"', re.MULTILINE)
_GAP = re.compile(r"[\s,]*")


def json_kind(location: str, options: SourceOptions) -> str | None:
    """``json`` for an array, ``jsonl`` for lines, None for other text."""
    head = next(text_chunks(location, options), "")
    if _ARRAY.match(head):
        return "json"
    return "jsonl" if _OBJECT.search("\n".join(head.lstrip().split("\n", 5)[:5]).replace("\r", "\n")) else None


def read_records(location: str, options: SourceOptions) -> Iterator[Record]:
    values = _array_items if json_kind(location, options) == "json" else _line_values
    return values(location, options)


def _record(line: int, value: Any) -> Record:
    return line, value if isinstance(value, dict) else f"not a JSON object: {shorten(repr(value))}"


def _line_values(location: str, options: SourceOptions) -> Iterator[Record]:
    for number, line in read_lines(location, options):
        try:
            yield _record(number, _DECODER.decode(line.rstrip().removesuffix(",")))
        except (ValueError, RecursionError) as error:
            yield number, f"not JSON ({getattr(error, 'msg', 'too deep or too large')}): {shorten(line)!r}"


def _array_items(location: str, options: SourceOptions) -> Iterator[Record]:
    chunks = text_chunks(location, options)
    buffer = next(chunks)
    position = buffer.index("[") + 1
    line = 1 + buffer.count("\n", 0, position)
    while True:
        start = _GAP.match(buffer, position).end()  # type: ignore[union-attr]
        line += buffer.count("\n", position, start)
        if buffer[start : start + 1] == "]":
            if buffer[start + 1 :].strip() or any(chunk.strip() for chunk in chunks):
                raise UsageError(
                    f"{location}, line {line}: more text follows the JSON array. Keep one array in a file."
                )
            return
        try:
            value, position = _DECODER.raw_decode(buffer, start)
        except (ValueError, RecursionError) as error:
            if len(buffer) - start > MAX_LINE_CHARS or (chunk := next(chunks, None)) is None:
                cause = getattr(error, "msg", "too deep or too large")
                raise UsageError(
                    f"{location}, line {line}: this item of the array is not JSON ({cause}), or is over the limit of "
                    "1 MB. Repair it: the items after it cannot be read."
                ) from None
            buffer, position = buffer[start:] + chunk, 0
        else:
            yield _record(line, value)
            line += buffer.count("\n", start, position)
