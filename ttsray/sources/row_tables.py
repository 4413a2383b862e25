"""A listing's rows as Arrow tables, with their ids made and their plain faults named."""

import math
import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import UsageError
from ttsray.core.rows import RESERVED_COLUMNS, ROW_SCHEMA
from ttsray.sources.carried import carried_column, common_type, has_numbers, rank_and_item, valid, weight
from ttsray.sources.listing import Listing, Row
from ttsray.sources.names import TRANSCRIPT_SUFFIXES, clip_id
from ttsray.sources.options import SourceOptions
from ttsray.sources.readers.transcripts import follow_path, read_named_transcript
from ttsray.sources.unspoken import drop_unspoken, may_hold_unspoken
from ttsray.text.files import TEXT_FILE

MAX_CARRIED_COLUMNS = 200
STATED_ID = "_stated_id"
"""A column for the duplicate check alone: whether the source gave the id as a key."""

_BATCH_ROWS = 8192
_BATCH_CHARS = 16 << 20
_WEIGHED_EVERY = 32
_STRINGS = ("id", "audio", "audio_member", "text", "speaker", "language", "detail")


@dataclass
class CarriedTypes:
    """What some rows of a listing have shown of its other columns."""

    rows: int = 0
    types: dict[str, set[pa.DataType]] = field(default_factory=dict)
    first_filled: dict[str, int] = field(default_factory=dict)
    numeric: set[str] = field(default_factory=set)
    """The columns that hold a fraction or an array of numbers."""

    def add(self, name: str, column: pa.Array | None, values: list[Any]) -> None:
        types = self.types.setdefault(name, set())
        if column is None:
            return
        types.add(column.type)
        if name not in self.first_filled:
            self.first_filled[name] = self.rows + pc.index(column.is_valid(), True).as_py()
        if _is_numeric(column, values):
            self.numeric.add(name)

    def extend(self, later: "CarriedTypes") -> None:
        for name, types in later.types.items():
            self.types.setdefault(name, set()).update(types)
        self.first_filled = {name: self.rows + row for name, row in later.first_filled.items()} | self.first_filled
        self.numeric |= later.numeric
        self.rows += later.rows

    def filled(self) -> dict[str, set[pa.DataType]]:
        """In the order in which whole batches from the listing's start bring them, however it was cut."""
        names = sorted(filter(self.types.get, self.types), key=lambda name: self.first_filled[name] // _BATCH_ROWS)
        return {name: self.types[name] for name in names}

    def depends_on_batches(self) -> bool:
        """Among words, a number is spelled as the type of its batch has it: ``1`` or ``1.0``."""
        return any(common_type(self.types[name]) == pa.string() for name in self.numeric)


def _is_numeric(column: pa.Array, values: list[Any]) -> bool:
    if column.type != pa.string():
        return column.type not in (pa.int64(), pa.bool_())
    if set(map(type, values)) <= {str, type(None)}:
        return False
    return any(has_numbers(value) or (isinstance(value, float) and not math.isnan(value)) for value in values)


def tables(
    listing: Listing, options: SourceOptions, need_text: bool, seen: CarriedTypes, part: Any = None
) -> Iterator[pa.Table]:
    """Of the whole listing or of one part. ``seen`` learns of the carried columns, which may vary between tables."""
    base = listing.source if listing.found_on_disk else posixpath.dirname(listing.source)
    may_name_text_files = options.recordings and not listing.found_on_disk
    read = listing.rows() if part is None else listing.rows(part)
    rows, stated, chars = [], [], 0
    for row in read:
        stated.append(row.id is not None and listing.ids_are_keys)
        if may_name_text_files and row.carried and row.carried.get(TEXT_FILE):
            read_named_transcript(row, str(row.carried[TEXT_FILE]).strip(), listing.source, options)
        if row.text and (row.text.endswith(TRANSCRIPT_SUFFIXES) or may_hold_unspoken(row.text)):
            _to_spoken_text(row, listing, options, need_text)
        rows.append(_finish(row, base, need_text))
        if listing.split:
            carried = row.carried or {}
            row.carried = {**carried, "split": carried.get("split") or listing.split}
        chars += len(row.text or "")
        if row.carried and len(rows) % _WEIGHED_EVERY == 1:
            chars += _WEIGHED_EVERY * sum(map(weight, row.carried.values()))
        if len(rows) == _BATCH_ROWS or chars > _BATCH_CHARS:
            yield _table(rows, stated, listing, seen)
            rows, stated, chars = [], [], 0
    if rows:
        yield _table(rows, stated, listing, seen)


def _to_spoken_text(row: Row, listing: Listing, options: SourceOptions, need_text: bool) -> None:
    """Read the file that the text names, and take out what nobody said. A text that is not needed rejects no row."""
    rejection = row.reason, row.detail
    if row.text and row.text.endswith(TRANSCRIPT_SUFFIXES) and not listing.found_on_disk:
        follow_path(row, listing, options)
    drop_unspoken(row, listing)
    if not need_text:
        row.reason, row.detail = rejection


def settle_types(types: Mapping[str, Collection[pa.DataType]], listing: Listing) -> dict[str, pa.DataType]:
    """Give each carried column the one type that holds all of its values."""
    _check_column_count(len(types), "The sources have")
    settled = {name: common_type(found) for name, found in types.items()}
    for name, found in types.items():
        lists = [rank_and_item(type) for type in found if pa.types.is_list(type)]
        if settled[name] == pa.string() and any(item != pa.null() for _, item in lists):
            _note_no_array(name, listing)
    return settled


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


def _table(rows: list[Row], stated: list[bool], listing: Listing, seen: CarriedTypes) -> pa.Table:
    try:
        columns = _fixed_columns(rows, listing.source)
    except UnicodeEncodeError:
        for row in rows:
            _reject_surrogates(row)
        columns = _fixed_columns(rows, listing.source)
    columns[STATED_ID] = pa.array(stated, pa.bool_())
    names = {name: None for row in rows if row.carried for name in row.carried}
    _check_column_count(len(names), f"{listing.source} has")
    for name in names:
        values = [row.carried.get(name) if row.carried else None for row in rows]
        reserved = name in RESERVED_COLUMNS or name.startswith("_")
        name = valid(f"source_{name}" if reserved else name)
        column = carried_column(values)
        seen.add(name, column, values)
        if column is not None:
            columns[name] = column
            if column.type == pa.string() and name in seen.numeric and any(map(has_numbers, values)):
                _note_no_array(name, listing)
    seen.rows += len(rows)
    return pa.table(columns)


def _fixed_columns(rows: list[Row], source: str) -> dict[str, pa.Array]:
    columns = {}
    for name, type in zip(ROW_SCHEMA.names, ROW_SCHEMA.types, strict=True):
        if name == "source":
            columns[name] = pa.repeat(source, len(rows))
        else:
            columns[name] = pa.array(list(map(attrgetter(name), rows)), type)
    return columns


def _note_no_array(name: str, listing: Listing) -> None:
    listing.note(f"{name} is carried as JSON text: not every row holds a rectangular array of numbers, of one rank")


def _check_column_count(count: int, subject: str) -> None:
    if count > MAX_CARRIED_COLUMNS:
        raise UsageError(f"{subject} {count:,} other columns, and the limit is {MAX_CARRIED_COLUMNS}. Remove some.")


def _reject_surrogates(row: Row) -> None:
    for name in _STRINGS:
        value = getattr(row, name)
        if value and valid(value) != value:
            setattr(row, name, valid(value))
            row.reject("malformed_row", f"the {name} is not valid Unicode")
