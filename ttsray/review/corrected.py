"""The rows as the corrections will leave them: what the page shows, and filters by."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ttsray.review.catalog import NO_LABEL, Catalog
from ttsray.store.corrections.file import MERGE, Edit, edits_of
from ttsray.store.corrections.sheet import NEW_AUDIO, NO_CORRECTION, TIMES, Correction, CorrectionSheet

_TEXT_FLAGS = ("wrong_transcript", "speaking_rate", "unwritten_speech", "unknown_chars", "over_limit")
_FLAG_SUBJECTS = dict.fromkeys(_TEXT_FLAGS, "text") | dict.fromkeys(["wrong_speaker", "same_voice"], "speaker")


class Cell(NamedTuple):
    """A place in one of the corrections files."""

    layer: int
    """The number of the file. A named one lies above the dataset's own."""
    id: str
    field: str


class _RowEdit(NamedTuple):
    """A cell that holds for a row."""

    is_of_clip: bool
    """Else it is of the whole recording."""
    layer: int
    has_present_id: bool
    edit: Edit
    rows: int
    """How many it holds for."""

    @property
    def precedence(self) -> tuple[bool, int, bool]:
        """Of two cells for one field, the greater counts."""
        return self.is_of_clip, self.layer, self.has_present_id


class CorrectedRows:
    def __init__(self, catalog: Catalog, sheets: Sequence[CorrectionSheet]) -> None:
        self.catalog, self.sheets = catalog, sheets
        self._bound = {binding.edit: binding for binding in catalog.bindings}
        self._bound_lines = {binding.edit.id: binding for binding in catalog.bindings if binding.clips}
        self._implied = [binding for binding in catalog.bindings if binding.state == "implied"]
        self._codes = {label: code for code, label in enumerate(catalog.labels)}
        self.speakers = catalog.speakers.copy()
        self.texts: dict[int, str] = {}
        self.marks = {name: np.zeros(len(catalog), bool) for name in ("corrected", "dropped")}
        self.is_listed = ~catalog.has_reason
        """Whether a row is kept or dropped. A rule keeps the others out."""
        self._uncorrected_s = np.nan_to_num(catalog.numbers("duration_s"))
        self.durations_s = self._uncorrected_s.copy()
        self._pending = {subject: np.zeros(len(catalog), bool) for subject in ("text", "speaker", "sound")}
        self._row_edits: dict[int, list[_RowEdit]] = defaultdict(list)
        self._rows_of_line: dict[str, set[int]] = {}
        self.merges: dict[str, str] = {}
        self.follow([id_ for sheet in sheets for id_ in sheet.corrections])

    def follow(self, ids: Iterable[str]) -> None:
        """Take over what the sheets now say of these ids."""
        lines = dict.fromkeys(ids)
        changed = {row for id_ in lines for row in self._rows_of_line.pop(id_, ())}
        for row in changed:
            self._row_edits[row] = [own for own in self._row_edits[row] if own.edit.id not in lines]
        changed |= self._add_row_edits([(layer, edit) for layer, edit in self._edits(lines) if not edit.merged_label])
        if (self._implied or any(id_.startswith(MERGE) for id_ in lines)) and self._take_merges():
            changed |= set(self._row_edits)
        for row in changed:
            self._take(row, self.correction(row))

    def value(self, cell: Cell) -> str | None:
        value: str | None = getattr(self.sheets[cell.layer].corrections.get(cell.id, NO_CORRECTION), cell.field)
        return value

    def correction(self, row: int) -> Correction:
        """As a run has it: a clip's own cells go before its recording's, and a drop of either counts."""
        row_edits = sorted(self._row_edits.get(row, ()), key=lambda own: own.precedence)
        row_edits = [own for own in row_edits if own.is_of_clip or own.edit.field not in TIMES]
        cells = {own.edit.field: own.edit.value for own in row_edits}
        if self._drops(row, of_clip=True) or self._drops(row, of_clip=False):
            cells["drop"] = "yes"
        return Correction(**cells)

    def is_recording_dropped(self, row: int) -> bool:
        return self._drops(row, of_clip=False)

    def cells_to_set(self, row: int, field: str, value: str | None, layer: int) -> dict[Cell, str | None]:
        """What gives a clip this value, or takes its correction back. Other lines may name it by an earlier id."""
        id_, cells = self.catalog.id_of(row), dict[Cell, str | None]()
        line = self.sheets[layer].corrections.get(id_, NO_CORRECTION)
        if value and self._is_set_aside(Edit(id_, field, value, line.new_audio)):
            cells |= {Cell(layer, id_, edit.field): None for edit in edits_of(id_, line) if self._is_set_aside(edit)}
            cells[Cell(layer, id_, NEW_AUDIO)] = f"audio {secrets.token_hex(4)}"
        for own in self._row_edits.get(row, ()):
            is_in_the_way = value is None or own.rows == 1 or own.layer > layer
            if own.is_of_clip and own.edit.field == field and is_in_the_way:
                cells[Cell(own.layer, own.edit.id, field)] = None
        return cells | {Cell(layer, id_, field): value}

    def cells_to_merge(self, source: str, target: str, layer: int) -> dict[Cell, str | None]:
        """What makes a merge hold for the clips that are added later."""
        labels = [label for label in (*self.catalog.labels, *self.merges) if self.merges.get(label, label) == source]
        cells: dict[Cell, str | None] = {}
        for label in set(labels) - {NO_LABEL}:
            places = [Cell(other, MERGE + label, "speaker") for other in range(len(self.sheets))]
            cells |= dict.fromkeys(filter(self.value, places))
            cells[places[layer]] = None if label == target else target
        return cells

    @property
    def labels(self) -> list[str]:
        """By their numbers in ``speakers``. Some may have no row."""
        return list(self._codes)

    def speaker_of(self, row: int) -> str:
        given = self.catalog.labels[self.catalog.speakers[row]]
        return self.correction(row).speaker or self.merges.get(given, given)

    def speaker_rows(self, label: str) -> np.ndarray:
        return np.asarray(self.speakers == self._codes.get(label, -1))

    def speaker_counts(self) -> dict[str, int]:
        """The most clips first."""
        counts, labels = np.bincount(self.speakers[self.is_listed]), self.labels
        return {labels[code]: int(counts[code]) for code in np.argsort(-counts, kind="stable") if counts[code]}

    def span_s(self, row: int) -> tuple[float, float]:
        """Where the clip starts and ends in its file."""
        stored, correction = self.catalog.row(row), self.correction(row)
        start_s = stored["start_s"] or 0.0
        end_s = stored["end_s"] or start_s + (stored["duration_s"] or 0.0)
        return float(correction.start_s or start_s), float(correction.end_s or end_s)

    def is_outdated(self, flag: str, rows: np.ndarray | int) -> np.ndarray:
        """Whether what the flag is about has been corrected since a run judged it."""
        return np.asarray(self._pending["sound"][rows] | self._pending[_FLAG_SUBJECTS.get(flag, "sound")][rows])

    def _edits(self, ids: Collection[str]) -> Iterator[tuple[int, Edit]]:
        for layer, sheet in enumerate(self.sheets):
            for id_ in ids:
                yield from ((layer, edit) for edit in edits_of(id_, sheet.corrections.get(id_, NO_CORRECTION)))

    def _is_set_aside(self, edit: Edit) -> bool:
        return edit in self._bound and self._bound[edit].state == "replaced"

    def _add_row_edits(self, edits: list[tuple[int, Edit]]) -> set[int]:
        """An edit that a run has seen holds where that run found its sound. A new one goes by its id."""
        whole_ids = {edit.id: self.catalog.with_zeros(edit.id) for _, edit in edits}
        bound = [self._bound.get(edit) or self._bound_lines.get(edit.id) for _, edit in edits]
        named = self.catalog.named({*whole_ids.values(), *(id_ for one in bound if one for id_ in one.clips)})
        changed = set()
        for (layer, edit), binding in zip(edits, bound, strict=True):
            name = whole_ids[edit.id]
            rows, has_cut = named[name], False
            if binding and binding.target and (edit in self._bound or not rows):
                rows, has_cut = [row for id_ in binding.clips for row in named[id_]], bool(binding.target.cut)
            for row in rows:
                id_, recording = self.catalog.id_of(row), self.catalog.recording_of(row)
                is_of_clip = has_cut or recording in (None, id_) or name == id_
                self._row_edits[row].append(_RowEdit(is_of_clip, layer, edit.id in (id_, recording), edit, len(rows)))
            self._rows_of_line.setdefault(edit.id, set()).update(rows)
            changed.update(rows)
        return changed

    def _drops(self, row: int, *, of_clip: bool) -> bool:
        row_edits = self._row_edits.get(row, ())
        drops = [own for own in row_edits if own.edit.field == "drop" and own.is_of_clip == of_clip]
        top_layer = max((own.layer for own in drops), default=0)
        return any(own.layer == top_layer and own.edit.value == "yes" for own in drops)

    def _take_merges(self) -> bool:
        """Returns whether they have changed."""
        speakers = {
            id_: line.speaker for sheet in self.sheets for id_, line in sheet.corrections.items() if line.speaker
        }
        edits = [binding.edit for binding in self._implied if binding.is_implied_by(speakers)]
        edits += [edit for _, edit in self._edits([id_ for id_ in speakers if id_.startswith(MERGE)])]
        merges = {edit.merged_label: edit.value for edit in edits if edit.merged_label}
        if merges == self.merges:
            return False
        self.merges = merges
        codes = np.array([self._code(self.merges.get(label, label)) for label in self.catalog.labels])
        self.speakers = codes[self.catalog.speakers]
        return True

    def _code(self, label: str) -> int:
        return self._codes.setdefault(label, len(self._codes))

    def _take(self, row: int, correction: Correction) -> None:
        given = self.catalog.labels[self.catalog.speakers[row]]
        self.speakers[row] = self._code(correction.speaker or self.merges.get(given, given))
        self.marks["corrected"][row] = correction != NO_CORRECTION
        self.marks["dropped"][row] = correction.drop == "yes"
        if correction.text:
            self.texts[row] = correction.text
        else:
            self.texts.pop(row, None)
        if correction.start_s or correction.end_s:
            start_s, end_s = self.span_s(row)
            self.durations_s[row] = max(end_s - start_s, 0)
        else:
            self.durations_s[row] = self._uncorrected_s[row]
        pending = {own.edit.field for own in self._row_edits.get(row, ()) if own.edit not in self._bound}
        self._pending["text"][row] = "text" in pending
        self._pending["speaker"][row] = "speaker" in pending
        self._pending["sound"][row] = not pending.isdisjoint(TIMES)
        if self.catalog.has_reason[row]:
            self.is_listed[row] = correction.drop == "yes" or self._is_let_in(row, correction, bool(pending))

    def _is_let_in(self, row: int, correction: Correction, is_pending: bool) -> bool:
        if self.catalog.is_rejected(row) and not is_pending:  # a run has read all this, and kept it out
            return False
        return correction.drop == "no" or bool(correction.text and self.catalog.row(row)["reason"] == "empty_text")
