"""A table's separator, its header if it has one, and the title lines above."""

import itertools

from ttsray.core.wording import shorten
from ttsray.sources.listing import NotAManifest, Request
from ttsray.sources.names import is_audio, is_media
from ttsray.sources.tables.cells import Dialect
from ttsray.sources.tables.columns import is_prose
from ttsray.sources.tables.fields import plain_name, role_of
from ttsray.sources.tables.lines import Line

SEPARATORS = {"|": "pipes", "\t": "tabs", ";": "semicolons", ",": "commas"}
MAX_COLUMNS = 1000

_MAX_TITLE_LINES = 20
_QUOTING_HEADERS = {"file_name", "audio_file"}  # Hugging Face and Coqui write theirs with CSV quoting


def find_dialect(sample: list[Line], request: Request) -> tuple[Dialect, list[str], int]:
    """The dialect, the header's names, and the number of title lines."""
    return _find_header(sample, request) or _find_rows(sample, request)


def _find_header(sample: list[Line], request: Request) -> tuple[Dialect, list[str], int] | None:
    chosen = {plain_name(name): role for role, name in request.options.column_choices().items() if name}
    for index, (_, line) in enumerate(sample[:_MAX_TITLE_LINES]):
        if line.startswith("|") and line.endswith("|") and line.strip("| "):
            return None  # Markdown
        for separator in SEPARATORS:
            cells = [cell.strip() for cell in Dialect(separator, True).split(line)][: MAX_COLUMNS + 1]
            if any(map(is_audio, cells)):
                return None
            names = list(map(plain_name, cells))
            roles = list(map(_role, names))
            kinds = set(filter(None, roles)) | {chosen[name] for name in names if name in chosen}
            # One known name is enough if no clip would be called so, or if the clips below have extensions.
            sure = any("_" in name and _role(name) == "audio" for name in names)
            # A table that starts with the text and names no audio, as reported.tsv does, is refused by its header.
            keyed = kinds & {"audio", "id"} or roles[0] == "text"
            if keyed and separator in line and (len(kinds) > 1 or sure):
                return Dialect(separator, separator in ",;" or bool(_QUOTING_HEADERS & set(names))), names, index
            if _heads_audio(cells, separator, sample[index + 1 : index + 20], bool(kinds)):
                return Dialect(separator, separator in ",;"), names, index
    return None


def _role(name: str) -> str | None:
    found = role_of(name)
    return found[0] if found else None


def _heads_audio(cells: list[str], separator: str, below: list[Line], has_known_name: bool) -> bool:
    """Whether a line of mere names stands above rows that have audio files."""
    rows = [Dialect(separator, True).split(line) for _, line in below]
    if not has_known_name or not rows or not all(len(cell.split()) <= 3 for cell in cells):
        return False
    return 2 * sum(len(row) == len(cells) and any(is_media(cell.strip()) for cell in row) for row in rows) > len(rows)


def _find_rows(sample: list[Line], request: Request) -> tuple[Dialect, list[str], int]:
    """The separator that best cuts a file name out of most lines, and the number of title lines."""
    bare_paths = [line.strip() for _, line in sample if "|" not in line and "\t" not in line]
    is_list_of_paths = 2 * sum(map(is_media, bare_paths)) > len(sample)
    if is_list_of_paths and not request.need_text:
        return Dialect("|", False), [], 0
    scores = {}
    for separator in SEPARATORS:
        dialect = Dialect(separator, separator in ",;")
        top = _count_titles(sample, dialect)
        rows = [cells for _, cells in dialect.records(iter(sample[top:]))]
        if rows and 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            scores[dialect, top] = sum(_name_score(row, separator, request) for row in rows if len(row) > 1) / len(rows)
    if scores and max(scores.values()) >= 0.5:
        dialect, top = max(scores, key=lambda found: round(scores[found], 1))
        return dialect, [], top
    if is_list_of_paths:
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
    if cells[:1] == [first] and is_media(first):
        return 2
    if any(map(is_media, cells)):
        return 1.5
    if not first or cells[:1] != [first]:
        return 0
    if len(row) == len(request.options.column_order() or ()):
        return 1.3
    if separator in "|\t":
        return 1.2 if " " not in first else float(len(first.split()) <= 6)
    keyed = any(map(str.isdigit, first)) or any(map(is_prose, row[1:]))
    return float(" " not in first and keyed and not row[1].startswith(" ")) * 0.9


def _count_titles(sample: list[Line], dialect: Dialect) -> int:
    lines = (line for _, line in sample[:_MAX_TITLE_LINES])
    return len(list(itertools.takewhile(lambda line: _is_title(line, dialect), lines)))


def _is_title(line: str, dialect: Dialect) -> bool:
    first, *rest = (cell.strip() for cell in dialect.split(line))
    if is_media(first) or any(map(is_audio, first.split())):
        return False
    return line.startswith(("# ", "sep=")) or line.strip() == "#" or (not any(rest) and (" " in first or not first))
