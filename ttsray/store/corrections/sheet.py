"""The text of a corrections file. Each record is kept as it was written, so an edit changes only its own."""

import csv
import difflib
import io
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ttsray.core.errors import UsageError
from ttsray.store.corrections.cells import from_cell, to_cell

TIMES = ("start_s", "end_s")
NEW_AUDIO = "new_audio"
"""A new value in this column binds a line to the audio that its clip has now."""
_USUAL_FIELDS = ("text", "speaker", "language", "drop")
FIELDS = (*_USUAL_FIELDS, *TIMES, NEW_AUDIO)
MAX_LINES = 1 << 20  # the most that a spreadsheet opens

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 20
_MAX_HEADER_CHARS = 10_000
_MAX_CELL_CHARS = 100_000  # under the limit of the csv module
_DROP = dict.fromkeys(["yes", "true", "1", "1.0", "x"], "yes") | dict.fromkeys(["no", "false", "0", "0.0"], "no")
_OTHER_NAMES = {"transcript": "text", "transcription": "text", "lang": "language", "dropped": "drop"}
_FAILED_FORMULA = re.compile(r"#(NAME\?|VALUE!|REF!|DIV/0!|ERROR!|N/A)|Err:5\d\d")
_PANDAS_NUMBER = re.compile(r"\d+\.0")  # beside an empty cell, speaker 19 is saved so
_NEEDS_QUOTES = re.compile(r'[",;\t|\r\n]')


class Correction(NamedTuple):
    """None changes nothing. ``drop`` is "yes" or "no"."""

    text: str | None = None
    speaker: str | None = None
    language: str | None = None
    drop: str | None = None
    start_s: str | None = None
    end_s: str | None = None
    new_audio: str | None = None


NO_CORRECTION = Correction()
Changes = Mapping[str, Mapping[str, str | None]]
"""By id and field. None takes a correction back."""


class CorrectionSheet:
    def __init__(self, text: str, name: str) -> None:
        self.corrections: dict[str, Correction] = {}
        """By id. Where rows share one, each filled cell of a later row counts."""
        self._name = name
        self._places: dict[str, tuple[int, ...]] = {}
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise too_large(name)
        lines = _lines(text) if text.strip(_SEPARATORS + " \r\n") else [",".join(["id", *_USUAL_FIELDS]) + "\r\n"]
        self._check_lengths(lines)
        self._top, self._separator = self._find_header(lines)
        lines = _unwrapped(lines, self._top, self._separator)
        header = lines[self._top]
        self._newline = header.removeprefix(header.rstrip("\r\n")) or "\r\n"
        lines[-1] += "" if lines[-1].endswith(("\r", "\n")) else self._newline
        self._records = lines[: self._top + 1]
        self._names = _names(lines[self._top], self._separator)
        self._check_header()
        self._at = {name: self._names.index(name) for name in ("id", *FIELDS) if name in self._names}
        for line, record, cells in self._read(lines, self._top + 1):
            self._take(line, record, cells)
            self._records.append(record)

    def text(self) -> str:
        return "".join(self._records)

    def lines(self) -> dict[str, int]:
        """The number of each id's last line."""
        starts = list(itertools.accumulate((len(_lines(record)) for record in self._records), initial=1))
        return {id_: starts[self._places[id_][-1]] for id_ in self.corrections}

    def change(self, changes: Changes) -> None:
        for field in FIELDS:
            if field not in self._at and any(field in fields for fields in changes.values()):
                self._add_column(field)
        for id_, fields in changes.items():
            if id_ not in self._places:
                self._places[id_] = (len(self._records),)
                self._records.append("")
            places = self._places[id_]
            for place in places:
                self._rewrite(place, id_, fields if place == places[-1] else dict.fromkeys(fields))
            self.corrections[id_] = self.corrections.get(id_, NO_CORRECTION)._replace(**fields)
            if self.corrections[id_] == NO_CORRECTION:
                del self.corrections[id_]

    def _check_lengths(self, lines: list[str]) -> None:
        for number, line in enumerate(lines, 1):
            if len(line) > _MAX_CELL_CHARS:
                raise self._too_long(number)

    def _too_long(self, line: int) -> UsageError:
        return self._fault(line, f"a row may hold {_MAX_CELL_CHARS:,} characters at most. Shorten or delete this one")

    def _find_header(self, lines: list[str]) -> tuple[int, str]:
        for top, line in enumerate(lines[: _MAX_TITLE_LINES + 1]):
            if len(line) >= _MAX_HEADER_CHARS:
                continue
            for separator in _SEPARATORS:
                names = _names(line, separator)
                if "id" in names and any(field in names for field in FIELDS):
                    return top, separator
        first = next(line.strip() for line in lines if line.strip())
        raise UsageError(
            f"{self._name} has no header: a line that names the column id, and any of {', '.join(FIELDS)}. "
            f"It starts with {first[:60]!r}."
        )

    def _check_header(self) -> None:
        absent = [field for field in _USUAL_FIELDS if field not in self._names]
        for name in self._names:
            if name in ("id", *FIELDS) and self._names.count(name) > 1:
                raise self._fault(self._top + 1, f"two columns are named {name}. Rename or delete one")
            near = difflib.get_close_matches(_OTHER_NAMES.get(name, name), absent, 1, 0.8)
            if near:
                advice = f"Name it {near[0]} or, if it is for your own use, something like my_{name}_notes"
                raise self._fault(self._top + 1, f"the column {name!r} would change nothing. {advice}")

    def _read(self, lines: list[str], start: int) -> Iterator[tuple[int, str, list[str]]]:
        """Each record's line number, text and cells."""
        while start < len(lines):
            end, cells = start + 1, None
            if '"' in lines[start]:
                rest = map(lines.__getitem__, range(start, len(lines)))
                reader = csv.reader(rest, delimiter=self._separator, skipinitialspace=True, strict=True)
                try:
                    cells, end = next(reader), start + reader.line_num
                except csv.Error:
                    if self._separator in ",;":  # between tabs or pipes, people type a quotation mark as text
                        advice = 'Put the whole cell in quotes, and double those inside it: """Yes,"" he said."'
                        raise self._fault(start + 1, f"a quoted cell does not end at a separator. {advice}") from None
            yield start + 1, "".join(lines[start:end]), cells or lines[start].rstrip("\r\n").split(self._separator)
            start = end

    def _take(self, line: int, record: str, cells: list[str]) -> None:
        if len(record) > _MAX_CELL_CHARS:
            raise self._too_long(line)
        if any(map(str.strip, cells[len(self._names) :])) or self._is_cut_text(record, cells):
            raise self._fault(line, f"a {self._separator!r} seems to cut a cell in two. Put that cell in quotes")
        ours = {name: cells[at].strip() for name, at in self._at.items() if at < len(cells)}
        found = {name: cell for name, cell in ours.items() if cell}
        is_header_again = all(found.get(name, "").lower() == name for name in self._at)
        if not found or is_header_again:
            return
        for name, cell in found.items():
            if _FAILED_FORMULA.fullmatch(cell):
                advice = "Type it again, with an apostrophe first"
                raise self._fault(line, f"the {name} is {cell}: a spreadsheet took it for a formula. {advice}")
            found[name] = from_cell(cell[:-2] if name == "speaker" and _PANDAS_NUMBER.fullmatch(cell) else cell)
        id_ = found.pop("id", None)
        if not id_:
            raise self._fault(line, "the id is empty. Name the clip, or delete the row")
        if drop := found.get("drop"):
            if drop.lower() not in _DROP:
                raise self._fault(line, f"drop is {drop[:40]!r}. Write yes, true, 1 or x; or no, false or 0")
            found["drop"] = _DROP[drop.lower()]
        found |= {name: self._time(line, name, found[name]) for name in TIMES if name in found}
        self._places[id_] = (*self._places.get(id_, ()), len(self._records))
        if found:
            earlier = self.corrections.get(id_)
            self.corrections[id_] = earlier._replace(**found) if earlier else Correction(**found)

    def _time(self, line: int, name: str, cell: str) -> str:
        try:
            seconds = float(cell.replace(",", "."))
        except ValueError:
            seconds = math.nan
        if not 0 <= seconds < math.inf:
            raise self._fault(line, f"{name} is {cell[:40]!r}. Write the seconds from the file's start, such as 12.5")
        return str(seconds)

    def _is_cut_text(self, record: str, cells: list[str]) -> bool:
        """Typed without quotes, the end of "Hello, world." would become a speaker."""
        at = self._at.get("text", len(cells))
        if self._separator not in ",;" or at + 1 >= len(cells) or '"' in record or not cells[at][:1].strip():
            return False
        following = cells[at + 1].rstrip()
        return following[:1] == " " and (len(cells) != len(self._names) or following[-1] in ".!?")

    def _add_column(self, field: str) -> None:
        self._at[field] = len(self._names)
        self._names.append(field)
        self._records[self._top] = self._records[self._top].rstrip("\r\n") + self._separator + field + self._newline

    def _rewrite(self, place: int, id_: str, fields: Mapping[str, str | None]) -> None:
        cells = next(self._read(_lines(self._records[place]), 0))[2] if self._records[place] else []
        cells = [cell.strip() for cell in cells] + [""] * (len(self._names) - len(cells))
        for field, value in fields.items():
            cells[self._at[field]] = to_cell(value or "")
        cells[self._at["id"]] = ""
        is_needed = any(cells)
        cells[self._at["id"]] = to_cell(id_)
        self._records[place] = self._separator.join(map(_quoted, cells)) + self._newline if is_needed else ""

    def _fault(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self._name}, line {line}: {cause}.")


def too_large(name: str) -> UsageError:
    return UsageError(f"{name} may hold 64 MB and {MAX_LINES:,} lines at most. Make so many changes in the manifest.")


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _names(line: str, separator: str) -> list[str]:
    """A column of ours may be written in words, as "Start (s)" is."""
    names = [cell.strip().strip('#",;').strip().lower() for cell in _cells(line, separator)]
    joined = ["_".join(re.findall(r"\w+", name)) for name in names]
    return [ours if ours in (*TIMES, NEW_AUDIO) else name for name, ours in zip(names, joined, strict=True)]


def _unwrapped(lines: list[str], top: int, separator: str) -> list[str]:
    """A spreadsheet that is set to another separator takes each line for a cell, and quotes or pads it on saving."""
    other = ";" if separator == "," else ","
    header = lines[top].rstrip("\r\n")
    whole = re.compile(rf'"[^"]*{re.escape(separator)}""(?:[^"]|"")*+"[\r\n]*')
    try:
        if header.endswith(other) or (any(map(whole.fullmatch, lines)) and all(map(_is_one_cell, lines))):
            rows = csv.reader(lines, delimiter=other, strict=True)
            return _lines("".join(other.join(cells).rstrip(other) + "\n" for cells in rows))
    except csv.Error:
        pass  # no spreadsheet wrote this
    return lines


def _is_one_cell(line: str) -> bool:
    return '"' not in line or line.startswith('"')
