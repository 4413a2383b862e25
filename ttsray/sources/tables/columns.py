"""Plain tests of a column and its cells."""

import difflib
import re
from collections.abc import Callable, Sequence
from statistics import fmean

ColumnCells = Sequence[str]

NUMBER = re.compile(r"\d+([.,]\d+)?")

_SENTENCE_END = re.compile(r"[.!?,;:…。！？，、；।؟][\"'”’»」)]*$")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{4}")


def share(test: Callable[[str], object], column: ColumnCells) -> float:
    """The share of the filled cells that pass."""
    filled = [cell for cell in column if cell]
    return fmean(bool(test(cell)) for cell in filled) if filled else 0.0


def same_sentence(raw: str, normalised: str) -> bool:
    first, second = (re.findall(r"\w+", cell[:200].lower()) for cell in (raw, normalised))
    if first == second:
        return True
    if not (is_prose(raw) and is_prose(normalised)):
        return False
    if 3 * len(set(first) & set(second)) >= len(set(first)):
        return True
    return difflib.SequenceMatcher(None, raw[:200], normalised[:200]).ratio() > 0.55


def is_prose(cell: str) -> bool:
    """Unlike ``anna``, ``Mary Jane`` or ``speaker 2``."""
    words = [word for word in cell[:200].split() if not word.isdigit()]
    if len(words) > 3 or (len(words) > 1 and not all(word.istitle() for word in words)):
        return True
    return bool(_SENTENCE_END.search(cell[-8:]) or _UNSPACED_SCRIPT.search(cell))
