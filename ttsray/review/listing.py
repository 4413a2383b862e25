"""Which clips pass the page's filters, and in what order."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import Cells
from ttsray.review.catalog import Catalog
from ttsray.review.corrected import CorrectedRows

ANY = "any"
SORTS = ("quality", "-second_voice", "-cer", "-duration_s", "duration_s")
"""As ``ttsray show`` names them. Each score has its worst first."""

_ALIKE = ("'’‘ʼ`´", '"“”„«»', "-‐‑–—")


class Filters(NamedTuple):
    flag: str = ""
    """Or ``ANY``, "corrected" or "dropped"."""
    reason: str = ""
    """With one, or ``ANY``, the rejected clips are listed in place of the others."""
    speaker: str = ""
    words: str = ""
    sort: str = ""


class ClipListing:
    """It remembers the last search and the last order, which every page of a list asks for again."""

    def __init__(self, catalog: Catalog) -> None:
        self.sorts = [sort for sort in SORTS if catalog.has_values(sort.removeprefix("-"))]
        self._catalog = catalog
        self._searched: tuple[str, np.ndarray] | None = None
        self._sorted = "", catalog.order

    def listed(self, rows: CorrectedRows, filters: Filters) -> tuple[np.ndarray, np.ndarray]:
        """Rows in the page's order, and which of them pass the filters."""
        catalog, order = self._catalog, self._order(filters.sort)
        passes = (catalog.has_reason if filters.reason else rows.is_listed).copy()
        if filters.reason not in ("", ANY):
            passes &= np.isin(np.arange(len(catalog)), catalog.rejected.get(filters.reason, order[:0]))
        if filters.flag in rows.marks:
            passes &= rows.marks[filters.flag]
        elif filters.flag:
            passes &= self.flagged(rows, catalog.flagged if filters.flag == ANY else [filters.flag])
            order = order if filters.sort else catalog.flagged.get(filters.flag, order)
        if filters.speaker:
            passes &= rows.speaker_rows(filters.speaker)
        if filters.words.strip():
            passes &= self._search(rows, filters.words)
        return order, passes[order]

    def flag_counts(self, rows: CorrectedRows) -> dict[str, int]:
        chosen = {ANY: self.flagged(rows, self._catalog.flagged)}
        chosen |= {flag: self.flagged(rows, [flag]) for flag in self._catalog.flagged} | rows.marks
        return {name: int(np.count_nonzero(marked)) for name, marked in chosen.items()}

    def flagged(self, rows: CorrectedRows, flags: Collection[str]) -> np.ndarray:
        """Which rows have one of these flags, and have not been corrected in that respect."""
        marked = np.zeros(len(self._catalog), bool)
        for flag, numbers in self._catalog.flagged.items():
            if flag in flags:
                marked[numbers[~rows.is_outdated(flag, numbers)]] = True
        return marked

    def wrong(self, rows: CorrectedRows) -> np.ndarray:
        """Which rows a flag keeps from trainers."""
        marked = np.zeros(len(self._catalog), bool)
        for flag, numbers in self._catalog.flagged.items():
            marked[numbers] |= self._catalog.keeps_from_trainers(flag, numbers) & ~rows.is_outdated(flag, numbers)
        return marked

    def _order(self, sort: str) -> np.ndarray:
        """Rows without a value come last."""
        if sort not in self.sorts:
            return self._catalog.order
        if self._sorted[0] != sort:
            values = self._catalog.numbers(sort.removeprefix("-"))
            self._sorted = sort, np.argsort(-values if sort.startswith("-") else values, kind="stable")
        return self._sorted[1]

    def _search(self, rows: CorrectedRows, words: str) -> np.ndarray:
        """The rows whose text has all the words, or whose id has."""
        if not self._searched or self._searched[0] != words:
            stored = [_has_words(self._catalog.strings(name), words) for name in ("text", "id")]
            self._searched = words, np.stack(stored)
        in_text, in_id = self._searched[1].copy()
        in_text[list(rows.texts)] = _has_words(pa.array(rows.texts.values(), pa.string()), words)
        return np.asarray(in_text | in_id)


def _has_words(texts: Cells, words: str) -> np.ndarray:
    rows, found = np.arange(len(texts)), np.zeros(len(texts), bool)
    for word in sorted(set(words.split()), key=len, reverse=True):
        has = pc.match_substring_regex(texts, _pattern(word), ignore_case=True).fill_null(False)
        rows, texts = rows[has.to_numpy(zero_copy_only=False)], texts.filter(has)
    found[rows] = True
    return found


def _pattern(word: str) -> str:
    """A keyboard has one apostrophe, quotation mark and dash, and one way to write an accent. Books have several."""
    spellings = {unicodedata.normalize(form, word) for form in ("NFC", "NFD")}
    return "|".join("".join(map(_any_alike, spelling)) for spelling in spellings)


def _any_alike(character: str) -> str:
    return next((f"[{alike}]" for alike in _ALIKE if character in alike), re.escape(character))
