"""What the page can ask for and do. One thread at a time. The files on disk are the truth, and are read again."""

import contextlib
import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttsray.audio.decode import AudioRef
from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.review import sound, speakers
from ttsray.review.cards import card
from ttsray.review.catalog import NO_LABEL, Catalog
from ttsray.review.corrected import CorrectedRows
from ttsray.review.edits import Choice, Conflict, Edits, NewCells, Shown, one_line
from ttsray.review.listing import ClipListing, Filters
from ttsray.store.corrections.file import CORRECTIONS_NAME, CorrectionsFile, corrections_files, locked
from ttsray.store.corrections.pending import named_file
from ttsray.store.dataset import INFO_NAME, StoredDataset, open_dataset
from ttsray.store.flags import FLAGS_NAME

PAGE_ROWS = 30
_SPEAKERS_OFFERED = 1000


class _Change(NamedTuple):
    before: NewCells
    after: NewCells


class Session:
    def __init__(self, out: str, corrections: str | None = None) -> None:
        self._out = storage.absolute(out)
        self._stats = self._stat()
        dataset = open_dataset(out)
        self.file = CorrectionsFile(corrections_files(self._out, corrections and storage.absolute(corrections))[-1])
        self._files = self._layers(dataset)
        self._rows = CorrectedRows(Catalog(dataset), [file.read() for file in self._files])
        self._listing = ClipListing(self._rows.catalog)
        self._changes: list[_Change] = []
        self._first_watched = 0
        self._lost: NewCells = {}
        self._problems: list[str] = []
        self._version = self._dataset_version = 0

    @property
    def command(self) -> str:
        """What applies the corrections."""
        is_known = self.file.location in corrections_files(self._out, named_file(self._rows.catalog.dataset))
        option = [] if is_known else ["--corrections", self.file.location]
        return shlex.join(["ttsray", "update", self._out, *option])

    def status(self) -> dict[str, Any]:
        self._refresh()
        catalog, notes = self._rows.catalog, list(self._problems)
        if not catalog.has_current_flags:
            notes.append(
                f"The flags are out of date. Unless a run is under way: ttsray report {shlex.quote(self._out)}"
            )
        _, *named = corrections_files(self._out, named_file(catalog.dataset))
        if named and named[0] != self._files[-1].location:
            notes.append(f"The dataset has the corrections of {named[0]} now. This file will take their place.")
        counts, is_kept = self._rows.speaker_counts(), self._rows.is_listed & ~self._rows.marks["dropped"]
        return {
            "dataset": self._out,
            "file": self.file.location,
            "command": self.command,
            "rows": sum(counts.values()),
            "kept": int(np.count_nonzero(is_kept)),
            "kept_s": float(self._rows.durations_s.sum(where=is_kept)),
            "wrong": int(np.count_nonzero(is_kept & self._listing.wrong(self._rows))),
            "flags": self._listing.flag_counts(self._rows),
            "reasons": {reason: len(rows) for reason, rows in catalog.rejected.items()},
            "sorts": self._listing.sorts,
            "speaker_count": len(counts),
            "speakers": sorted(itertools.islice(counts.items(), _SPEAKERS_OFFERED)),
            "lost": len({cell.id for cell in self._lost}),
            "notes": notes,
            "version": self._version,
            "dataset_version": self._dataset_version,
        }

    def page(self, start: str = "", **filters: str) -> dict[str, Any]:
        """A page is named by its first id, so none is skipped when edits take earlier clips out of the filter."""
        self._refresh()
        catalog = self._rows.catalog
        order, passes = self._listing.listed(self._rows, Filters(**filters))
        rows, place = order[passes], np.flatnonzero(order == catalog.find([start])[0])
        first = int(np.count_nonzero(passes[: place[0]])) if len(place) else 0
        first = first if first < len(rows) else max(len(rows) - PAGE_ROWS, 0)
        return {
            "clips": [card(self._rows, row) for row in rows[first : first + PAGE_ROWS].tolist()],
            "first": first,
            "total": len(rows),
            "previous": catalog.id_of(rows[max(first - PAGE_ROWS, 0)]) if first else None,
            "next": catalog.id_of(rows[first + PAGE_ROWS]) if first + PAGE_ROWS < len(rows) else None,
        }

    def clips(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """Those that are still in the dataset."""
        return [card(self._rows, row) for row in self._rows.catalog.find(ids).tolist() if row >= 0]

    def speakers(self, words: str = "", first: int = 0) -> dict[str, Any]:
        self._refresh()
        return speakers.overview(self._rows, words, first)

    def near_name(self, name: str, replaces: str | None = None) -> str | None:
        """The speaker that a new name may be a slip for. The label that it ``replaces`` is none."""
        return speakers.near_name(one_line(name) or "", self._rows.speaker_counts().keys() - {replaces, NO_LABEL})

    def audio(self, id_: str) -> AudioRef:
        return sound.audio_ref(self._rows, self._row_of(id_))

    def surroundings(self, id_: str) -> dict[str, Any]:
        self._refresh()
        return sound.surroundings(self._rows, self._row_of(id_))

    def edit(self, id_: str, field: str, value: str | None, was: str | None) -> dict[str, Any]:
        """``was`` is the correction that the page showed. None for ``value`` takes the correction back."""
        with self._editing() as edits:
            return self._save(edits.set_field(self._row_of(id_), field, value, was))

    def let_in(self, id_: str, text: str | None, was: Shown) -> dict[str, Any]:
        with self._editing() as edits:
            return self._save(edits.let_in(self._row_of(id_), text, was))

    def move_cut(
        self, id_: str, ends: Mapping[str, float | None], was: Shown, overrules: bool = False
    ) -> dict[str, Any]:
        """None takes an end's correction back. ``overrules`` keeps the clip even if it now has a second voice."""
        with self._editing() as edits:
            return self._save(edits.move_cut(self._row_of(id_), ends, was, overrules))

    def choose(self, speaker: str, choice: Choice) -> dict[str, Any]:
        """Drop a speaker's clips, keep them after all, or drop those of everyone else."""
        with self._editing() as edits:
            cells, count = edits.choose(speaker, choice)
            return self._save(cells) | {"count": count}

    def merge(self, source: str, target: str) -> dict[str, Any]:
        with self._editing() as edits:
            cells, count = edits.merge(source, target)
            return self._save(cells) | {"count": count}

    def undo(self, number: int) -> dict[str, Any]:
        """What has been changed again since then stays."""
        if not 0 <= number < len(self._changes):
            raise UsageError("There is no such edit.")
        before, after = self._changes[number]
        with self._editing():
            cells = {cell: before[cell] for cell, value in after.items() if self._rows.value(cell) == value}
            if not cells:
                raise Conflict("That edit has been changed again elsewhere, so nothing was undone.")
            return self._save(cells) | {"left": len(after) - len(cells)}

    def settle_lost(self, restore: bool) -> dict[str, Any]:
        with self._editing():
            if restore:
                self._save(self._lost)
            else:
                self._first_watched = len(self._changes)
            self._lost = {}
        return {}

    def _row_of(self, id_: str) -> int:
        row = int(self._rows.catalog.find([id_])[0])
        if row < 0:
            raise UsageError(f"The dataset has no clip “{id_}” now. Reload the page.")
        return row

    @property
    def _layer(self) -> int:
        """That of the file to save in."""
        return self._files.index(self.file)

    def _layers(self, dataset: StoredDataset) -> list[CorrectionsFile]:
        """The files that the next update will read."""
        own = f"{self._out}/{CORRECTIONS_NAME}"
        locations = corrections_files(
            self._out, named_file(dataset) if self.file.location == own else self.file.location
        )
        return [self.file if location == self.file.location else CorrectionsFile(location) for location in locations]

    def _save(self, cells: NewCells) -> dict[str, Any]:
        change = _Change({cell: self._rows.value(cell) for cell in cells}, cells)
        is_pending = self._takes_back_applied(change)
        for layer, file in enumerate(self._files):
            by_id: dict[str, dict[str, str | None]] = defaultdict(dict)
            for cell, value in cells.items():
                if cell.layer == layer and value != change.before[cell]:
                    by_id[cell.id][cell.field] = value
            if by_id:
                file.save(by_id)
        self._rows.follow(cell.id for cell in cells)
        self._changes.append(change)
        self._lost = self._find_lost() if self._lost else {}
        self._version += 1
        return {"edit": len(self._changes) - 1, "is_pending": is_pending}

    def _takes_back_applied(self, change: _Change) -> bool:
        """An earlier release did not note what the source says of a corrected clip, so only the next run knows."""
        gone = [cell for cell, value in change.after.items() if value is None and change.before[cell]][:PAGE_ROWS]
        catalog = self._rows.catalog
        rows = catalog.find([catalog.with_zeros(cell.id) for cell in gone]).tolist()
        pairs = zip(gone, rows, strict=True)
        return any(row >= 0 and str(catalog.row(row).get(cell.field)) == change.before[cell] for cell, row in pairs)

    @contextlib.contextmanager
    def _editing(self) -> Iterator[Edits]:
        with contextlib.suppress(TtsrayError, OSError):  # the status names the fault
            self._follow_dataset()
        with locked(self._files):
            self._follow_files()
            yield Edits(self._rows, self._layer)

    def _stat(self) -> list[storage.FileStat | None]:
        return [storage.stat(f"{self._out}/{name}") for name in (INFO_NAME, FLAGS_NAME)]

    def _refresh(self) -> None:
        """What cannot be read now is served as it last was, with a note."""
        self._problems = []
        for follow in (self._follow_dataset, self._follow_files):
            try:
                follow()
            except (TtsrayError, OSError) as error:
                self._problems.append(str(error))

    def _follow_dataset(self) -> None:
        stats = self._stat()
        if stats != self._stats:
            dataset = open_dataset(self._out)
            files = self._layers(dataset)
            self._rows = CorrectedRows(Catalog(dataset), [file.read() for file in files])
            self._listing = ClipListing(self._rows.catalog)
            if [file.location for file in files] != [file.location for file in self._files]:
                self._changes = [self._in_own_file(change) for change in self._changes]
            self._files, self._stats = files, stats
            self._version += 1
            self._dataset_version += 1

    def _in_own_file(self, change: _Change) -> _Change:
        """Another named file has taken the place of the one that the change may have touched."""
        cells = [cell for cell in change.after if cell.layer == self._layer]
        return _Change({cell: change.before[cell] for cell in cells}, {cell: change.after[cell] for cell in cells})

    def _follow_files(self) -> None:
        sheets = [file.read() for file in self._files]
        if sheets != self._rows.sheets:
            self._rows = CorrectedRows(self._rows.catalog, sheets)
            self._lost = self._find_lost()
            self._version += 1

    def _find_lost(self) -> NewCells:
        """A spreadsheet saves the file as it was on opening. That shows as cells that are back at an earlier value."""
        again: NewCells = {}
        for before, after in self._changes[self._first_watched :]:
            for cell, value in after.items():
                if again.get(cell, self._rows.value(cell)) == before[cell]:
                    again[cell] = value
        return {cell: value for cell, value in again.items() if value != self._rows.value(cell)}
