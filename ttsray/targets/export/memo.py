"""Values by name, in a file that grows as the work goes on, so that a kill loses only the work in hand."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.targets.export.spool import load_rows
from ttsray.targets.export.staging import stage

_Pairs = Iterable[tuple[str, Any]]


class Memo:
    """Each line is ``[name, value]``. A value is a list with the columns of ``schema``, or the only column itself."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._path, self._schema = path, schema
        self.lines = 0
        """Including those that are damaged or superseded. Known from the first ``load`` on."""

    def load(self, database: Database, table: str) -> None:
        """Make a table of ``name`` and the value's columns, from each name's last line."""
        schema = pa.schema([("line", pa.int64()), ("name", pa.string()), *self._schema])
        load_rows(database, "memo_lines", schema, self._rows())
        database.create("last_lines", "SELECT max(line) AS line FROM memo_lines GROUP BY name")
        database.create(table, "SELECT * EXCLUDE (line) FROM memo_lines SEMI JOIN last_lines USING (line)")

    def add(self, pairs: _Pairs) -> None:
        if lines := list(_lines(pairs)):
            with self._path.open("ab") as file:
                file.write(b"".join(lines))
            self.lines += len(lines)

    def replace(self, pairs: _Pairs) -> None:
        staged = stage(str(self._path), lambda file: file.writelines(_lines(pairs)))
        os.replace(staged.temporary, self._path)

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        types = [str, *(str if field.type == pa.string() else int for field in self._schema)]
        self.lines = 0
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in filter(bytes.strip, file):
                self.lines += 1
                try:
                    name, value = json.loads(line)
                except (ValueError, TypeError):  # cut short by a kill
                    continue
                row = [name, *value] if isinstance(value, list) else [name, value]
                if list(map(type, row)) == types:
                    yield self.lines, *row


def _lines(pairs: _Pairs) -> Iterator[bytes]:
    """The break comes first, so that a line that a kill cut short spoils no other."""
    return (f"\n{json.dumps(pair)}".encode() for pair in pairs)
