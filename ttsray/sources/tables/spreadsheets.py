"""A list of pipes or tabs that a spreadsheet opened as CSV and saved again.

The sheet cut each line at its commas. Saving, it padded the short lines and quoted some of the pieces.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ttsray.sources.tables.cells import Dialect
from ttsray.sources.tables.lines import SAMPLE_LINES, Line


@dataclass(frozen=True)
class Spreadsheet:
    csv: Dialect
    padded: bool

    def restore(self, lines: Iterable[Line]) -> Iterator[Line]:
        """The lines as they were before."""
        mark = self.csv.separator
        for number, line in lines:
            if '"' in line and (parsed := self.csv.parse(line)):
                line = mark.join(parsed[0])
            line = line.rstrip(mark) if self.padded else line
            if line.strip():
                yield number, line

    def note(self) -> str:
        lost = f" A text's own last {self.csv.separator!r} cannot be told from padding." if self.padded else ""
        undone = "padding and quoting" if self.padded else "quoting"
        return f"a spreadsheet saved this list: its {undone} were undone.{lost}"


def find_sheet(sample: list[Line]) -> Spreadsheet | None:
    sheets = filter(None, (_sheet(sample, Dialect(mark, quoted=True)) for mark in ",;"))
    return max(sheets, key=lambda sheet: sheet.padded, default=None)


def _sheet(sample: list[Line], csv: Dialect) -> Spreadsheet | None:
    parsed = [found for _, line in sample if (found := csv.parse(line))]
    rows = [(cells, quoted[0]) for cells, quoted in parsed if "|" in cells[0] or "\t" in cells[0]]
    if 2 * len(rows) <= sum(bool(line.strip(csv.separator)) for _, line in sample):
        return None
    widths = {len(cells) for cells, _ in parsed}
    short = sum(not cells[-1] for cells, _ in rows)
    # The widest line has no padding, though it may come after the sample. No sentence ends in two commas.
    even = len(widths) == 1 and len(parsed) >= 0.9 * len(sample)
    even &= short > 0 and (short < len(parsed) or len(sample) == SAMPLE_LINES)
    padded = even or 5 * sum(cells[-2:] == ["", ""] for cells, _ in rows) > len(rows)
    return Spreadsheet(csv, padded) if padded or any(quoted for _, quoted in rows) else None
