"""Tables in text: columns parted by pipes, tabs, commas or semicolons, with or without a header."""

import itertools
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ttsray.core.errors import UsageError
from ttsray.manifests.listing import Listing, NotAManifest, Request, Row, shorten
from ttsray.manifests.names import is_audio, libritts_speaker
from ttsray.manifests.tables.cells import Dialect
from ttsray.manifests.tables.column_orders import (
    AISHELL_LABELS,
    COLUMN_ORDERS,
    guess_columns,
    is_prose,
    same_sentence,
    share,
    split_pinyin,
)
from ttsray.manifests.tables.fields import Fields, plain_name, role_of, span_choices
from ttsray.manifests.tables.lines import Line, read_lines, sample_lines

_SEPARATORS = {"|": "pipes", "\t": "tabs", ";": "semicolons", ",": "commas"}
_MAX_TITLE_LINES = 20
_MAX_COLUMNS = 1000
_PAUSE_MARKS = str.maketrans("", "", "%$")
_QUOTING_HEADERS = {"file_name", "audio_file"}  # Hugging Face and Coqui write theirs with CSV quoting


def open_table(request: Request) -> Listing:
    sample = sample_lines(request.location, request.options)
    if not sample:
        raise NotAManifest(f"{request.location} is empty.")
    dialect, header, top = _find_header(sample, request) or _find_rows(sample, request)
    body = sample[top + bool(header) :]
    if dialect.separator == "\t" and dialect.shows_quoting(body):
        dialect = replace(dialect, quoted=True)
    records = [cells for _, cells in dialect.records(iter(body))]
    rows = [[cell.strip() for cell in cells] for cells in records]
    if not rows:
        raise NotAManifest(f"{request.location} has a header but no rows.")
    if not (header or request.options.columns or request.options.format) and _is_cut_prose(records, dialect.separator):
        rows = [[row[0], dialect.separator.join(row[1:])] for row in rows]
    width = len(header) if header else _usual_width(rows)
    if width > _MAX_COLUMNS:
        raise NotAManifest(f"{request.location} has {width:,} columns, and the limit is {_MAX_COLUMNS:,}.")
    stated = _stated_columns(request, header, width)
    names = stated or header or guess_columns([row for row in rows if len(row) == width], request)
    if header and not stated and len(names) == 3 and dialect.separator == "|" and names[2].startswith("normali"):
        names = [names[0], "raw_text", "text"]  # LJSpeech with a header added
    named = [dict(zip(names, row, strict=False)) for row in rows]
    choices = span_choices(named, request.options.column_choices())
    fields = Fields(["" if name == "_" else name for name in names], choices)
    fields.require(request)

    texts = [row[fields.texts[0]] for row in rows if fields.texts and len(row) > fields.texts[0]]
    aishell = request.options.format == "aishell3" or names == AISHELL_LABELS or share(split_pinyin, texts) > 0.5
    table = _Table(request, replace(dialect, width=len(names)), fields, header, body[0][0], bool(stated), aishell)
    kind = "aishell3" if aishell else next((n for n, c in COLUMN_ORDERS.items() if c == names and len(c) > 2), "table")
    notes = [f"line {number} was taken as a title: {shorten(line, 60)!r}" for number, line in sample[:top][:3]]
    parted = f"{_SEPARATORS[dialect.separator]}, {'with a' if header else 'no'} header"
    return Listing(request.location, f"{kind} ({parted})", fields.describe(), table.rows, notes)


@dataclass
class _Table:
    request: Request
    dialect: Dialect
    fields: Fields
    header: list[str]
    first_line: int
    stated: bool
    aishell: bool

    def rows(self) -> Iterator[Row]:
        lines = read_lines(self.request.location, self.request.options)
        width, name = len(self.fields.names), self.request.location.lower()
        twin = "raw_text" in self.fields.names and not self.header
        guessed_pipes = self.dialect.separator == "|" and not (self.header or self.stated)
        for number, cells in self.dialect.records(itertools.dropwhile(lambda l: l[0] < self.first_line, lines)):  # noqa: E741
            if (
                self.header
                and cells[0].strip().lower() == self.header[0]
                and list(map(plain_name, cells)) == self.header
            ):
                continue  # files that were joined end to end
            row = self.fields.row(number, cells) if len(cells) == width else self._misfit(number, cells)
            if guessed_pipes and len(cells) == width and self.fields.texts[:1] == [width - 1] and _ends_in_prose(cells):
                row.text = row.speaker = None
                row.reject("malformed_row", f"the last pipe may belong to the text: {shorten('|'.join(cells))!r}")
            if twin and row.carried:
                row.carried.pop("raw_text", None)
            if self.aishell:
                _read_aishell(row)
            elif name.endswith(".trans.tsv") and row.audio:
                row.speaker = row.speaker or libritts_speaker(row.audio)
            yield row

    def _misfit(self, number: int, cells: list[str]) -> Row:
        """A row with too many or too few cells is read only where no value can land in the wrong column."""
        fields, separator, found = self.fields, self.dialect.separator, len(cells)
        width = len(fields.names)
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if len(cells) > width and fields.texts == [width - 1]:
            surplus = separator.join(cells[width - 1 :])
            # In a table of two columns, a third could as well be a speaker. Prose puts a space after its marks.
            if self.stated or width > 2 or all(cell.startswith(" ") for cell in cells[width:]):
                cells = [*cells[: width - 1], surplus]
        elif len(cells) < width:
            last_needed = max(fields.audio or 0, min(fields.texts, default=0))
            if len(cells) > last_needed and (last_needed <= 1 or separator == "\t"):
                cells += [""] * (width - len(cells))
        if len(cells) == width:
            return fields.row(number, cells)
        audio = cells[fields.audio or 0].strip() if len(cells) > (fields.audio or 0) else None
        detail = f"{found} column{'s' * (found > 1)}, not {width}: {shorten(separator.join(cells))!r}"
        return Row(number, audio and shorten(audio, 500)).reject("malformed_row", detail)


def _read_aishell(row: Row) -> None:
    if row.audio and row.speaker is None:
        row.speaker = posixpath.basename(row.audio)[:7]
    if row.text and row.carried and "pinyin" in row.carried:  # label_train-set.txt, with its pause marks
        row.text = row.text.translate(_PAUSE_MARKS)
        row.carried["pinyin"] = " ".join(row.carried["pinyin"].translate(_PAUSE_MARKS).split())
    elif row.text and (parts := split_pinyin(row.text)):
        row.text, row.carried = parts[0], {**(row.carried or {}), "pinyin": parts[1]}
    elif row.text:
        row.reject("malformed_row", "characters and pinyin do not alternate")


def _find_header(sample: list[Line], request: Request) -> tuple[Dialect, list[str], int] | None:
    """The dialect, the names, and the number of title lines above them."""
    chosen = {plain_name(name): role for role, name in request.options.column_choices().items() if name}
    for index, (_, line) in enumerate(sample[:_MAX_TITLE_LINES]):
        if line.startswith("|") and line.endswith("|") and line.strip("| "):
            return None  # Markdown
        for separator in _SEPARATORS:
            cells = [cell.strip() for cell in Dialect(separator, True).split(line)][: _MAX_COLUMNS + 1]
            if any(map(is_audio, cells)):
                return None
            names = list(map(plain_name, cells))
            roles = [found for name in names if (found := role_of(name))]
            kinds = {role for role, _ in roles} | {chosen[name] for name in names if name in chosen}
            # One known name is enough if no clip would be called so, or if the clips below have extensions.
            sure = any("_" in name and (role_of(name) or [""])[0] == "audio" for name in names)
            if kinds & {"audio", "id"} and separator in line and (len(kinds) > 1 or sure):
                return Dialect(separator, separator in ",;" or bool(_QUOTING_HEADERS & set(names))), names, index
            if _heads_audio(cells, separator, sample[index + 1 : index + 20], bool(kinds)):
                return Dialect(separator, separator in ",;"), names, index
    return None


def _heads_audio(cells: list[str], separator: str, below: list[Line], has_known_name: bool) -> bool:
    """Whether a line of mere names stands above rows that have audio files."""
    rows = [Dialect(separator, True).split(line) for _, line in below]
    if not has_known_name or not rows or not all(len(cell.split()) <= 3 for cell in cells):
        return False
    return 2 * sum(len(row) == len(cells) and any(is_audio(cell.strip()) for cell in row) for row in rows) > len(rows)


def _find_rows(sample: list[Line], request: Request) -> tuple[Dialect, list[str], int]:
    """The separator that best cuts a file name out of most lines, and the number of title lines."""
    bare_paths = [line.strip() for _, line in sample if "|" not in line and "\t" not in line]
    if 2 * sum(map(is_audio, bare_paths)) > len(sample) and not request.need_text:
        return Dialect("|", False), [], 0
    scores = {}
    for separator in _SEPARATORS:
        dialect = Dialect(separator, separator in ",;")
        top = sum(1 for _ in itertools.takewhile(lambda item: _is_title(item[1], dialect), sample[:_MAX_TITLE_LINES]))  # noqa: B023
        rows = [cells for _, cells in dialect.records(iter(sample[top:]))]
        if rows and 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            scores[dialect, top] = sum(_name_score(row, separator, request) for row in rows if len(row) > 1) / len(rows)
    if scores and max(scores.values()) >= 0.5:
        dialect, top = max(scores, key=lambda found: round(scores[found], 1))
        return dialect, [], top
    if 2 * sum(map(is_audio, bare_paths)) > len(sample):
        return Dialect("|", False), [], 0
    raise NotAManifest(
        f"{request.location} is not a manifest: it is neither JSON nor a table that names audio files. "
        f"Line {sample[0][0]} is {shorten(sample[0][1], 60)!r}."
    )


def _name_score(row: list[str], separator: str, request: Request) -> float:
    """How surely a row names a clip. Prose has commas and semicolons too, so they need more proof."""
    cells = [cell.strip() for cell in row if "|" not in cell and "\t" not in cell.strip()]
    first = row[0].strip()
    if first.startswith(('{"', "[{")):
        return 0
    if cells[:1] == [first] and is_audio(first):
        return 2
    if any(map(is_audio, cells)):
        return 1.5
    if not first or cells[:1] != [first]:
        return 0
    if len(row) == len(request.options.column_order() or ()):
        return 1.3
    if separator in "|\t":
        return 1.2 if " " not in first else float(len(first.split()) <= 6)
    keyed = any(map(str.isdigit, first)) or any(map(is_prose, row[1:]))
    return float(" " not in first and keyed and not row[1].startswith(" ")) * 0.9


def _is_title(line: str, dialect: Dialect) -> bool:
    first, *rest = (cell.strip() for cell in dialect.split(line))
    if is_audio(first) or any(map(is_audio, first.split())):
        return False
    return line.startswith(("# ", "sep=")) or line.strip() == "#" or (not any(rest) and (" " in first or not first))


def _is_cut_prose(records: list[list[str]], separator: str) -> bool:
    """Whether rows of two columns only seem wider, as ``a.wav|either | or`` and ``a.wav,Well, then`` do."""
    wider = [cells for cells in records if len(cells) > 2 and cells[2].strip()]
    if separator == "\t" or not wider or not all(_is_spaced(cells, separator) for cells in wider):
        return False
    if len(wider) == len(records) and all(cells[1].strip() == cells[2].strip() for cells in wider):
        return False
    for column in ([cells[1].strip() for cells in wider], [cells[-1].strip() for cells in wider]):
        if 2 * len(set(column)) <= len(column) or all(cell.replace(".", "").isdigit() for cell in column):
            return False  # speakers or durations
    return not any(is_audio(cell.strip()) for cells in wider for cell in cells[1:])


def _is_spaced(cells: list[str], separator: str) -> bool:
    """Whether the first separator has no space beside it, and the others are spaced as prose spaces them."""
    marks = [(left, right) for left, right in itertools.pairwise(cells[1:]) if right.strip()]
    spaced = all(right.startswith(" ") and (separator != "|" or left.endswith(" ")) for left, right in marks)
    return bool(marks) and spaced and not cells[0].endswith(" ") and not cells[1].startswith(" ")


def _ends_in_prose(cells: list[str]) -> bool:
    """Whether a row may lack a column and have a pipe in its text, as ``b|either | or`` among ``a|anna|Hello``."""
    return len(cells) > 2 and _is_spaced(cells[-3:], "|") and cells[-2].strip() != cells[-1].strip()


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(len(row) for row in rows)
    if len(counts) > 1:
        counts.pop(1, None)
    width = min(counts, key=lambda width: (-counts[width], width))
    longer = [row for row in rows if len(row) == 3][:100]
    if width == 2 and longer and all(same_sentence(*row[1:]) for row in longer):
        return 3  # LJSpeech, with the normalised text given only for some rows
    return width


def _stated_columns(request: Request, header: list[str], width: int) -> list[str] | None:
    options = request.options
    names = options.column_order() or (None if header else COLUMN_ORDERS.get(options.format or ""))
    if not names or len(names) == width:
        return names
    if not options.column_order() and options.format == "ljspeech" and width == 2:
        return ["audio", "text"]
    if len(names) < width and not header and plain_name(names[-1]) == "text":
        return names
    option = f"--columns {options.columns}" if options.column_order() else f"--format {options.format}"
    raise UsageError(
        f"{option} stands for {len(names)} columns, and {request.location} has {width}. "
        "Name each one with --columns, with - for a column to leave out."
    )
