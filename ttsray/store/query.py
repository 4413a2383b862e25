"""List, filter, sort and group a dataset's rows with their flags."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.store.audit import audit
from ttsray.store.audit.findings import FLAGS, parse_flags
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.flags import has_current_flags, published_flags
from ttsray.store.where import Condition, find_column, parse_condition

_FLAGS = "flags"
_USUAL = ("id", "speaker", "duration_s", "text")
_USUAL_REJECTED = ("id", "reason", "duration_s", "detail")
_TOTALS = ("clips", "duration_s")


@dataclass(frozen=True)
class Query:
    """The options of ``ttsray show``."""

    where: Sequence[str] = ()
    sort: str | None = None
    by: str | None = None
    columns: Sequence[str] = ()
    limit: int | None = None
    rejected: bool = False


class Answer(NamedTuple):
    total: int
    """The rows or groups that there are, whatever the limit."""
    tables: Iterator[pa.Table]
    """Read them before the database is closed, or asked again."""


class _FlagFilter(NamedTuple):
    names: list[str]
    """Empty for the rows with no flag."""
    is_negated: bool


def answer(dataset: StoredDataset, query: Query, database: Database) -> Answer:
    if query.by and query.columns:
        raise UsageError("--by gives each group's clips and duration_s. Leave out --columns.")
    rows = _Rows(_rejected_rows(dataset) if query.rejected else dataset, query, database)
    return _groups(rows, query, database) if query.by else _listed(rows, query, database)


def _rejected_rows(dataset: StoredDataset) -> StoredDataset:
    """As a dataset of one shard, so that filters work on them too."""
    dataset.check(dataset.info.rejected)
    shard = Shard(**dataset.info.rejected.model_dump(), rows=dataset.info.counts.rows_rejected, audio_s=0)
    return replace(dataset, info=dataset.info.model_copy(update={"shards": [shard], "carried_columns": []}))


class _Rows:
    """Loads the rows that meet the filters. In the database, users' columns have names of our own."""

    def __init__(self, dataset: StoredDataset, query: Query, database: Database) -> None:
        self._dataset, self._database = dataset, database
        self._schema = dataset.schema()
        self.names = [name for name in self._schema.names if not name.startswith("_")]
        self.flags: str | None = None
        """The name under which the audit's flags are shown. A source may have a column ``flags`` of its own."""
        if not query.rejected:
            self.flags = f"audit_{_FLAGS}" if _FLAGS in self.names else _FLAGS
            self.names.append(self.flags)
        self.has_flags = False
        self._conditions: list[Condition] = []
        self._flag_filters: list[_FlagFilter] = []
        for text in query.where:
            name, equals, value = text.partition("=")
            if equals and name.removesuffix("!").strip().lower() == self.flags:
                self._flag_filters.append(_FlagFilter(list(parse_flags(value.lstrip("="))), name.endswith("!")))
            else:
                self._conditions.append(parse_condition(text, dataset))

    @property
    def filtered(self) -> list[str]:
        return [condition.column for condition in self._conditions]

    def column(self, typed: str, option: str, *, as_key: bool = False) -> str:
        name = find_column(typed.strip(), self.names)
        if name is None:
            raise UsageError(f"{option} {typed!r} names no column. Choose from: {', '.join(self.names)}.")
        if as_key and name != self.flags and pa.types.is_nested(self._schema.field(name).type):
            raise UsageError(f"{option} needs a column of single values, and {name} holds lists.")
        return name

    def alias(self, name: str) -> str:
        if name == self.flags:
            return "flags"
        return "id" if name == "id" else f"column_{self.names.index(name)}"

    def order(self, name: str, is_descending: bool) -> str:
        is_float = name != self.flags and pa.types.is_floating(self._schema.field(name).type)
        return _order(f"nullif({self.alias(name)}, 'NaN')" if is_float else self.alias(name), is_descending)

    def load(self, names: Sequence[str]) -> int:
        """Make the table ``chosen``, with ``flags`` if they are named or filtered by. Returns its number of rows."""
        needs_flags = bool(self.flags in names or self._flag_filters)
        wanted = ["id", *names] if needs_flags else names
        stored = [name for name in dict.fromkeys(wanted) if name != self.flags]
        schema = pa.schema([self._schema.field(name).with_name(self.alias(name)) for name in stored])
        tables = (table.select(stored).rename_columns(schema.names) for table in self._tables(stored))
        count = self._database.load("chosen", schema, tables)
        for condition in self._conditions:
            if mistyped := condition.mistyped(self._dataset):
                warnings.warn(mistyped, stacklevel=1)
        return self.join_flags() if needs_flags else count

    def join_flags(self) -> int:
        """Give ``chosen`` each row's ``flags``, the gravest first, and filter by them. Returns the rows that stay."""
        self._load_flags()
        self._database.create(
            "flagged", "SELECT id, list(flag) AS own FROM found SEMI JOIN chosen USING (id) GROUP BY id"
        )
        conditions, parameters = ["true"], {"all": list(FLAGS)}
        for number, (names, is_negated) in enumerate(self._flag_filters):
            holds = f"list_has_any(flags, $names_{number})" if names else "len(flags) = 0"
            conditions.append(f"NOT ({holds})" if is_negated else holds)
            parameters |= {f"names_{number}": names} if names else {}
        flags = "if(own IS NULL, [], list_filter($all, lambda name: list_contains(own, name)))"
        joined = f"SELECT chosen.*, {flags} AS flags FROM chosen LEFT JOIN flagged USING (id)"
        self.has_flags = True
        return self._database.create("chosen", f"FROM ({joined}) WHERE {' AND '.join(conditions)}", **parameters)

    def _load_flags(self) -> None:
        if has_current_flags(self._dataset):
            schema = pa.schema({"id": "string", "flag": "string"})
            self._database.load("found", schema, published_flags(self._dataset, schema.names))
        else:
            audit(self._dataset, self._database)
            self._database.create("found", "SELECT id, $all[flag + 1] AS flag FROM findings", all=list(FLAGS))

    def _tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        wanted = list(dict.fromkeys([*names, *self.filtered]))
        for shard in self._dataset.info.shards:
            for table in self._dataset.read_in_parts(shard, wanted):
                for condition in self._conditions:
                    table = table.filter(condition.holds(table[condition.column]))
                yield table


def _listed(rows: _Rows, query: Query, database: Database) -> Answer:
    key = rows.column(query.sort.removeprefix("-"), "--sort", as_key=True) if query.sort else "id"
    shown = list(dict.fromkeys(rows.column(name, "--columns") for name in query.columns))
    if not shown:
        *first, last = _USUAL_REJECTED if query.rejected else _USUAL
        before = [name for name in dict.fromkeys([*first, *rows.filtered, key, rows.flags]) if name != last]
        shown = [name for name in (*before, last) if name and name in rows.names]  # the long one comes last
    total = rows.load(["id", key, *(name for name in shown if name != rows.flags)])
    order = f"{rows.order(key, (query.sort or '').startswith('-'))}, id"
    if query.limit is not None:
        database.create("chosen", f"FROM chosen ORDER BY {order} LIMIT $limit", limit=query.limit)
    if rows.flags in shown and not rows.has_flags:  # after the limit, which leaves few to look up
        rows.join_flags()
    tables = database.tables(f"SELECT {', '.join(map(rows.alias, shown))} FROM chosen ORDER BY {order}")
    return Answer(total, (table.rename_columns(shown) for table in tables))


def _groups(rows: _Rows, query: Query, database: Database) -> Answer:
    by = rows.column(query.by or "", "--by", as_key=True)
    if by in _TOTALS:
        raise UsageError(f"--by cannot be {by}, which names a group's own total. Use --sort or --where.")
    shown = [by, *_TOTALS]
    sort = query.sort or "-duration_s"
    key = find_column(sort.removeprefix("-").strip(), shown)
    if key is None:
        raise UsageError(f"With --by, --sort takes one of: {', '.join(shown)}.")
    is_timed = "duration_s" in rows.names  # earlier releases did not note it for rejected rows
    rows.load([by, "duration_s"] if is_timed else [by])
    # A row counts for each of its flags, and one with none for null.
    value = "unnest(if(len(flags) = 0, [NULL], flags))" if by == rows.flags else rows.alias(by)
    each = f"SELECT {value} AS value, {rows.alias('duration_s') if is_timed else 'NULL'}::DOUBLE AS seconds FROM chosen"
    totals = f"SELECT value, count(*) AS clips, round(sum(seconds), 3) AS duration_s FROM ({each}) GROUP BY value"
    total = database.create("groups", totals)
    order = f"{_order('value' if key == by else key, sort.startswith('-'))}, value"
    tables = database.tables(f"FROM groups ORDER BY {order} LIMIT $limit", limit=query.limit)
    return Answer(total, (table.rename_columns(shown) for table in tables))


def _order(expression: str, is_descending: bool) -> str:
    return f"{expression} {'DESC' if is_descending else 'ASC'} NULLS LAST"
