"""One state of a dataset, as the page lists it. It stays usable after a run has replaced the shards."""

import bisect
import contextlib
import functools
import mmap
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS, DROPPED, LABELS, original_of
from ttsray.core.tables import positions_in, take_or_null, with_columns
from ttsray.store import attic
from ttsray.store.corrections.bindings import Binding, read_bindings
from ttsray.store.dataset import StoredDataset
from ttsray.store.files import read_table
from ttsray.store.flags import FLAGS_NAME, has_current_flags

NO_LABEL = "(no label)"

_COLUMNS = ("id", "recording", *LABELS, "asr_text", "asr_language", "duration_s", *AUDIO_REF_COLUMNS)
_STORED = (*_COLUMNS, *map(original_of, LABELS))
_FLAG_COLUMNS = ["id", "flag", "detail"]
_FEW_IDS = 500


class Catalog:
    """Rows are numbered in stored order. After the ``kept`` ones come those that a run has dropped."""

    def __init__(self, dataset: StoredDataset) -> None:
        if not dataset.info.shards:
            raise UsageError(f"{dataset.location} has no rows. Its rejected.parquet says why.")
        self.dataset = dataset
        kept, rejected = _mapped(dataset), dataset.rejected()
        self.kept, self.table = len(kept), pa.concat_tables([kept, *_dropped(dataset, rejected, kept.schema)])
        self.bindings = read_bindings(dataset.location, dataset.info)
        self.table = _uncorrected(self.table, self.bindings, dataset)
        self._by_id = pc.sort_indices(self.table["id"].combine_chunks()).to_numpy().astype(np.int32)
        labels = self.strings("speaker").fill_null(NO_LABEL).combine_chunks().dictionary_encode()
        self.labels: list[str] = labels.dictionary.to_pylist()
        self.speakers: np.ndarray = labels.indices.to_numpy()
        self.has_current_flags = has_current_flags(dataset)
        self._rejected_sources = rejected["recording" if "recording" in rejected.column_names else "id"]
        self._read_flags()

    def __len__(self) -> int:
        return len(self.table)

    def strings(self, name: str) -> pa.ChunkedArray:
        column = self.table[name] if name in self.table.column_names else pa.chunked_array([pa.nulls(len(self))])
        return column.cast(pa.string())

    def row(self, number: int) -> dict[str, Any]:
        return dict.fromkeys(_COLUMNS) | self.table.slice(number, 1).to_pylist()[0]

    def id_of(self, number: int) -> str:
        return str(self.table["id"][number].as_py())

    def recording_of(self, number: int) -> str | None:
        return self.table["recording"][number].as_py() if "recording" in self.table.column_names else None

    def find(self, ids: Sequence[str]) -> np.ndarray:
        """Each id's row, or -1."""
        if len(ids) > _FEW_IDS:
            return positions_in(pa.array(ids, pa.string()), self.table["id"])
        places = (bisect.bisect_left(self._by_id, id_, hi=len(self) - 1, key=self.id_of) for id_ in ids)
        rows = (int(self._by_id[place]) for place in places)
        return np.array([row if self.id_of(row) == id_ else -1 for row, id_ in zip(rows, ids, strict=True)], int)

    def named(self, ids: Collection[str]) -> dict[str, list[int]]:
        """For each id, the row that has it, or those that were cut from the recording that has."""
        ids = list(ids)
        rows = defaultdict(
            list, {id_: [row] for id_, row in zip(ids, self.find(ids).tolist(), strict=True) if row >= 0}
        )
        others = [id_ for id_ in ids if id_ not in rows]
        if others and "recording" in self.table.column_names:
            found = positions_in(self.strings("recording"), pa.array(others, pa.string()))
            for row in np.flatnonzero(found >= 0).tolist():
                rows[others[found[row]]].append(row)
        return rows

    def with_zeros(self, id_: str) -> str:
        """The one id of the sources that a spreadsheet would turn into this number, or else the id itself."""
        whole = self._numbered_ids.get(id_.lstrip("0")) if id_.isdigit() else None
        return whole if whole and whole.endswith(id_) else id_

    def flags_of(self, number: int) -> list[dict[str, str]]:
        places = self._flags_by_row[slice(*np.searchsorted(self._flagged_rows, [number, number + 1]))]
        return [self._flags.slice(place, 1).to_pylist()[0] for place in places]

    @functools.cached_property
    def _numbered_ids(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for ids in (pc.coalesce(self.strings("recording"), self.table["id"]), self._rejected_sources):
            for id_ in ids.filter(pc.ascii_is_decimal(ids)).to_pylist():
                number = id_.lstrip("0")
                found[number] = id_ if found.get(number, id_) == id_ else None
        return found

    def _read_flags(self) -> None:
        """Sets ``flagged``, each flag's rows, and ``order``, all rows. The file has the worst first.

        While a run audits, the flags of the state before serve.
        """
        try:
            flags = read_table(f"{self.dataset.location}/{FLAGS_NAME}", _FLAG_COLUMNS)
        except (OSError, pa.ArrowInvalid):
            flags = pa.table(dict.fromkeys(_FLAG_COLUMNS, pa.array([], pa.string())))
        rows = positions_in(flags["id"], self.table["id"])
        self.flagged = {
            name: _once_each(rows[pc.equal(flags["flag"], name).to_numpy()])
            for name in pc.unique(flags["flag"]).to_pylist()
        }
        worst = _once_each(rows)
        self.order, self.flagged_count = np.concatenate([worst, self._by_id[~np.isin(self._by_id, worst)]]), len(worst)
        self._flags, self._flags_by_row = flags.select(["flag", "detail"]), np.argsort(rows, kind="stable")
        self._flagged_rows = rows[self._flags_by_row].astype(np.int64)


def _once_each(rows: np.ndarray) -> np.ndarray:
    rows = rows[rows >= 0]
    return np.asarray(rows[np.sort(np.unique(rows, return_index=True)[1])])


def _uncorrected(table: pa.Table, bindings: Sequence[Binding], dataset: StoredDataset) -> pa.Table:
    """With the labels that the sources gave in place of their corrections, which the files may no longer hold."""
    for label in (label for label in LABELS if label in table.column_names and not dataset.info.section_of(label)):
        originals: dict[str, str | None] = {}
        for binding in (binding for binding in bindings if binding.edit.field == label):
            originals.update(zip(binding.clips, binding.originals, strict=True))
        if originals:
            found = positions_in(table["id"], pa.array(originals, pa.string()))
            given = take_or_null(pa.array(originals.values(), pa.string()), found)
            table = with_columns(table, **{label: pc.if_else(pa.array(found >= 0), given, table[label])})
    return table


def _mapped(dataset: StoredDataset) -> pa.Table:
    """By way of a temporary file, so that only the pages in use take memory."""
    stored = dataset.schema()
    schema = pa.schema([field for field in stored if field.name in _COLUMNS])
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for table in dataset.tables([name for name in stored.names if name in _STORED]):
                writer.write_table(_listed(table, schema))
        file.flush()
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


def _listed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With the labels that steps made in place of their corrections, which the file may no longer hold."""
    for label in (label for label in LABELS if original_of(label) in table.column_names):
        made = pc.coalesce(table[original_of(label)], table[label])
        table = with_columns(table, **{label: pc.if_else(pc.equal(made, ""), None, made)})
    columns = [table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names]
    return pa.table(columns, schema.names).cast(schema)


def _dropped(dataset: StoredDataset, rejected: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
    """As the attic last saw them, so that they can be heard again. Of the others, what the rejection says."""
    left = rejected.filter(pc.equal(rejected["reason"], DROPPED))
    for file, _ in sorted(attic.contents(dataset.location), key=lambda kept: -kept.since_s) if left else ():
        with contextlib.suppress(OSError, pa.ArrowException):  # a run may be clearing the attic
            held = _listed(read_table(dataset.locate(file), list(_STORED)), schema)
            places = positions_in(left["id"], held["id"])
            yield held.take(places[places >= 0])
            if not (left := left.filter(places < 0)):
                break
    yield _listed(left, schema)
