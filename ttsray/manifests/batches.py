"""A listing's rows as Arrow tables, with their ids made and their plain faults named."""

import json
import math
import posixpath
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa

from ttsray.core.errors import UsageError
from ttsray.core.rows import RESERVED_COLUMNS, ROW_SCHEMA
from ttsray.manifests.listing import Listing, Row
from ttsray.manifests.names import clip_id

MAX_CARRIED_COLUMNS = 200
STATED_ID = "_stated_id"
"""A column for the duplicate check alone: whether the source gave the id as a key."""

_BATCH_ROWS = 8192
_BATCH_CHARS = 16 << 20
_STRINGS = ("id", "audio", "audio_member", "text", "speaker", "language", "detail")


def tables(listing: Listing, need_text: bool) -> Iterator[pa.Table]:
    base = listing.source if listing.found_on_disk else posixpath.dirname(listing.source)
    rows, stated, chars = [], [], 0
    for row in listing.rows():
        stated.append(row.id is not None and listing.ids_are_keys)
        rows.append(_finish(row, base, need_text))
        if listing.split:
            row.carried = {**(row.carried or {}), "split": (row.carried or {}).get("split") or listing.split}
        chars += len(row.text or "")
        if len(rows) == _BATCH_ROWS or chars > _BATCH_CHARS:
            yield _table(rows, stated, listing.source)
            rows, stated, chars = [], [], 0
    if rows:
        yield _table(rows, stated, listing.source)


def concatenate(parts: Sequence[pa.Table]) -> pa.Table:
    """Join tables whose carried columns differ. Each gets the one type that holds all of its values."""
    types: dict[str, set[pa.DataType]] = {}
    for part in parts:
        for field in part.schema:
            types.setdefault(field.name, set()).add(field.type)
    _check_column_count(len(types) - len(ROW_SCHEMA) - 1, "The sources have")
    numbers = {pa.int64(), pa.float64()}
    schema = pa.schema(
        {
            name: found.pop() if len(found) == 1 else pa.float64() if found == numbers else pa.string()
            for name, found in types.items()
        }
    )
    return pa.concat_tables(
        pa.table(
            [
                part[f.name].cast(f.type, safe=False) if f.name in part.schema.names else pa.nulls(len(part), f.type)
                for f in schema
            ],
            schema=schema,
        )
        for part in parts
    )


def _finish(row: Row, base: str, need_text: bool) -> Row:
    if row.id is None and (name := row.name or row.audio):
        row.id = clip_id(name, base) or name
        if row.start_s is not None or row.end_s is not None:
            end = "end" if row.end_s is None else round(row.end_s * 1000)
            row.id += f"_{round((row.start_s or 0) * 1000)}-{end}"
    if not row.audio:
        row.reject("malformed_row", "the row names no audio")
    elif "\0" in row.audio:
        row.reject("malformed_row", "the audio path holds a NUL character")
    elif need_text and not row.text:
        row.reject("empty_text", "the row has no text")
    return row


def _table(rows: list[Row], stated: list[bool], source: str) -> pa.Table:
    def fixed_columns() -> dict[str, pa.Array]:
        return {
            field.name: pa.array(
                [source] * len(rows) if field.name == "source" else list(map(attrgetter(field.name), rows)), field.type
            )
            for field in ROW_SCHEMA
        }

    try:
        columns = fixed_columns()
    except UnicodeEncodeError:
        for row in rows:
            _reject_surrogates(row)
        columns = fixed_columns()
    columns[STATED_ID] = pa.array(stated)
    names = {name: None for row in rows if row.carried for name in row.carried}
    _check_column_count(len(names), f"{source} has")
    for name in names:
        values = [row.carried.get(name) if row.carried else None for row in rows]
        if (column := _carried(values)) is not None:
            reserved = name in RESERVED_COLUMNS or name.startswith("_")
            columns[_valid(f"source_{name}" if reserved else name)] = column
    return pa.table(columns)


def _check_column_count(count: int, subject: str) -> None:
    if count > MAX_CARRIED_COLUMNS:
        raise UsageError(f"{subject} {count:,} other columns, and the limit is {MAX_CARRIED_COLUMNS}. Remove some.")


def _reject_surrogates(row: Row) -> None:
    """JSON escapes and file names can hold half a character, which no file can store."""
    for name in _STRINGS:
        if (value := getattr(row, name)) and (valid := _valid(value)) != value:
            setattr(row, name, valid)
            row.reject("malformed_row", f"the {name} is not valid Unicode")


def _valid(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _carried(values: list[Any]) -> pa.Array | None:
    """A plain column, or None if every value is empty."""
    values = [
        (v.strip() or None) if isinstance(v, str) else None if isinstance(v, float) and math.isnan(v) else v
        for v in values
    ]
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return None
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds <= {int, float} and all(abs(value) < 2**63 for value in values if isinstance(value, int)):
        return (
            pa.array(values, pa.int64())
            if kinds == {int}
            else pa.array([v if v is None else float(v) for v in values], pa.float64())
        )
    return pa.array([value if value is None else _valid(_as_text(value)) for value in values], pa.string())


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, bool | list | dict) else str(value)
