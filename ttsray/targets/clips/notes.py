"""The rows that an export left out or warns of, by reason."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.wording import counted, printable
from ttsray.targets.export.spool import Spool, load_rows

NOTES_NAME = "ttsray_notes.txt"
LEFT_OUT, WARNING = "Left out", "Warning for"

_SCHEMA = pa.schema({"verdict": pa.string(), "reason": pa.string(), "id": pa.string()})
_SHOWN = 3


class ClipNotes:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.add("notes", _SCHEMA.empty_table())

    def add(self, verdict: str, reasons_by_id: Iterable[tuple[str, str]]) -> None:
        rows = ((verdict, reason, printable(id)) for id, reason in reasons_by_id)
        if load_rows(self._database, "new_notes", _SCHEMA, rows):
            self._database.create("notes", "FROM notes UNION ALL FROM new_notes")

    def summary(self) -> list[str]:
        lines = []
        for title, count, first_ids in self._groups().values():
            shown = ", ".join(id[:60] for id in first_ids)
            lines.append(f"{title}: {shown}{', ...' if count > _SHOWN else ''}")
        return lines

    def text(self) -> Iterator[str]:
        groups = self._groups()
        for verdict, reason, id in Spool(self._database, "FROM notes ORDER BY verdict, reason, id"):
            if group := groups.pop((verdict, reason), None):
                yield f"{group[0]}:\n"
            yield f"  {id}\n"

    def _groups(self) -> dict[tuple[str, str], tuple[str, int, list[str]]]:
        """The title, the count and the first ids for each verdict and reason."""
        groups = {}
        query = f"SELECT verdict, reason, count(*), min(id, {_SHOWN}) FROM notes GROUP BY ALL ORDER BY verdict, reason"
        for verdict, reason, count, first_ids in self._database.rows(query):
            groups[verdict, reason] = f"{verdict} {counted(count, 'clip')} ({printable(reason)})", count, first_ids
        return groups
