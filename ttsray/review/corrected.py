"""The rows as the corrections will leave them: what the page shows, and filters by."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import Cells
from ttsray.core.wordmatch import differences
from ttsray.review.catalog import NO_LABEL, Catalog
from ttsray.store.corrections.sheet import NO_CORRECTION, Correction, CorrectionSheet

_LONGEST_MARKED = 5000


class Corrected:
    def __init__(self, catalog: Catalog, sheet: CorrectionSheet) -> None:
        self.catalog, self.sheet = catalog, sheet
        self._codes = {label: code for code, label in enumerate(catalog.labels)}
        self._speakers = catalog.speakers.copy()
        self._texts: dict[int, str] = {}
        self._marks = {name: np.zeros(len(catalog), bool) for name in ("corrected", "dropped")}
        self._short_ids: dict[str, list[str]] = {}
        """For an id of the sources, the file's spellings that lack leading zeros."""
        self._last_search: tuple[str, np.ndarray] | None = None
        self.follow(list(sheet.corrections))

    def follow(self, ids: Sequence[str]) -> None:
        """Take over what the sheet now says of these ids."""
        meant = list(map(self.catalog.with_zeros, ids))
        for id_, whole in zip(ids, meant, strict=True):
            if id_ != whole and id_ not in self._short_ids.setdefault(whole, []):
                self._short_ids[whole].insert(0, id_)
        rows = self.catalog.named(meant)
        names = (self.catalog.values(name, rows) for name in ("id", "recording"))
        for row, id_, recording in zip(rows.tolist(), *names, strict=True):
            self._take(row, self.correction(id_, recording))

    def spellings(self, id_: str) -> list[str]:
        return [id_, *self._short_ids.get(id_, ())]

    def correction(self, id_: str, recording: str | None = None) -> Correction:
        """As a run has it: a clip's own cells go before its recording's, and any drop counts."""
        names = self.spellings(id_) + (self.spellings(recording) if recording else [])
        found = [one for name in names if (one := self.sheet.corrections.get(name))]
        if len(found) < 2:
            return found[0] if found else NO_CORRECTION
        first = Correction(*(next(filter(None, cells), None) for cells in zip(*found, strict=True)))
        return first._replace(drop="yes") if any(one.drop == "yes" for one in found) else first

    def speaker_rows(self, label: str) -> np.ndarray:
        return np.asarray(self._speakers == self._codes.get(label, -1))

    def speaker_counts(self, most: int) -> list[tuple[str, int]]:
        counts, labels = np.bincount(self._speakers), list(self._codes)
        return sorted((labels[code], int(counts[code])) for code in np.argsort(-counts)[:most] if counts[code])

    def mark_counts(self) -> dict[str, int]:
        return {name: int(np.count_nonzero(rows)) for name, rows in self._marks.items()}

    def listed(self, flag: str, speaker: str, words: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the page's order, and which of them pass the filters."""
        order, passes = self.catalog.order, np.ones(len(self.catalog), bool)
        if flag in self._marks:
            passes &= self._marks[flag]
        elif flag:
            order = order[: self.catalog.flagged_count] if flag == "any" else self.catalog.flagged.get(flag, order[:0])
        if speaker:
            passes &= self.speaker_rows(speaker)
        if words.strip():
            passes &= self._search(words)
        return order, passes[order]

    def clip(self, number: int) -> dict[str, Any]:
        row = self.catalog.row(number)
        correction = self.correction(row["id"], row["recording"])
        text, heard = correction.text or row["text"] or "", str(row["asr_text"] or "").strip()
        is_marked = heard and max(len(text), len(heard)) <= _LONGEST_MARKED
        spans = differences(text, heard, row["asr_language"] or row["language"]) if is_marked else []
        return {
            "id": row["id"],
            "text": text,
            "speaker": correction.speaker or row["speaker"] or NO_LABEL,
            "heard": heard,
            "duration_s": row["duration_s"],
            "has_left": number >= self.catalog.kept,
            "flags": self.catalog.flags_of(number),
            "correction": correction._asdict(),
            "text_pieces": list(_pieces(text, [span for span, _ in spans])),
            "heard_pieces": list(_pieces(heard, [span for _, span in spans])),
        }

    def _take(self, row: int, correction: Correction) -> None:
        label = correction.speaker
        self._speakers[row] = self._codes.setdefault(label, len(self._codes)) if label else self.catalog.speakers[row]
        self._marks["corrected"][row] = correction != NO_CORRECTION
        self._marks["dropped"][row] = correction.drop == "yes"
        if correction.text:
            self._texts[row] = correction.text
        else:
            self._texts.pop(row, None)

    def _search(self, words: str) -> np.ndarray:
        """The rows whose text has all the words, or whose id has."""
        if not self._last_search or self._last_search[0] != words:
            stored = [_has_words(self.catalog.strings(name), words) for name in ("text", "id")]
            self._last_search = words, np.stack(stored)
        in_text, in_id = self._last_search[1].copy()
        in_text[list(self._texts)] = _has_words(pa.array(self._texts.values(), pa.string()), words)
        return np.asarray(in_text | in_id)


def _has_words(texts: Cells, words: str) -> np.ndarray:
    rows, found = np.arange(len(texts)), np.zeros(len(texts), bool)
    for word in sorted(set(words.split()), key=len, reverse=True):
        has = pc.match_substring(texts, word, ignore_case=True).fill_null(False)
        rows, texts = rows[has.to_numpy(zero_copy_only=False)], texts.filter(has)
    found[rows] = True
    return found


def _pieces(text: str, spans: Sequence[tuple[int, int]]) -> Iterator[str]:
    """Plain and marked in turn. The browser counts characters otherwise, so it gets no positions."""
    done = 0
    for start, end in spans:
        if end > (start := max(start, done)):
            yield from (text[done:start], text[start:end])
            done = end
    yield text[done:]
