"""Lines of a table to cells.

In most speech manifests a quotation mark is text, and often unbalanced, so a CSV reader silently merges their rows.
Here a line is unquoted only if it is well-formed and shows that a CSV writer made it.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ttsray.sources.names import is_audio
from ttsray.sources.tables.lines import Line

_QUOTED = re.compile(r' *"([^"]*+(?:""[^"]*+)*+)" *')
_MAX_LINES_IN_A_CELL = 20
_INDIC = r"[\u0900-\u0963\u0970-\u0b7f]"  # the scripts that end a sentence with a danda, without the danda itself
_PIPE_STOP = re.compile(rf"(?<={_INDIC}) ?(?:\|\|?(?= *$| +[^\x00-\x7f])|\|(?=\||[\"'”’)]))| \|\|?(?= *$)")
_LAST_PIPE_STOP = re.compile(rf"{_INDIC} ?\|(?:\|| *$)")
_EMPTY_CELL_AFTER_STOP = re.compile(r"[।.?!]\|(?:\||$)")
_LINE_END = re.compile(" *$")
_STAND_IN = "\uffff"


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool
    """The format itself has CSV quoting."""

    width: int | None = None
    pipe_stops: bool = False
    """Hindi's full stop, which keyboards lack, is typed as a pipe."""

    def split(self, line: str) -> list[str]:
        """The cells, with their spaces."""
        if self.pipe_stops and _STAND_IN not in line:
            return [cell.replace(_STAND_IN, "|") for cell in self._split(_PIPE_STOP.sub(_hide_stop, line))]
        return self._split(line)

    def shows_pipe_stops(self, sample: list[Line]) -> bool:
        """Sentences end in a pipe, and not because every line does, or because all pipes are set in spaces."""
        lines = [line for _, line in sample if line.partition("|")[2][:1] != " "] if self.separator == "|" else []
        stops = [bool(_LAST_PIPE_STOP.search(line)) for line in lines]
        others = sum(bool(_EMPTY_CELL_AFTER_STOP.search(line)) for line in lines)
        return sum(stops) > others

    def _split(self, line: str) -> list[str]:
        plain = line.split(self.separator)
        if '"' not in line or not (parsed := self.parse(line)):
            return plain
        cells, was_quoted = parsed
        if self.quoted or "\n" in line or (was_quoted[0] and self._is_name(cells[0])):
            return cells
        if len(cells) < len(plain):
            return cells if len(cells) == self.width else plain
        doubled = any(quoted and '"' in cell for cell, quoted in zip(cells, was_quoted, strict=True))
        return cells if doubled or all(was_quoted) else plain

    def shows_quoting(self, sample: list[Line]) -> bool:
        """Excel quotes each cell that has a comma, even between tabs. A writer of prose is never so regular."""
        cells = [cell for _, line in sample for cell in line.split(self.separator) if "," in cell or '"' in cell]
        quoted = [match[1] for cell in cells if (match := _QUOTED.fullmatch(cell))]
        return len(quoted) == len(cells) > 1 and all("," in cell or '"' in cell for cell in quoted)

    def records(self, lines: Iterator[Line]) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line and its cells. Records of empty cells are left out."""
        ahead: list[Line] = []
        while item := (ahead.pop(0) if ahead else next(lines, None)):
            number, line = item
            if line.count('"') % 2 and (self.quoted or self.width):
                ahead += itertools.islice(lines, _MAX_LINES_IN_A_CELL - len(ahead))
                line = self._join(line, ahead)
            if line.strip(self.separator + ' "'):
                yield number, self.split(line)

    def boundary(self, lines: list[Line]) -> int | None:
        """The number of the first line that no open quote can reach, whatever came before these lines."""
        reach = _MAX_LINES_IN_A_CELL
        for index, (number, line) in enumerate(lines[:-_MAX_LINES_IN_A_CELL]):
            if index >= reach:
                return number
            if line.count('"') % 2:
                ahead = lines[index + 1 : index + 1 + _MAX_LINES_IN_A_CELL]
                reach = max(reach, index + 1 + self._join(line, ahead).count("\n"))
        return None

    def _join(self, line: str, ahead: list[Line]) -> str:
        """Close an open quote with the lines that follow, taking them from ``ahead``, unless they are rows."""
        joined = line
        for count, (_, following) in enumerate(ahead, 1):
            if self._is_row(following.split(self.separator)):
                break
            joined += "\n" + following
            if (parsed := self.parse(joined)) and self.width in (None, len(parsed[0])):
                del ahead[:count]
                return joined
        return line

    def _is_row(self, cells: list[str]) -> bool:
        if not self.quoted and (len(cells) >= (self.width or 0) or any(map(is_audio, cells))):
            return True
        numbered = len(cells) > 1 and self._is_name(cells[0]) and any(map(str.isdigit, cells[0]))
        return numbered or is_audio(cells[0].strip(' "'))

    def parse(self, line: str) -> tuple[list[str], list[bool]] | None:
        """The cells as CSV, and which were quoted. None if a quoted cell is not well-formed."""
        cells, was_quoted, position = [], [], 0
        while position <= len(line):
            match = _QUOTED.match(line, position)
            end = match.end() if match else line.find(self.separator, position)
            end = len(line) if end < 0 else end
            cell = match[1].replace('""', '"') if match else line[position:end]
            if line[end : end + 1] not in ("", self.separator) or (not match and cell.lstrip().startswith('"')):
                return None
            cells.append(cell)
            was_quoted.append(bool(match))
            position = end + 1
        return cells, was_quoted

    @staticmethod
    def _is_name(cell: str) -> bool:
        return is_audio(cell) or re.fullmatch(r"[\w/:.-]*\w", cell, re.ASCII) is not None


def _hide_stop(stop: re.Match[str]) -> str:
    """A single word with a pipe right behind it is a speaker's name, unless the line ends there."""
    line = stop.string
    cell = line[line.rfind("|", 0, stop.start()) + 1 : stop.end()]
    return stop[0].replace("|", _STAND_IN) if " " in cell or _LINE_END.match(line, stop.end()) else stop[0]
