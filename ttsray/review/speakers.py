"""The overview of the speakers, as the corrections will leave them."""

import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core.nearest import nearest
from ttsray.review.cards import card
from ttsray.review.corrected import CorrectedRows

PAGE_SPEAKERS = 20
_SAMPLES = 3
_LONG_NAME = 8  # it may have two slips


def overview(rows: CorrectedRows, words: str, first: int) -> dict[str, Any]:
    """A page of the speakers whose names have these words, the longest first. A drop moves none of them."""
    labels, codes = rows.labels, rows.speakers[rows.is_listed]
    seconds = np.bincount(codes, rows.durations_s[rows.is_listed], len(labels))
    counts, parts = np.bincount(codes, minlength=len(labels)), list(map(_plain, words.split()))
    ranked = [code for code in np.argsort(-seconds, kind="stable").tolist() if counts[code]]
    if parts:
        ranked = [code for code in ranked if all(part in _plain(labels[code]) for part in parts)]
    first = first if first < len(ranked) else max(len(ranked) - PAGE_SPEAKERS, 0)
    return {
        "speakers": [_speaker(rows, labels[code]) for code in ranked[first : first + PAGE_SPEAKERS]],
        "first": first,
        "total": len(ranked),
        "previous": max(first - PAGE_SPEAKERS, 0) if first else None,
        "next": first + PAGE_SPEAKERS if first + PAGE_SPEAKERS < len(ranked) else None,
    }


def near_name(name: str, labels: Collection[str]) -> str | None:
    """The label that a new name may be a slip for."""
    if name in labels:
        return None
    typed, by_plain = _plain(name), {_plain(label): label for label in labels}
    edits, found = nearest([typed], [pa.array(by_plain, pa.string())]).get(typed, (0, ""))
    allowed = 2 if len(typed) >= _LONG_NAME else 1 if len(typed) > 2 else 0
    return by_plain.get(found) if found and edits <= allowed else None


def _plain(name: str) -> str:
    """Without case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


def _speaker(rows: CorrectedRows, label: str) -> dict[str, Any]:
    own = np.flatnonzero(rows.speaker_rows(label) & rows.is_listed)
    kept = own[~rows.marks["dropped"][own]]
    described = kept if len(kept) else own
    recordings = rows.catalog.recordings
    if recordings is not None:
        described = described[np.argsort(recordings[described], kind="stable")]
    # Spread over the recordings, since a label that mixes two people mostly does so between them.
    places = np.unique((np.arange(_SAMPLES) + 0.5) * len(described) // _SAMPLES).astype(int)
    return {
        "label": label,
        "clips": len(kept),
        "dropped": len(own) - len(kept),
        "duration_s": float(rows.durations_s[described].sum()),
        "recordings": None if recordings is None else len(np.unique(recordings[described])),
        "samples": [card(rows, number) for number in described[places].tolist()],
    }
