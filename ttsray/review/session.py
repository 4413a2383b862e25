"""What the page can ask for and do. One thread at a time. The files on disk are the truth, and are read again."""

import contextlib
import functools
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttsray.audio.decode import AudioRef
from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.review.catalog import NO_LABEL, Catalog
from ttsray.review.corrected import Corrected
from ttsray.store.corrections import CORRECTIONS_NAME, CorrectionsFile
from ttsray.store.corrections.sheet import NO_CORRECTION
from ttsray.store.dataset import INFO_NAME, StoredDataset, open_dataset
from ttsray.store.flags import FLAGS_NAME

PAGE_ROWS = 30
_SPEAKERS_OFFERED = 1000


class Conflict(TtsrayError):
    """The file no longer holds what the user saw."""


class _Edit(NamedTuple):
    """Of one field, by id as the file spells it."""

    field: str
    before: dict[str, str | None]
    after: dict[str, str | None]


class Session:
    def __init__(self, out: str, corrections: str | None = None) -> None:
        self._out = storage.absolute(out)
        self._stats = self._stat()
        dataset = open_dataset(out)
        self.file = CorrectionsFile(storage.absolute(corrections) if corrections else _applied_file(dataset))
        sheet = self.file.read()
        self._rows = Corrected(Catalog(dataset), sheet)
        self._edits: list[_Edit] = []
        self._first_watched = 0
        self._lost: dict[str, dict[str, str | None]] = {}
        self._problems: list[str] = []
        self._version = self._dataset_version = 0

    @property
    def command(self) -> str:
        """What applies the corrections."""
        is_known = self.file.location == _applied_file(self._rows.catalog.dataset)
        return shlex.join(["ttsray", "update", self._out, *([] if is_known else ["--corrections", self.file.location])])

    def status(self) -> dict[str, Any]:
        self._refresh()
        catalog, notes = self._rows.catalog, list(self._problems)
        if not catalog.has_current_flags:
            notes.append(
                f"The flags are out of date. Unless a run is under way: ttsray report {shlex.quote(self._out)}"
            )
        if (applied := _applied_file(catalog.dataset)) != self.file.location and storage.stat(applied):
            notes.append(f"The dataset has the corrections of {applied} now. This file will take their place.")
        flags = {name: len(rows) for name, rows in catalog.flagged.items()}
        return {
            "dataset": self._out,
            "file": self.file.location,
            "command": self.command,
            "rows": len(catalog),
            "flags": {"any": catalog.flagged_count, **flags, **self._rows.mark_counts()},
            "speakers": self._rows.speaker_counts(_SPEAKERS_OFFERED),
            "lost": len(set().union(*self._lost.values())),
            "notes": notes,
            "version": self._version,
            "dataset_version": self._dataset_version,
        }

    def page(self, flag: str = "", speaker: str = "", words: str = "", start: str = "") -> dict[str, Any]:
        """A page is named by its first id, so none is skipped when edits take earlier clips out of the filter."""
        self._refresh()
        catalog = self._rows.catalog
        order, passes = self._rows.listed(flag, speaker, words)
        rows, place = order[passes], np.flatnonzero(order == catalog.find([start])[0])
        first = int(np.count_nonzero(passes[: place[0]])) if len(place) else 0
        first = first if first < len(rows) else max(len(rows) - PAGE_ROWS, 0)
        return {
            "clips": [self._rows.clip(row) for row in rows[first : first + PAGE_ROWS].tolist()],
            "first": first,
            "total": len(rows),
            "previous": catalog.id_of(rows[max(first - PAGE_ROWS, 0)]) if first else None,
            "next": catalog.id_of(rows[first + PAGE_ROWS]) if first + PAGE_ROWS < len(rows) else None,
        }

    def clips(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """Those that are still in the dataset."""
        return [self._rows.clip(row) for row in self._rows.catalog.find(ids).tolist() if row >= 0]

    def audio(self, id_: str) -> AudioRef:
        row = self._rows.catalog.row(self._row_of(id_))
        if not row["audio"]:
            raise UsageError("The dataset no longer says where this clip's audio is.")
        return AudioRef._make(row[name] for name in AUDIO_REF_COLUMNS)

    def edit(self, id_: str, field: str, value: str | None, was: str | None) -> dict[str, Any]:
        """``was`` is the correction that the page showed. None for ``value`` takes the correction back."""
        with self._editing():
            row = self._rows.catalog.row(self._row_of(id_))
            value = (value or "").strip() or None
            if field == "speaker" and value == NO_LABEL:
                raise UsageError("A correction cannot take a label away.")
            if (now := getattr(self._rows.correction(id_, row["recording"]), field)) not in (was, value):
                change = f"set to “{now}”" if now else "changed back"
                raise Conflict(f"The {field} was {change} elsewhere. Repeat your edit to replace that.")
            if field == "drop" and row["recording"] and self._rows.correction(row["recording"]).drop == "yes":
                raise UsageError(f"The whole recording “{row['recording']}” is dropped. Change that in the file.")
            return self._save(field, self._cells([id_], value))

    def merge(self, source: str, target: str) -> dict[str, Any]:
        with self._editing():
            rows, target = np.flatnonzero(self._rows.speaker_rows(source)), target.strip()
            if not len(rows):
                raise UsageError(f"No clip has the speaker “{source}”.")
            if target in ("", source, NO_LABEL):
                raise UsageError(f"Name another speaker for the clips of “{source}”.")
            return self._save("speaker", self._cells(self._rows.catalog.values("id", rows), target)) | {
                "count": len(rows)
            }

    def undo(self, number: int) -> dict[str, Any]:
        """What has been changed again since then stays."""
        if not 0 <= number < len(self._edits):
            raise UsageError("There is no such edit.")
        field, before, after = self._edits[number]
        with self._editing():
            cells = {id_: before[id_] for id_, value in after.items() if self._cell(id_, field) == value}
            if not cells:
                raise Conflict("That edit has been changed again elsewhere, so nothing was undone.")
            return self._save(field, cells) | {"left": len(after) - len(cells)}

    def settle_lost(self, restore: bool) -> dict[str, Any]:
        with self._editing():
            if restore:
                for field, cells in self._lost.items():
                    self._save(field, cells)
            else:
                self._first_watched = len(self._edits)
            self._lost = {}
        return {}

    def _row_of(self, id_: str) -> int:
        if (row := int(self._rows.catalog.find([id_])[0])) < 0:
            raise UsageError(f"The dataset has no clip “{id_}” now. Reload the page.")
        return row

    def _cell(self, id_: str, field: str) -> str | None:
        value: str | None = getattr(self._rows.sheet.corrections.get(id_, NO_CORRECTION), field)
        return value

    def _cells(self, ids: Sequence[str], value: str | None) -> dict[str, str | None]:
        return {spelling: value if spelling == id_ else None for id_ in ids for spelling in self._rows.spellings(id_)}

    def _save(self, field: str, cells: dict[str, str | None]) -> dict[str, Any]:
        edit = _Edit(field, {id_: self._cell(id_, field) for id_ in cells}, cells)
        is_pending = self._takes_back_applied(edit)
        as_change = functools.cache(lambda value: {field: value})  # a merge may change a million rows alike
        self.file.save({id_: as_change(value) for id_, value in cells.items()})
        self._rows.follow(list(cells))
        self._edits.append(edit)
        self._lost = self._find_lost() if self._lost else {}
        self._version += 1
        return {"edit": len(self._edits) - 1, "is_pending": is_pending}

    def _takes_back_applied(self, edit: _Edit) -> bool:
        """Once a run has put a correction in a source's place, only the next run knows what the source says."""
        gone = [id_ for id_, value in edit.after.items() if value is None and edit.before[id_]][:PAGE_ROWS]
        catalog = self._rows.catalog
        rows = catalog.find(list(map(catalog.with_zeros, gone))).tolist()
        pairs = zip(gone, rows, strict=True)
        return any(row >= 0 and catalog.row(row).get(edit.field) == edit.before[id_] for id_, row in pairs)

    @contextlib.contextmanager
    def _editing(self) -> Iterator[None]:
        with self.file.locked():
            self._follow_file()
            yield

    def _stat(self) -> list[storage.FileStat | None]:
        return [storage.stat(f"{self._out}/{name}") for name in (INFO_NAME, FLAGS_NAME)]

    def _refresh(self) -> None:
        """What cannot be read now is served as it last was, with a note."""
        self._problems = []
        for follow in (self._follow_dataset, self._follow_file):
            try:
                follow()
            except (TtsrayError, OSError) as error:
                self._problems.append(str(error))

    def _follow_dataset(self) -> None:
        if (stats := self._stat()) != self._stats:
            self._rows, self._stats = Corrected(Catalog(open_dataset(self._out)), self._rows.sheet), stats
            self._version += 1
            self._dataset_version += 1

    def _follow_file(self) -> None:
        if (sheet := self.file.read()) is not self._rows.sheet:
            self._rows = Corrected(self._rows.catalog, sheet)
            self._lost = self._find_lost()
            self._version += 1

    def _find_lost(self) -> dict[str, dict[str, str | None]]:
        """A spreadsheet saves the file as it was on opening. That shows as cells that are back at an earlier value."""
        again: dict[str, dict[str, str | None]] = {}
        for field, before, after in self._edits[self._first_watched :]:
            cells = again.setdefault(field, {})
            cells |= {id_: after[id_] for id_ in after if cells.get(id_, self._cell(id_, field)) == before[id_]}
        lost = {
            field: {id_: value for id_, value in cells.items() if value != self._cell(id_, field)}
            for field, cells in again.items()
        }
        return {field: cells for field, cells in lost.items() if cells}


def _applied_file(dataset: StoredDataset) -> str:
    return str((dataset.info.command or {}).get("corrections") or f"{dataset.location}/{CORRECTIONS_NAME}")
