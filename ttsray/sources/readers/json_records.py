"""JSON Lines, and files that hold one JSON array, read one object at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ttsray.core.errors import UsageError
from ttsray.core.wording import shorten
from ttsray.sources.options import SourceOptions
from ttsray.sources.tables.lines import MAX_LINE_CHARS, ByteSpan, read_lines, text_chunks
from ttsray.sources.tables.spans import Boundary, any_line

Record = tuple[int, dict[str, Any] | str]
"""A line number, and the object that starts there or what is wrong with it."""

MAX_DEPTH = 100
"""Python parses values almost as deep as its stack, and then fails to print them."""

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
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


def record_boundary(location: str, options: SourceOptions) -> Boundary | None:
    return None if json_kind(location, options) == "json" else any_line


def record_lines(location: str, options: SourceOptions) -> Iterator[object]:
    """The lines that are each a record. An array has none."""
    return iter(()) if json_kind(location, options) == "json" else read_lines(location, options)


def read_records(location: str, options: SourceOptions, span: ByteSpan | None = None) -> Iterator[Record]:
    if span is None and json_kind(location, options) == "json":
        return array_items(location, options)
    return ((number, parse_object(line)) for number, line in read_lines(location, options, span))


def parse_object(text: str) -> dict[str, Any] | str:
    """The object, or what is wrong with it."""
    text = text.strip().removesuffix(",")
    try:
        value, end = _DECODER.raw_decode(text)  # faster than decode, which looks for spaces by pattern
        return _checked(value, text) if not text[end:].strip() else f"not JSON (Extra data): {shorten(text)!r}"
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return f"not JSON ({getattr(error, 'msg', 'a number is too large')}): {shorten(text)!r}"


def _checked(value: Any, text: str) -> dict[str, Any] | str:
    if len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
        return _TOO_DEEP
    return value if isinstance(value, dict) else f"not a JSON object: {shorten(repr(value))}"


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        inside = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [item for items in inside for item in items if type(item) in (list, dict)]
    return bool(level)


def array_items(
    location: str, options: SourceOptions, key: str | None = None, max_chars: int = MAX_LINE_CHARS
) -> Iterator[Record]:
    """The items of the array that is the whole file, or of the one under ``key`` near the file's start."""
    chunks = text_chunks(location, options)
    buffer = next(chunks, "")
    opening = re.search(rf'"{key}"\s*:\s*\[' if key else r"\[", buffer)
    if not opening:
        raise UsageError(f"{location} does not start with a JSON array called {key}.")
    position = opening.end()
    line = 1 + buffer.count("\n", 0, position)
    while True:
        start = _GAP.match(buffer, position).end()  # type: ignore[union-attr]
        line += buffer.count("\n", position, start)
        if buffer[start : start + 1] == "]":
            if not key and (buffer[start + 1 :].strip() or any(chunk.strip() for chunk in chunks)):
                raise UsageError(
                    f"{location}, line {line}: more text follows the JSON array. Keep one array in a file."
                )
            return
        try:
            value, position = _DECODER.raw_decode(buffer, start)
        except (ValueError, RecursionError) as error:
            if len(buffer) - start > max_chars or (chunk := next(chunks, None)) is None:
                cause = _TOO_DEEP if isinstance(error, RecursionError) else getattr(error, "msg", "too large")
                raise UsageError(
                    f"{location}, line {line}: this item of the array is not JSON ({cause}), or is over the limit of "
                    f"{max_chars >> 20} MB. Repair it: the items after it cannot be read."
                ) from None
            buffer, position = buffer[start:] + chunk, 0
        else:
            yield line, _checked(value, buffer[start:position])
            line += buffer.count("\n", start, position)
