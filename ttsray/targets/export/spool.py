"""Between rows in Python and tables in the database, a few rows at a time."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ttsray.core.batching import batched
from ttsray.core.database import Database

_ROWS_AT_ONCE = 2048


class Spool:
    """A query's result in a nameless temporary file. It can be read many times, and while other queries run."""

    def __init__(self, database: Database, query: str, /, **parameters: Any) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, int]] = []
        self._rows = 0
        for table in database.tables(query, **parameters):
            start = self._file.tell()
            with pa.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table)
            self._places.append((start, self._file.tell() - start))
            self._rows += len(table)
        self._file.flush()

    def __len__(self) -> int:
        return self._rows

    def tables(self) -> Iterator[pa.Table]:
        for start, size in self._places:
            yield pa.ipc.open_stream(os.pread(self._file.fileno(), size, start)).read_all()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for table in self.tables():
            yield from tuples(table)


def tuples(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(_ROWS_AT_ONCE):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def load_rows(database: Database, name: str, schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> int:
    """Make a table of some tuples. Returns their number."""
    tables = (pa.table(list(zip(*some, strict=True)), schema=schema) for some in batched(rows, _ROWS_AT_ONCE))
    return database.load(name, schema, tables)
