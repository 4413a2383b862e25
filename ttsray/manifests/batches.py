"""A listing's rows as Arrow tables, with their ids made and their plain faults named."""

import posixpath
from collections.abc import Iterator, Sequence
from operator import attrgetter

import pyarrow as pa

from ttsray.core.errors import UsageError
from ttsray.core.rows import RESERVED_COLUMNS, ROW_SCHEMA
from ttsray.manifests.carried import carried_column, common_type, converted, has_numbers, rank_and_item, valid
from ttsray.manifests.listing import Listing, Row
from ttsray.manifests.names import TRANSCRIPT_SUFFIXES, clip_id
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.readers.transcripts import follow_path
from ttsray.manifests.unspoken import drop_unspoken, may_hold_unspoken

MAX_CARRIED_COLUMNS = 200
STATED_ID = "_stated_id"
"""A column for the duplicate check alone: whether the source gave the id as a key."""

_BATCH_ROWS = 8192
_BATCH_CHARS = 16 << 20
_STRINGS = ("id", "audio", "audio_member", "text", "speaker", "language", "detail")


def tables(listing: Listing, options: SourceOptions, need_text: bool) -> Iterator[pa.Table]:
    base = listing.source if listing.found_on_disk else posixpath.dirname(listing.source)
    rows, stated, chars = [], [], 0
    for row in listing.rows():
        stated.append(row.id is not None and listing.ids_are_keys)
        if (text := row.text) and (text.endswith(TRANSCRIPT_SUFFIXES) or may_hold_unspoken(text)):
            verdict = row.reason, row.detail
            if text.endswith(TRANSCRIPT_SUFFIXES) and not listing.found_on_disk:
                follow_path(row, listing, options)
            drop_unspoken(row, listing)
            if not need_text:
                row.reason, row.detail = verdict
        rows.append(_finish(row, base, need_text))
        if listing.split:
            row.carried = {**(row.carried or {}), "split": (row.carried or {}).get("split") or listing.split}
        chars += len(row.text or "")
        if len(rows) == _BATCH_ROWS or chars > _BATCH_CHARS:
            yield _table(rows, stated, listing)
            rows, stated, chars = [], [], 0
    if rows:
        yield _table(rows, stated, listing)


def concatenate(parts: Sequence[pa.Table], listing: Listing) -> pa.Table:
    """Join tables whose carried columns differ. Each gets the one type that holds all of its values."""
    types: dict[str, set[pa.DataType]] = {}
    for part in parts:
        for field in part.schema:
            types.setdefault(field.name, set()).add(field.type)
    _check_column_count(len(types) - len(ROW_SCHEMA) - 1, "The sources have")
    schema = pa.schema({name: common_type(found) for name, found in types.items()})
    for field in schema:
        lists = [rank_and_item(type) for type in types[field.name] if pa.types.is_list(type)]
        if field.type == pa.string() and any(item != pa.null() for _, item in lists):
            _note_no_array(field.name, listing)
    return pa.concat_tables(
        pa.table(
            [
                converted(part[f.name], f.type) if f.name in part.schema.names else pa.nulls(len(part), f.type)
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


def _table(rows: list[Row], stated: list[bool], listing: Listing) -> pa.Table:
    def fixed_columns() -> dict[str, pa.Array]:
        return {
            field.name: pa.repeat(listing.source, len(rows))
            if field.name == "source"
            else pa.array(list(map(attrgetter(field.name), rows)), field.type)
            for field in ROW_SCHEMA
        }

    try:
        columns = fixed_columns()
    except UnicodeEncodeError:
        for row in rows:
            _reject_surrogates(row)
        columns = fixed_columns()
    columns[STATED_ID] = pa.array(stated, pa.bool_())
    names = {name: None for row in rows if row.carried for name in row.carried}
    _check_column_count(len(names), f"{listing.source} has")
    for name in names:
        values = [row.carried.get(name) if row.carried else None for row in rows]
        if (column := carried_column(values)) is not None:
            reserved = name in RESERVED_COLUMNS or name.startswith("_")
            name = valid(f"source_{name}" if reserved else name)
            columns[name] = column
            if column.type == pa.string() and any(map(has_numbers, values)):
                _note_no_array(name, listing)
    return pa.table(columns)


def _note_no_array(name: str, listing: Listing) -> None:
    listing.note(f"{name} is carried as JSON text: not every row holds a rectangular array of numbers, of one rank")


def _check_column_count(count: int, subject: str) -> None:
    if count > MAX_CARRIED_COLUMNS:
        raise UsageError(f"{subject} {count:,} other columns, and the limit is {MAX_CARRIED_COLUMNS}. Remove some.")


def _reject_surrogates(row: Row) -> None:
    for name in _STRINGS:
        if (value := getattr(row, name)) and (mended := valid(value)) != value:
            setattr(row, name, mended)
            row.reject("malformed_row", f"the {name} is not valid Unicode")
