"""The published rows, kept or rejected, that a correction's id names."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import LABELS, RECORDING_S, VOICE
from ttsray.core.tables import Cells, with_columns
from ttsray.core.tasks import Tasks
from ttsray.store.dataset import DatasetInfo, StoredFile, damage_in
from ttsray.store.files import read_table

RowDict = dict[str, Any]

_STRINGS = ("id", "recording", "audio", "audio_member", "audio_stamp", "audio_hash", "source", "reason", *LABELS)
_SCHEMA = pa.schema(
    dict.fromkeys([*_STRINGS, VOICE], pa.string())
    | dict.fromkeys(["start_s", "end_s", "duration_s", RECORDING_S], pa.float64())
    | {"channel": pa.int32()}
)


def read_published(out: str, file: StoredFile, names: Sequence[str]) -> pa.Table:
    """Some columns of a shard or of the rejected rows. ``recording`` is the id where rows are not cut.

    A column that the file lacks is null, and a damaged file has no rows.
    """
    schema = pa.schema(map(_SCHEMA.field, dict.fromkeys(["id", "recording", *names])))
    try:
        table = read_table(f"{out}/{file.name}", schema.names)
    except (pa.ArrowInvalid, OSError):
        if damage_in(out, file):
            return schema.empty_table()
        raise
    # A source's own columns are carried into the shards, and one may have such a name.
    has_own = {name for name in table.column_names if table[name].type == schema.field(name).type}
    columns = [table[field.name] if field.name in has_own else pa.nulls(len(table), field.type) for field in schema]
    table = pa.table(columns, schema=schema)
    return with_columns(table, recording=pc.coalesce(table["recording"], table["id"]))


class NamedRows:
    """Rows by the ids that a file may give them. A spreadsheet takes 0042 for a number, and saves it as 42."""

    def __init__(self, rows: Iterable[RowDict]) -> None:
        self.by_recording: dict[str, list[RowDict]] = defaultdict(list)
        self._by_id: dict[str, RowDict] = {}
        for row in rows:
            self.by_recording[row["recording"]].append(row)
            self._by_id.setdefault(row["id"], row)
        self._padded: dict[str, list[str]] = defaultdict(list)
        for recording in self.by_recording:
            self._padded[_bare_id(recording)].append(recording)

    def find(self, typed: str) -> list[RowDict]:
        """The clip, or all clips of the recording. An id gets its zeros back if exactly one recording fits."""
        if typed in self.by_recording:
            return self.by_recording[typed]
        if typed in self._by_id:
            return [self._by_id[typed]]
        fits = self._padded.get(_bare_id(typed), [])
        return self.by_recording[fits[0]] if len(fits) == 1 and fits[0].endswith(typed) else []


def published_rows(out: str, info: DatasetInfo | None, typed: Collection[str], tasks: Tasks) -> NamedRows:
    """With all the rows of their recordings. The kept rows come first."""
    if not (info and typed):
        return NamedRows([])

    def rows_of(ids: Collection[str]) -> list[RowDict]:
        find = functools.partial(_named_rows, out, pa.array(ids, pa.string()))
        return [row for table in tasks.map(find, [*info.shards, info.rejected]) for row in table.to_pylist()]

    rows = rows_of(typed)
    cut = {row["recording"] for row in rows if row["recording"] != row["id"]}  # their other clips lie in other files
    return NamedRows(rows_of({*typed, *cut}) if cut else rows)


def are_named(rows: pa.Table, typed: Cells) -> Cells:
    """Which rows belong to a recording that one of these ids may name, or name a clip of."""
    is_named = pc.or_(pc.is_in(rows["id"], typed), pc.is_in(_bare(rows["recording"]), _bare(typed)))
    return pc.is_in(rows["recording"], pc.unique(rows["recording"].filter(is_named)))


def _named_rows(out: str, typed: Cells, file: StoredFile) -> pa.Table:
    rows = read_published(out, file, _SCHEMA.names)
    return rows.filter(are_named(rows, typed))


def _bare_id(id: str) -> str:
    return id.lstrip("0") if id.isascii() and id.isdigit() else id


def _bare(ids: Cells) -> Cells:
    return pc.if_else(pc.ascii_is_decimal(ids), pc.ascii_ltrim(ids, "0"), ids)
