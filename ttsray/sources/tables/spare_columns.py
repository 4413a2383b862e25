"""Columns that stand where a speaker or a text would, and are neither."""

import math
import re
import statistics
from collections.abc import Callable, Sequence

from ttsray.sources.names import TRANSCRIPT_SUFFIXES
from ttsray.sources.tables.columns import NUMBER, ColumnCells, is_prose, same_sentence, share

_LENGTHS: tuple[Callable[[str], int], ...] = (len, lambda text: len(text.split()), lambda text: len(text.encode()))
_CODE = re.compile(r"[A-Za-z_-]*\d[A-Za-z0-9_-]*")
_FILE = re.compile(r"\S+\.(npy|npz|pt|pth|pkl|h5|json|textgrid|srt|vtt|wav|flac|mp3|txt|lab)", re.IGNORECASE)
_FRACTION = re.compile(r"-?\d+[.,](?!0$)\d+")
_VERDICT = re.compile(
    r"ok(ay)?|(un)?(checked|verified|reviewed)|approved|done|todo|redo|keep|good|fine|bad|clean|noisy|yes|no|true|false",
    re.IGNORECASE,
)
_SAMPLE_COUNT = re.compile(r"[1-9]\d{4,6}")
_TIME = re.compile(r"\d\d?(:\d\d){2}([.,]\d+)?|\d\d?:\d\d\.\d+")


def why_no_speaker(
    column: ColumnCells, audio: ColumnCells, texts: ColumnCells | None, whole: Callable[[], ColumnCells]
) -> str | None:
    """``whole`` gives more of the column than the sample has."""
    filled = [cell for cell in column if cell]
    if max(share(test, column) for test in (_FILE.fullmatch, _TIME.fullmatch, _FRACTION.fullmatch)) > 0.3:
        return "holds file names, times or scores"
    if _is_in_paths(column, audio):
        return None
    if texts and _follows_from([(cell, text) for cell, text in zip(column, texts, strict=True) if cell and text]):
        return "follows from the text"
    if share(_is_sentence, column) > 0.5 and 2 * len(set(filled)) > len(filled):
        return "holds sentences"
    sparse = 2 * len(filled) < len(column)
    if share(_VERDICT.fullmatch, column) > 0.5 or (sparse and share(is_prose, column) > 0):
        return "holds remarks"
    if len(set(filled)) == len(filled) > 2 and all(map(_SAMPLE_COUNT.fullmatch, filled)) and _is_ever_new(whole(), 3):
        return "seems to count samples"
    # A shuffled corpus of many speakers also starts with a new one on nearly every row.
    if _is_ever_new(filled) and _is_ever_new([cell for cell in whole() if cell]):
        return "has a new value on nearly every row"
    return None


def why_no_text(column: ColumnCells) -> str | None:
    """What the column seems to be, if nobody would say its values."""
    if share(lambda cell: cell.endswith(TRANSCRIPT_SUFFIXES), column) > 0.5:
        return None  # each row's text is read from its file
    for test, kind in (
        (str.isdecimal, "speaker numbers or counts"),
        (lambda cell: NUMBER.fullmatch(cell.removeprefix("-")), "durations or scores"),
        (_TIME.fullmatch, "times"),
        (_CODE.fullmatch, "speaker codes or ids"),
        (_FILE.fullmatch, "the names of other files"),
    ):
        if share(test, column) > 0.9:
            return kind
    return None


def _is_sentence(cell: str) -> bool:
    """Unlike ``old man`` or ``Anna K.``."""
    return len(cell.split()) > 3 or (cell.endswith((".", "!", "?", "。", "！", "？", "।")) and not cell.istitle())


def _is_ever_new(values: ColumnCells, fewest: int = 30) -> bool:
    distinct = len(set(values))
    return distinct == len(values) >= fewest or (len(values) >= 50 and distinct > 0.9 * len(values))


def _is_in_paths(column: ColumnCells, audio: ColumnCells) -> bool:
    def occurs(value: str, path: str) -> bool:
        return value in re.findall(r"\d+", path) if value.isdigit() else value.lower() in path.lower()

    found = [occurs(value, path) for value, path in zip(column, audio, strict=True) if value]
    return sum(found) > 0.9 * len(found)


def _follows_from(pairs: Sequence[tuple[str, str]]) -> bool:
    if len({value for value, _ in pairs}) < 2:
        return False
    if not all(NUMBER.fullmatch(value) and len(value) < 20 for value, _ in pairs):
        return statistics.fmean(same_sentence(*pair) for pair in pairs[:100]) > 0.5
    values = [float(value.replace(",", ".")) for value, _ in pairs]
    for length in _LENGTHS:
        if statistics.fmean(value == length(text) for value, (_, text) in zip(values, pairs, strict=True)) > 0.9:
            return True
    # A count of frames, samples or tokens grows with the text. A few speakers may differ in that by chance.
    lengths = [len(text) for _, text in pairs]
    if len(set(values)) < max(4, min(len(pairs) // 2, 10)) or len(set(lengths)) < 2:
        return False
    return statistics.correlation(values, lengths) > max(0.7, math.tanh(3.3 / math.sqrt(len(pairs) - 3)))
