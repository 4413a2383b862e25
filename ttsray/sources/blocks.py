"""The rows as they were read, in blocks in the scratch space.

A block is written once. What a query decides about some of its rows is saved beside it, in a small table that names
each row by its ordinal: its number among all the rows that were read. ``SourceBlock.load`` applies those tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.rows import ROW_SCHEMA
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, spread_over, with_columns
from ttsray.sources.carried import converted
from ttsray.sources.finding.locator import EXACT, Locator
from ttsray.sources.finding.paths import PathRule
from ttsray.sources.options import SourceOptions
from ttsray.sources.recordings import is_overlong

BLOCK_BYTES = 64 << 20
ORDINAL, LISTING = "_ordinal", "_listing"

ROW_KEY = pa.schema({"block": pa.int32(), "ordinal": pa.int64()})
"""How a query names a row."""

_CHANGING_COLUMNS = ("id", "reason", "detail")


@dataclass(slots=True)
class Share:
    """The rows that one listing has in a block."""

    listing: int
    source: str
    rows: int
    paths: int
    """How many are usable and name a file of their own."""

    has_variants: bool = False
    """Some path is not in its plain spelling."""

    dropped: int = 0
    """How many of its rows an earlier listing has too."""

    rule: PathRule | None = None
    types: dict[str, pa.DataType] = field(default_factory=dict)
    """The listing's own type for each carried column that its batches typed in several ways."""


@dataclass(slots=True)
class SourceBlock:
    name: str
    shares: list[Share]
    nbytes: int
    names_s3: bool
    filled: set[str]
    """See ``filled_columns``."""

    number: int = 0
    start: int = 0
    """Its first row's ordinal."""

    dropped: str | None = None
    """The table of the rows that an earlier listing has too."""

    exact: str | None = None
    """The table of the rows whose path must match letter for letter."""

    changes: list[str] = field(default_factory=list)
    """Tables of new ids and rejections. Their cells replace the earlier ones, where they are not null."""

    @property
    def rows(self) -> int:
        """As read."""
        return sum(share.rows for share in self.shares)

    @property
    def kept_rows(self) -> int:
        return sum(share.rows - share.dropped for share in self.shares)

    @property
    def locator(self) -> Locator:
        return Locator({share.source: share.rule for share in self.shares if share.rule})

    @property
    def tables(self) -> list[str]:
        """All that it has in the scratch space."""
        return [name for name in (self.name, self.dropped, self.exact, *self.changes) if name]

    def load(self, scratch: Scratch, columns: Sequence[str]) -> pa.Table:
        """Columns that every block has, with each row's ordinal and listing."""
        return self._settled(scratch, scratch.get(self.name, columns))

    def load_as(self, scratch: Scratch, schema: pa.Schema) -> pa.Table:
        """All the columns, in the types of the whole corpus."""
        rows = scratch.get(self.name)
        if not any(share.types for share in self.shares):
            return self._settled(scratch, _conformed(rows, schema, {}))
        parts, start = [], 0
        for share in self.shares:
            parts.append(_conformed(rows.slice(start, share.rows), schema, share.types))
            start += share.rows
        return self._settled(scratch, pa.concat_tables(parts))

    def with_exact(self, scratch: Scratch, rows: pa.Table) -> pa.Table:
        """Append the column ``EXACT`` to its loaded rows."""
        is_exact = are_in(scratch.get(self.exact), rows) if self.exact else np.zeros(len(rows), bool)
        return rows.append_column(EXACT, pa.array(is_exact))

    def keyed(self, rows: pa.Table, **columns: Cells | np.ndarray) -> pa.Table:
        """``ROW_KEY`` for its loaded rows, and these columns."""
        return pa.table({"block": np.full(len(rows), self.number, np.int32), "ordinal": rows[ORDINAL], **columns})

    def aligned(self, saved: pa.Table, rows: pa.Table) -> pa.Table:
        """A table from ``save_by_block``, row for row with its loaded rows. Those that it lacks get nulls."""
        as_read = spread_over(saved, pc.subtract(saved["ordinal"], self.start), self.rows)
        return as_read.take(pc.subtract(rows[ORDINAL], self.start))

    def _settled(self, scratch: Scratch, rows: pa.Table) -> pa.Table:
        listings = np.array([share.listing for share in self.shares], np.int32)
        rows = rows.append_column(ORDINAL, pa.array(np.arange(self.start, self.start + len(rows))))
        rows = rows.append_column(LISTING, pa.array(listings.repeat([share.rows for share in self.shares])))
        if names := [name for name in _CHANGING_COLUMNS if name in rows.column_names]:
            for table in self.changes:
                changes = self.aligned(scratch.get(table), rows)
                rows = with_columns(rows, **{name: pc.coalesce(changes[name], rows[name]) for name in names})
        if self.dropped:
            rows = rows.filter(~are_in(scratch.get(self.dropped), rows))
        return rows


def save_by_block(database: Database, scratch: Scratch, query: str, /, **parameters: Any) -> dict[int, str]:
    """Put each block's rows of a result, which has ``ROW_KEY``, in the scratch space. The names, by block number."""
    groups = database.groups("block", f"FROM ({query}) ORDER BY block, ordinal", **parameters)
    return {number: scratch.put(rows.drop_columns("block")) for number, rows in groups}


def are_in(saved: pa.Table, rows: pa.Table) -> np.ndarray:
    """Which of a block's loaded rows a table from ``save_by_block`` names."""
    return np.isin(rows[ORDINAL], saved["ordinal"])


def filled_columns(rows: pa.Table, options: SourceOptions) -> set[str]:
    """The columns of ``ROW_SCHEMA`` that hold a value. A recording's text that is too long to keep does not count."""
    if options.recordings:
        rows = with_columns(rows, text=pc.if_else(is_overlong(rows["text"]), None, rows["text"]))
    return {name for name in ROW_SCHEMA.names if rows[name].null_count < len(rows)}


def names_a_file(rows: pa.Table) -> pa.BooleanArray:
    """The usable rows that a path rule applies to."""
    return pc.and_(rows["reason"].is_null(), rows["audio_member"].is_null()).combine_chunks()


def likeliest_files(block: SourceBlock, rows: pa.Table) -> list[str]:
    """Where each row's audio is expected."""
    columns = (rows[name].to_pylist() for name in ("source", "audio", "audio_member"))
    return list(map(block.locator.likeliest, *columns))


def plain_spelling(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Equal for paths that differ only in letter case or Unicode form."""
    if pc.all(pc.string_is_ascii(paths)).as_py():
        return pc.ascii_lower(paths)
    return pc.utf8_lower(pc.utf8_normalize(paths, "NFD"))


def _conformed(rows: pa.Table, schema: pa.Schema, first: dict[str, pa.DataType]) -> pa.Table:
    def column(name: str, type: pa.DataType) -> pa.Array | pa.ChunkedArray:
        if name not in rows.schema.names:
            return pa.nulls(len(rows), type)
        return converted(converted(rows[name], first[name]) if name in first else rows[name], type)

    return pa.table([column(each.name, each.type) for each in schema], schema=schema)
