"""Tables in text: columns parted by pipes, tabs, commas or semicolons, with or without a header."""

import itertools
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ttsray.core.errors import UsageError
from ttsray.core.wording import counted, shorten
from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.names import is_audio, libritts_speaker
from ttsray.sources.tables.cells import Dialect
from ttsray.sources.tables.column_orders import (
    AISHELL_LABELS,
    COLUMN_ORDERS,
    Guess,
    guess_columns,
    split_pinyin,
)
from ttsray.sources.tables.columns import same_sentence, share
from ttsray.sources.tables.dialects import MAX_COLUMNS, SEPARATORS, find_dialect
from ttsray.sources.tables.fields import Fields, plain_name, span_choices
from ttsray.sources.tables.lines import ByteSpan, Line, read_lines, sample_lines
from ttsray.sources.tables.spreadsheets import find_sheet

_LONG_SAMPLE_ROWS = 50_000
_PAUSE_MARKS = str.maketrans("", "", "%$")


def open_table(request: Request) -> Listing:
    sample = sample_lines(request.location, request.options)
    if sheet := find_sheet(sample):
        sample = list(sheet.restore(sample))
    if not sample:
        raise NotAManifest(f"{request.location} is empty.")
    dialect, header, top = find_dialect(sample, request)
    body = sample[top + bool(header) :]
    if dialect.separator == "\t" and dialect.shows_quoting(body):
        dialect = replace(dialect, quoted=True)
    if dialect.shows_pipe_stops(body):
        dialect = replace(dialect, pipe_stops=True)

    first = body[0][0] if body else 0

    def restored(lines: Iterable[Line]) -> Iterator[Line]:
        return sheet.restore(lines) if sheet else iter(lines)

    def lines(span: ByteSpan | None = None) -> Iterator[Line]:
        found = read_lines(request.location, request.options, span)
        return restored(itertools.dropwhile(lambda line: line[0] < first, found))

    def long_column(index: int) -> list[str]:
        found = itertools.islice(dialect.records(lines()), _LONG_SAMPLE_ROWS)
        return [cells[index].strip() for _, cells in found if len(cells) == width]

    records = [cells for _, cells in dialect.records(iter(body))]
    rows = [[cell.strip() for cell in cells] for cells in records]
    if not rows:
        raise NotAManifest(f"{request.location} has a header but no rows.")
    if not (header or request.options.columns or request.options.format) and _is_cut_prose(records, dialect.separator):
        rows = [[row[0], dialect.separator.join(row[1:])] for row in rows]
    width = len(header) if header else _usual_width(rows)
    if width > MAX_COLUMNS:
        raise NotAManifest(f"{request.location} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    stated = _stated_columns(request, header, width)
    guess = Guess(stated or header)
    if not guess.names:
        guess = guess_columns([row for row in rows if len(row) == width], request, long_column)
    names = guess.names
    if header and not stated and len(names) == 3 and dialect.separator == "|" and names[2].startswith("normali"):
        names = [names[0], "raw_text", "text"]  # LJSpeech with a header added
    named = [dict(zip(names, row, strict=False)) for row in rows]
    choices = span_choices(named, request.options.column_choices())
    fields = Fields(["" if name == "_" else name for name in names], choices)
    fields.require(request, has_text=guess.lacks_text is not None)

    texts = [row[fields.texts[0]] for row in rows if fields.texts and len(row) > fields.texts[0]]
    aishell = request.options.format == "aishell3" or names == AISHELL_LABELS or share(split_pinyin, texts) > 0.5
    no_text = guess.lacks_text if request.need_text else None
    table = _Table(request, replace(dialect, width=len(names)), fields, header, lines, bool(stated), aishell, no_text)
    kind = "aishell3" if aishell else _kind_of(names)
    notes = [f"line {number} was taken as a title: {shorten(line, 60)!r}" for number, line in sample[:top][:3]]
    if sheet:
        notes.append(sheet.note())
    if dialect.pipe_stops:
        notes.append("a pipe that ends a sentence was kept in the text, as its full stop")
    parted = f"{SEPARATORS[dialect.separator]}, {'with a' if header else 'no'} header"
    return Listing(
        request.location,
        f"{kind} ({parted})",
        fields.describe(),
        table.rows,
        notes + guess.notes,
        lacks_text=bool(no_text),
        least_rows=len(rows),
        records=lambda: table.dialect.records(lines()),
        boundary=lambda lines: table.dialect.boundary(list(restored(lines))),
    )


@dataclass
class _Table:
    request: Request
    dialect: Dialect
    fields: Fields
    header: list[str]
    lines: Callable[[ByteSpan | None], Iterator[Line]]
    stated: bool
    aishell: bool
    no_text: str | None

    def rows(self, span: ByteSpan | None = None) -> Iterator[Row]:
        width = len(self.fields.names)
        is_libritts = self.request.location.lower().endswith(".trans.tsv")
        drops_raw_text = "raw_text" in self.fields.names and not self.header
        guessed_pipes = self.dialect.separator == "|" and not (self.header or self.stated)
        last_pipe_unsure = guessed_pipes and self.fields.texts[:1] == [width - 1]
        for number, cells in self.dialect.records(self.lines(span)):
            if self.header and self._is_header(cells):
                continue  # files that were joined end to end
            row = self.fields.row(number, cells) if len(cells) == width else self._misfit(number, cells)
            if last_pipe_unsure and len(cells) == width and _ends_in_prose(cells):
                row.text = row.speaker = None
                row.reject("malformed_row", f"the last pipe may belong to the text: {shorten('|'.join(cells))!r}")
            if self.no_text:
                row.reject("empty_text", self.no_text)
            if drops_raw_text and row.carried:
                row.carried.pop("raw_text", None)
            if self.aishell:
                _read_aishell(row)
            elif is_libritts and row.audio:
                row.speaker = row.speaker or libritts_speaker(row.audio)
            yield row

    def _is_header(self, cells: list[str]) -> bool:
        """The first test is the cheap one."""
        return cells[0].strip().lower() == self.header[0] and list(map(plain_name, cells)) == self.header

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
        detail = f"{counted(found, 'column')}, not {width}: {shorten(separator.join(cells))!r}"
        return Row(number, audio and shorten(audio, 500)).reject("malformed_row", detail)


def _kind_of(names: list[str]) -> str:
    """Two columns say nothing of where a table is from."""
    return next((kind for kind, order in COLUMN_ORDERS.items() if order == names and len(names) > 2), "table")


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
    spaced = len(cells) > 2 and cells[-1][:1] == " " and _is_spaced(cells[-3:], "|")
    return spaced and cells[-2].strip() != cells[-1].strip()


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
