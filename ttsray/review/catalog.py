"""One state of a dataset, as the page lists it. It stays usable after a run has replaced the shards."""

import bisect
import functools
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import DROPPED
from ttsray.core.tables import equals, positions_in
from ttsray.review.tables import COLUMNS, kept_rows, left_out_rows, nameable, uncorrected
from ttsray.store.audit.findings import WRONG_FLAGS
from ttsray.store.corrections.bindings import read_bindings
from ttsray.store.dataset import StoredDataset
from ttsray.store.files import read_table
from ttsray.store.flags import FLAGS_NAME, has_current_flags
from ttsray.store.select import losing_speech

NO_LABEL = "(no label)"

_FLAG_COLUMNS = ["id", "flag", "detail"]
_FEW_IDS = 500


class Catalog:
    """Rows are numbered in stored order. After the ``kept`` ones come those that a run has dropped or rejected."""

    def __init__(self, dataset: StoredDataset) -> None:
        dataset.require_rows()
        self.dataset, self.bindings = dataset, read_bindings(dataset.location, dataset.info)
        kept, rejected = kept_rows(dataset), dataset.rejected()
        self.kept, self._left_out = len(kept), nameable(rejected, kept)
        self.table = pa.concat_tables([kept, left_out_rows(dataset, self._left_out, kept, self.bindings)])
        self.table = uncorrected(self.table, self.bindings, dataset)
        self._by_id = pc.sort_indices(self.table["id"].combine_chunks()).to_numpy().astype(np.int32)
        labels = self.strings("speaker").fill_null(NO_LABEL).combine_chunks().dictionary_encode()
        self.labels: list[str] = labels.dictionary.to_pylist()
        self.speakers: np.ndarray = labels.indices.to_numpy()
        self.has_current_flags = has_current_flags(dataset)
        self._rejected_sources = rejected["recording" if "recording" in rejected.column_names else "id"]
        self._read_reasons()
        self._read_flags()
        self._loses_speech = self._find_losing_speech()

    def __len__(self) -> int:
        return len(self.table)

    def strings(self, name: str) -> pa.ChunkedArray:
        column = self.table[name] if name in self.table.column_names else pa.chunked_array([pa.nulls(len(self))])
        return column.cast(pa.string())

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a row has none."""
        if name not in self.table.column_names:
            return np.full(len(self), np.nan)
        return np.asarray(self.table[name].to_numpy(), np.float64)

    def has_values(self, name: str) -> bool:
        return name in self.table.column_names and self.table[name].null_count < len(self)

    def row(self, number: int) -> dict[str, Any]:
        """``reason`` is why a rule rejects it, whether or not a correction has let it in or dropped it."""
        rejection = {"reason": self._overruled.get(number), "detail": "Rejected for this, until you let it in."}
        if self.is_rejected(number):
            rejection = self._left_out.select(list(rejection)).slice(number - self.kept, 1).to_pylist()[0]
        return dict.fromkeys(COLUMNS) | self.table.slice(number, 1).to_pylist()[0] | rejection

    def is_rejected(self, number: int) -> bool:
        """Whether a rule kept it out in the last run."""
        return number >= self.kept and self._left_out["reason"][number - self.kept].as_py() != DROPPED

    def audio_folder(self, number: int) -> str:
        """What a path that the row has as its source wrote it starts from."""
        source = self._left_out["source"][number - self.kept].as_py() if number >= self.kept else None
        return (self.dataset.info.command or {}).get("audio_root") or os.path.dirname(source or "")

    @functools.cached_property
    def recordings(self) -> np.ndarray | None:
        """A number for each row's recording, where recordings are cut into clips."""
        if not self.has_values("recording"):
            return None
        return np.asarray(self.strings("recording").fill_null("").combine_chunks().dictionary_encode().indices)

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
        rows: dict[str, list[int]] = defaultdict(list)
        others = []
        for id_, row in zip(ids, self.find(ids).tolist(), strict=True):
            if row >= 0:
                rows[id_] = [row]
            else:
                others.append(id_)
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

    def keeps_from_trainers(self, flag: str, rows: np.ndarray | int) -> np.ndarray:
        """For rows that have the flag. One whose tokens lack only punctuation still reaches them."""
        return np.asarray(self._loses_speech[rows] if flag == "unknown_chars" else flag in WRONG_FLAGS)

    def _find_losing_speech(self) -> np.ndarray:
        losing = np.zeros(len(self), bool)
        if "unknown_chars" in self.flagged and "lost_chars" in self.dataset.columns:
            losing[self.flagged["unknown_chars"]] = True
            losing[: self.kept] = losing_speech(self.dataset, losing[: self.kept])
        return losing

    @functools.cached_property
    def _numbered_ids(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for ids in (pc.coalesce(self.strings("recording"), self.table["id"]), self._rejected_sources):
            for id_ in ids.filter(pc.ascii_is_decimal(ids)).to_pylist():
                number = id_.lstrip("0")
                found[number] = id_ if found.get(number, id_) == id_ else None
        return found

    def _read_reasons(self) -> None:
        """Sets ``rejected``, each reason's rows, and ``has_reason``. Rows that a run has let in are among them."""
        overruled = {}
        for binding in self.bindings:
            reason = binding.target.reason if binding.target else None
            if reason and binding.edit.field == "drop" and len(binding.clips) == 1:
                overruled[binding.clips[0]] = reason
        found = zip(self.find(list(overruled)).tolist(), overruled.values(), strict=True)
        self._overruled = {row: reason for row, reason in found if row >= 0 and not self.is_rejected(row)}
        rows, reasons = defaultdict(list), self._left_out["reason"]
        for reason in set(pc.unique(reasons).to_pylist()) - {DROPPED}:
            rows[reason] = (self.kept + np.flatnonzero(equals(reasons, reason))).tolist()
        for row, reason in self._overruled.items():
            rows[reason].append(row)
        self.rejected = {reason: np.array(rows[reason]) for reason in sorted(rows, key=lambda name: -len(rows[name]))}
        self.has_reason = np.zeros(len(self), bool)
        for own in self.rejected.values():
            self.has_reason[own] = True

    def _read_flags(self) -> None:
        """Sets ``flagged``, each flag's rows, and ``order``, all rows. The file has the worst first.

        While a run audits, the flags of the state before serve.
        """
        try:
            flags = read_table(f"{self.dataset.location}/{FLAGS_NAME}", _FLAG_COLUMNS)
        except (OSError, pa.ArrowInvalid):
            flags = pa.table(dict.fromkeys(_FLAG_COLUMNS, pa.array([], pa.string())))
        rows = positions_in(flags["id"], self.table["id"])
        self.flagged: dict[str, np.ndarray] = {}
        for name in pc.unique(flags["flag"]).to_pylist():
            self.flagged[name] = _once_each(rows[equals(flags["flag"], name)])
        worst = _once_each(rows)
        self.order = np.concatenate([worst, self._by_id[~np.isin(self._by_id, worst)]])
        self._flags, self._flags_by_row = flags.select(["flag", "detail"]), np.argsort(rows, kind="stable")
        self._flagged_rows = rows[self._flags_by_row].astype(np.int64)


def _once_each(rows: np.ndarray) -> np.ndarray:
    rows = rows[rows >= 0]
    return np.asarray(rows[np.sort(np.unique(rows, return_index=True)[1])])
