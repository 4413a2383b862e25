"""Which cells of the corrections files each of the page's actions sets, and when it is refused."""

import shlex
from collections.abc import Mapping
from typing import Literal

import numpy as np

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.wording import counted
from ttsray.review.cards import can_let_in, needs_text
from ttsray.review.catalog import NO_LABEL
from ttsray.review.corrected import Cell, CorrectedRows

MOST_DROPPED = 20_000
"""In one action. Each clip gets a line, and the next run decodes each to bind it."""
_SHORTEST_CLIP_S = 0.1

NewCells = dict[Cell, str | None]
Shown = Mapping[str, str | None]
"""By field, the corrections that the page showed."""
Choice = Literal["drop", "keep", "only"]


class Conflict(TtsrayError):
    """The file no longer holds what the user saw."""


class Edits:
    def __init__(self, rows: CorrectedRows, layer: int) -> None:
        """``layer`` is that of the file to save in."""
        self._rows, self._layer = rows, layer

    def set_field(self, row: int, field: str, value: str | None, was: str | None) -> NewCells:
        value = one_line(value)
        if field == "speaker" and (value == NO_LABEL or not (value or was)):
            raise UsageError("A correction cannot take a label away.")
        if field == "text" and not value and (not was or needs_text(self._rows.catalog.row(row))):
            raise UsageError("A clip cannot do without its text. To leave the clip out, drop it.")
        if field == "drop" and not value:
            value = self._undropped(row)
        return self._cells(row, {field: value}, {field: was})

    def let_in(self, row: int, text: str | None, was: Shown) -> NewCells:
        stored, correction, text = self._rows.catalog.row(row), self._rows.correction(row), one_line(text)
        if not can_let_in(stored):
            raise UsageError("Only a clip that a rule about length, voices or text has rejected can be let in.")
        if needs_text(stored) and not (text or correction.text):
            raise UsageError("Type what is said, to let this clip in.")
        if not self._rows.is_listed[row] and correction.drop == "no" and text in (None, correction.text):
            raise UsageError(f"The last update kept this clip out all the same, as {stored['reason']}.")
        # A clip that only lacks its text should still meet the other rules.
        values: dict[str, str | None] = {} if stored["reason"] == "empty_text" else {"drop": "no"}
        return self._cells(row, values | ({"text": text} if text else {}), was)

    def move_cut(self, row: int, ends: Mapping[str, float | None], was: Shown, overrules: bool) -> NewCells:
        moved = {end: round(float(seconds), 3) for end, seconds in ends.items() if seconds is not None}
        start_s, end_s = self._rows.span_s(row)
        if moved and moved.get("end_s", end_s) - moved.get("start_s", start_s) < _SHORTEST_CLIP_S:
            raise UsageError(f"A clip must end at least {_SHORTEST_CLIP_S} s after its start.")
        values = {end: str(moved[end]) if end in moved else None for end in ends}
        if overrules and self._rows.correction(row).drop != "yes":
            values["drop"] = "no"
        return self._cells(row, values, was)

    def choose(self, speaker: str, choice: Choice) -> tuple[NewCells, int]:
        """Also returns the number of clips that change."""
        is_own, is_dropped = self._clips_of(speaker), self._rows.marks["dropped"]
        if choice == "only" and is_dropped[is_own].all():
            raise UsageError(f"All clips of “{speaker}” are dropped, so none would be left.")
        is_chosen = self._rows.is_listed & ~is_own if choice == "only" else is_own
        rows = np.flatnonzero(is_chosen & (is_dropped if choice == "keep" else ~is_dropped))
        if choice != "keep" and len(rows) > MOST_DROPPED:
            where = shlex.quote(f"speaker={speaker}" if choice == "only" else f"speaker!={speaker}")
            raise UsageError(
                f"That would drop {counted(len(rows), 'clip')}, and one action drops {MOST_DROPPED:,} at most. "
                f"Choose when you export, with --where {where}"
            )
        changing = [row for row in rows.tolist() if not self._rows.is_recording_dropped(row)]
        if not changing:
            raise UsageError("Their recordings are dropped whole." if len(rows) else "That would change no clip.")
        cells: NewCells = {}
        for row in changing:
            value = self._undropped(row) if choice == "keep" else "yes"
            cells |= self._rows.cells_to_set(row, "drop", value, self._layer)
        return cells, len(changing)

    def merge(self, source: str, target: str) -> tuple[NewCells, int]:
        """Also returns the number of clips that change."""
        rows, name = np.flatnonzero(self._clips_of(source)), one_line(target)
        if not name or name in (source, NO_LABEL):
            raise UsageError(f"Name another speaker for the clips of “{source}”.")
        cells = self._rows.cells_to_merge(source, name, self._layer)
        for row in rows.tolist():
            cells |= self._rows.cells_to_set(row, "speaker", name, self._layer)
        return cells, len(rows)

    def _clips_of(self, speaker: str) -> np.ndarray:
        is_own = self._rows.speaker_rows(speaker) & self._rows.is_listed
        if not is_own.any():
            raise UsageError(f"No clip has the speaker “{speaker}”.")
        return np.asarray(is_own)

    def _undropped(self, row: int) -> str | None:
        """A clip that was let in and then dropped must be let in again."""
        return "no" if self._rows.catalog.has_reason[row] else None

    def _cells(self, row: int, values: Mapping[str, str | None], was: Shown) -> NewCells:
        """Unless one has changed since the page showed it."""
        cells: NewCells = {}
        for field, value in values.items():
            now = getattr(self._rows.correction(row), field)
            if now not in (was.get(field), value):
                change = f"set to “{now}”" if now else "changed back"
                name = field.removesuffix("_s")
                raise Conflict(f"The {name} was {change} elsewhere. Repeat your edit to replace that.")
            if field == "drop" and self._rows.is_recording_dropped(row):
                recording = self._rows.catalog.recording_of(row)
                raise UsageError(f"The whole recording “{recording}” is dropped. Change that in the file.")
            cells |= self._rows.cells_to_set(row, field, value, self._layer)
        return cells


def one_line(typed: str | None) -> str | None:
    """A pasted line break would end the clip's line in a trainer's list."""
    lines = (typed or "").replace("\t", " ").splitlines()
    return " ".join(filter(None, map(str.strip, lines))) or None
