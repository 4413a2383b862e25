"""The rows as the corrections will leave them: what the page shows, and filters by."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import Cells
from ttsray.core.wordmatch import differences
from ttsray.review.catalog import NO_LABEL, Catalog
from ttsray.store.corrections.file import MERGE, Edit, edits_of
from ttsray.store.corrections.sheet import NEW_AUDIO, NO_CORRECTION, Correction, CorrectionSheet

_LONGEST_MARKED = 5000


class Cell(NamedTuple):
    """A place in one of the corrections files."""

    layer: int
    """The number of the file. A named one lies above the dataset's own."""
    id: str
    field: str


class _Reach(NamedTuple):
    """A cell that holds for a row."""

    is_of_clip: bool
    """Else it is of the whole recording."""
    layer: int
    has_present_id: bool
    edit: Edit
    rows: int
    """How many it holds for."""


class Corrected:
    def __init__(self, catalog: Catalog, sheets: Sequence[CorrectionSheet]) -> None:
        self.catalog, self.sheets = catalog, sheets
        self._bound = {binding.edit: binding for binding in catalog.bindings}
        self._bound_lines = {binding.edit.id: binding for binding in catalog.bindings if binding.clips}
        self._implied = [binding for binding in catalog.bindings if binding.state == "implied"]
        self._codes = {label: code for code, label in enumerate(catalog.labels)}
        self._speakers = catalog.speakers.copy()
        self._texts: dict[int, str] = {}
        self._marks = {name: np.zeros(len(catalog), bool) for name in ("corrected", "dropped")}
        self._reaches: dict[int, list[_Reach]] = defaultdict(list)
        self._rows_of_line: dict[str, set[int]] = {}
        self.merges: dict[str, str] = {}
        self._last_search: tuple[str, np.ndarray] | None = None
        self.follow([id_ for sheet in sheets for id_ in sheet.corrections])

    def follow(self, ids: Iterable[str]) -> None:
        """Take over what the sheets now say of these ids."""
        lines = dict.fromkeys(ids)
        changed = {row for id_ in lines for row in self._rows_of_line.pop(id_, ())}
        for row in changed:
            self._reaches[row] = [reach for reach in self._reaches[row] if reach.edit.id not in lines]
        changed |= self._add_reaches([(layer, edit) for layer, edit in self._edits(lines) if not edit.merged_label])
        if (self._implied or any(id_.startswith(MERGE) for id_ in lines)) and self._take_merges():
            changed |= set(self._reaches)
        for row in changed:
            self._take(row, self.correction(row))

    def value(self, cell: Cell) -> str | None:
        value: str | None = getattr(self.sheets[cell.layer].corrections.get(cell.id, NO_CORRECTION), cell.field)
        return value

    def correction(self, row: int) -> Correction:
        """As a run has it: a clip's own cells go before its recording's, and a drop of either counts."""
        reaches = sorted(self._reaches.get(row, ()), key=lambda reach: reach[:3])
        cells = {reach.edit.field: reach.edit.value for reach in reaches}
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
        for reach in self._reaches.get(row, ()):
            is_in_the_way = value is None or reach.rows == 1 or reach.layer > layer
            if reach.is_of_clip and reach.edit.field == field and is_in_the_way:
                cells[Cell(reach.layer, reach.edit.id, field)] = None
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

    def speaker_rows(self, label: str) -> np.ndarray:
        return np.asarray(self._speakers == self._codes.get(label, -1))

    def speaker_counts(self, most: int) -> list[tuple[str, int]]:
        counts, labels = np.bincount(self._speakers), list(self._codes)
        return sorted((labels[code], int(counts[code])) for code in np.argsort(-counts)[:most] if counts[code])

    def mark_counts(self) -> dict[str, int]:
        return {name: int(np.count_nonzero(rows)) for name, rows in self._marks.items()}

    def listed(self, flag: str, speaker: str, words: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the page's order, and which of them pass the filters."""
        order, passes = self.catalog.order, np.ones(len(self.catalog), bool)
        if flag in self._marks:
            passes &= self._marks[flag]
        elif flag:
            order = order[: self.catalog.flagged_count] if flag == "any" else self.catalog.flagged.get(flag, order[:0])
        if speaker:
            passes &= self.speaker_rows(speaker)
        if words.strip():
            passes &= self._search(words)
        return order, passes[order]

    def clip(self, number: int) -> dict[str, Any]:
        row = self.catalog.row(number)
        correction = self.correction(number)
        text, heard = correction.text or row["text"] or "", str(row["asr_text"] or "").strip()
        is_marked = heard and max(len(text), len(heard)) <= _LONGEST_MARKED
        spans = differences(text, heard, row["asr_language"] or row["language"]) if is_marked else []
        return {
            "id": row["id"],
            "text": text,
            "speaker": correction.speaker or self.merges.get(row["speaker"], row["speaker"]) or NO_LABEL,
            "heard": heard,
            "duration_s": row["duration_s"],
            "has_left": number >= self.catalog.kept,
            "flags": self.catalog.flags_of(number),
            "correction": correction._asdict(),
            "text_pieces": list(_pieces(text, [span for span, _ in spans])),
            "heard_pieces": list(_pieces(heard, [span for _, span in spans])),
        }

    def _edits(self, ids: Collection[str]) -> Iterator[tuple[int, Edit]]:
        for layer, sheet in enumerate(self.sheets):
            for id_ in ids:
                yield from ((layer, edit) for edit in edits_of(id_, sheet.corrections.get(id_, NO_CORRECTION)))

    def _is_set_aside(self, edit: Edit) -> bool:
        return edit in self._bound and self._bound[edit].state == "replaced"

    def _add_reaches(self, edits: list[tuple[int, Edit]]) -> set[int]:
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
                self._reaches[row].append(_Reach(is_of_clip, layer, edit.id in (id_, recording), edit, len(rows)))
            self._rows_of_line.setdefault(edit.id, set()).update(rows)
            changed.update(rows)
        return changed

    def _drops(self, row: int, *, of_clip: bool) -> bool:
        reaches = self._reaches.get(row, ())
        drops = [reach for reach in reaches if reach.edit.field == "drop" and reach.is_of_clip == of_clip]
        top_layer = max((reach.layer for reach in drops), default=0)
        return any(reach.layer == top_layer and reach.edit.value == "yes" for reach in drops)

    def _take_merges(self) -> bool:
        """Returns whether they have changed."""
        speakers = {
            id_: line.speaker for sheet in self.sheets for id_, line in sheet.corrections.items() if line.speaker
        }
        edits = [binding.edit for binding in self._implied if binding.is_implied_by(speakers)]
        edits += [edit for _, edit in self._edits([id_ for id_ in speakers if id_.startswith(MERGE)])]
        merges = {label: edit.value for edit in edits if (label := edit.merged_label)}
        if merges == self.merges:
            return False
        self.merges = merges
        codes = np.array([self._code(self.merges.get(label, label)) for label in self.catalog.labels])
        self._speakers = codes[self.catalog.speakers]
        return True

    def _code(self, label: str) -> int:
        return self._codes.setdefault(label, len(self._codes))

    def _take(self, row: int, correction: Correction) -> None:
        given = self.catalog.labels[self.catalog.speakers[row]]
        self._speakers[row] = self._code(correction.speaker or self.merges.get(given, given))
        self._marks["corrected"][row] = correction != NO_CORRECTION
        self._marks["dropped"][row] = correction.drop == "yes"
        if correction.text:
            self._texts[row] = correction.text
        else:
            self._texts.pop(row, None)

    def _search(self, words: str) -> np.ndarray:
        """The rows whose text has all the words, or whose id has."""
        if not self._last_search or self._last_search[0] != words:
            stored = [_has_words(self.catalog.strings(name), words) for name in ("text", "id")]
            self._last_search = words, np.stack(stored)
        in_text, in_id = self._last_search[1].copy()
        in_text[list(self._texts)] = _has_words(pa.array(self._texts.values(), pa.string()), words)
        return np.asarray(in_text | in_id)


def _has_words(texts: Cells, words: str) -> np.ndarray:
    rows, found = np.arange(len(texts)), np.zeros(len(texts), bool)
    for word in sorted(set(words.split()), key=len, reverse=True):
        has = pc.match_substring(texts, word, ignore_case=True).fill_null(False)
        rows, texts = rows[has.to_numpy(zero_copy_only=False)], texts.filter(has)
    found[rows] = True
    return found


def _pieces(text: str, spans: Sequence[tuple[int, int]]) -> Iterator[str]:
    """Plain and marked in turn. The browser counts characters otherwise, so it gets no positions."""
    done = 0
    for start, end in spans:
        if end > (start := max(start, done)):
            yield from (text[done:start], text[start:end])
            done = end
    yield text[done:]
