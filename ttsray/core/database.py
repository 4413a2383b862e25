"""DuckDB, for whatever compares rows: joins, groups, medians and sorts, in bounded memory.

A large table is a Parquet file in a folder of this machine. Give each join or group-by a statement of its own: nested
into one query, they share the memory limit and can run out of it. A user's text reaches a query only as a bound
parameter, written ``$name``. A query whose order matters says ``ORDER BY``.
"""

import atexit
import functools
import itertools
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

if TYPE_CHECKING:
    import duckdb

MEMORY_MB = 1200
"""What DuckDB may use before it spills to the disk."""

GROUP_ROWS = 32_768
"""The rows that are written or returned at once. A smaller table stays in memory."""

_GROUP_BYTES = 64 << 20
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # an extension would be downloaded
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # or a mistyped table name could mean a Python variable
    "preserve_insertion_order": False,
    "threads": 1,  # a task has one core, and sums of floats then do not depend on timing
}


def quoted(name: str) -> str:
    """A column's name, for a query. DuckDB ignores its letter case, so load users' columns under names of our own."""
    return '"' + name.replace('"', '""') + '"'


class Database:
    """Its tables last until the end of its ``with`` block. They are in memory until a large one is loaded."""

    def __init__(self) -> None:
        self._connection = _engine(os.getpid()).cursor()
        self._connection.execute("SET enable_progress_bar = false")
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count()
        self._kinds: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()
        if self._folder:
            self._folder.cleanup()

    def load(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
        """Make a table of these columns of some Arrow tables, taken one at a time. Returns its number of rows."""
        pieces = _joined(schema, tables)
        first = next(pieces)
        second = next(pieces, None)
        if second is None:
            self._connection.register("_loaded", first)
            self._keep_in_memory(name, "FROM _loaded", {})
            self._connection.unregister("_loaded")
            return len(first)
        path, rows = self._new_path(), 0
        with pq.ParquetWriter(path, schema, compression="lz4", use_dictionary=False, write_statistics=False) as writer:
            for piece in itertools.chain([first, second], pieces):
                writer.write_table(piece, 2 * GROUP_ROWS)
                rows += len(piece)
        self._keep_in_file(name, path)
        return rows

    def add(self, name: str, table: pa.Table) -> None:
        self.load(name, table.schema, [table])

    def create(self, name: str, query: str, /, **parameters: Any) -> int:
        """Make a table of a query's result, or replace one. Returns its number of rows."""
        if not self._folder:
            return self._keep_in_memory(name, query, parameters)
        path = self._new_path()
        options = "FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE 32768"
        rows = int(self.value(f"COPY ({query}) TO {_literal(path)} ({options})", **parameters))
        self._keep_in_file(name, path)
        return rows

    def table(self, query: str, /, **parameters: Any) -> pa.Table:
        """A result that is known to be small."""
        return self._connection.sql(query, params=parameters).to_arrow_table()

    def rows(self, query: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._connection.execute(query, parameters).fetchall()

    def value(self, query: str, /, **parameters: Any) -> Any:
        """The first cell of the result, or None if it has no row."""
        rows = self.rows(query, **parameters)  # a result that is not read to its end blocks the connection
        return rows[0][0] if rows else None

    def tables(self, query: str, /, **parameters: Any) -> Iterator[pa.Table]:
        """A result of any size, some rows at a time. Run no other query before its end."""
        for batch in self._connection.sql(query, params=parameters).to_arrow_reader(GROUP_ROWS):
            yield pa.Table.from_batches([batch])

    def groups(self, by: str, query: str, /, **parameters: Any) -> Iterator[tuple[int, pa.Table]]:
        """The rows for each value of a column of whole numbers, by which the query must order them first."""
        waiting: list[pa.Table] = []
        current = 0
        for table in self.tables(query, **parameters):
            keys = table[by].to_numpy()
            starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
            for start, end in zip(starts, [*starts[1:], len(keys)], strict=True):
                if waiting and keys[start] != current:
                    yield current, pa.concat_tables(waiting)
                    waiting = []
                current = int(keys[start])
                waiting.append(table.slice(start, end - start))
        if waiting:
            yield current, pa.concat_tables(waiting)

    def regroup(self, tables: Iterable[pa.Table], by: str, order: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """The rows of tables with any columns, for each value of ``by``, sorted by the columns of ``order``."""
        tables = iter(tables)
        first = next(tables, None)
        if first is None:
            return
        names = first.column_names
        aliases = [f"column_{number}" for number in range(len(names))]
        schema = first.rename_columns(aliases).schema
        self.load(
            "_rows", schema, (table.select(names).rename_columns(aliases) for table in itertools.chain([first], tables))
        )
        keys = [aliases[names.index(name)] for name in (by, *order)]
        for value, rows in self.groups(keys[0], f"FROM _rows ORDER BY {', '.join(keys)}"):
            yield value, rows.cast(schema).rename_columns(names)

    def _keep_in_memory(self, name: str, query: str, parameters: dict[str, Any]) -> int:
        self._claim(name, "TABLE")
        return int(self.value(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}", **parameters))

    def _keep_in_file(self, name: str, path: str) -> None:
        self._claim(name, "VIEW")
        self._connection.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS FROM read_parquet({_literal(path)})")

    def _claim(self, name: str, kind: str) -> None:
        """DuckDB replaces a table only with a table, and a view only with a view."""
        if self._kinds.get(name, kind) != kind:
            self._connection.execute(f"DROP {self._kinds[name]} {name}")
        self._kinds[name] = kind

    def _new_path(self) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="ttsray-sql-")
        return f"{self._folder.name}/{next(self._numbers)}.parquet"


@functools.cache
def _engine(process: int) -> "duckdb.DuckDBPyConnection":
    """One for each process: it takes longer to start than a small run's queries do."""
    import duckdb

    spill = f"{tempfile.gettempdir()}/ttsray-spill-{uuid.uuid4().hex[:12]}"  # DuckDB makes and removes it
    engine = duckdb.connect(config=_SETTINGS | {"memory_limit": f"{MEMORY_MB}MB", "temp_directory": spill})
    atexit.register(engine.close)
    return engine


def _joined(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """At least one table. All but the last are large."""
    waiting, rows, size = [schema.empty_table()], 0, 0
    for table in tables:
        waiting.append(table.select(schema.names).cast(schema))
        rows, size = rows + len(table), size + waiting[-1].nbytes
        if rows >= GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, rows, size = [schema.empty_table()], 0, 0
    yield pa.concat_tables(waiting)


def _literal(text: str) -> str:
    """For the paths of our own files, which a view cannot take as parameters."""
    return "'" + text.replace("'", "''") + "'"
