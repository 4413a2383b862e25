"""All that the page shows of one clip."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ttsray.core.rows import TEXT_RULES
from ttsray.review.corrected import CorrectedRows
from ttsray.review.sound import LONGEST_PLAYED_S, MARGIN_S, has_sound
from ttsray.review.tables import SCORES
from ttsray.text.wordmatch import differences
from ttsray.text.words import UNWRITTEN_SPEECH

_LONGEST_MARKED = 5000
_ABOUT_TEXT = (*TEXT_RULES, UNWRITTEN_SPEECH, "empty_text")
# The other reasons are faults of a file or of a source's row, which no correction mends.
_OVERRULABLE = (
    *("too_short", "too_long", "no_pause", "two_voices", "other_language", "too_many_tokens", "unknown_characters"),
    *_ABOUT_TEXT,
)


def card(rows: CorrectedRows, number: int) -> dict[str, Any]:
    row, correction = rows.catalog.row(number), rows.correction(number)
    text, heard = correction.text or row["text"] or "", str(row["asr_text"] or "").strip()
    is_marked = text and heard and max(len(text), len(heard)) <= _LONGEST_MARKED
    spans = differences(text, heard, row["asr_language"] or row["language"]) if is_marked else []
    start_s, end_s = rows.span_s(number)
    is_timed = has_sound(row) and 0 < end_s - start_s <= LONGEST_PLAYED_S - 2 * MARGIN_S
    flags = [flag for flag in rows.catalog.flags_of(number) if not rows.is_outdated(flag["flag"], number)]
    return {
        "id": row["id"],
        "text": text,
        "speaker": rows.speaker_of(number),
        "heard": heard,
        "start_s": start_s,
        "end_s": end_s,
        "scores": {name: row[name] for name in SCORES if row[name] is not None and math.isfinite(row[name])},
        "has_sound": has_sound(row),
        "can_cut": is_timed,
        "has_left": number >= rows.catalog.kept,
        "is_rejected": not rows.is_listed[number],
        "rejection": _rejection(row, text),
        "flags": flags,
        "is_wrong": any(rows.catalog.keeps_from_trainers(flag["flag"], number) for flag in flags),
        "correction": correction._asdict(),
        "text_pieces": list(_pieces(text, [span for span, _ in spans])),
        "heard_pieces": list(_pieces(heard, [span for _, span in spans])),
    }


def can_let_in(row: dict[str, Any]) -> bool:
    is_whole_recording = row["id"] == row["recording"]
    return row["reason"] in _OVERRULABLE and not is_whole_recording


def needs_text(row: dict[str, Any]) -> bool:
    """A run would refuse the same text again. Voices that a recognised clip mixes were marked in its subtitles."""
    is_about_text = row["reason"] in _ABOUT_TEXT or (row["reason"] == "two_voices" and row["asr_text"])
    return bool(is_about_text and not row["text"])


def _rejection(row: dict[str, Any], text: str) -> dict[str, Any] | None:
    if not row["reason"]:
        return None
    return {
        "reason": row["reason"],
        "detail": row["detail"],
        "can_let_in": can_let_in(row),
        "needs_text": not text and needs_text(row),
    }


def _pieces(text: str, spans: Sequence[tuple[int, int]]) -> Iterator[str]:
    """Plain and marked in turn. The browser counts characters otherwise, so it gets no positions."""
    done = 0
    for start, end in spans:
        start = max(start, done)
        if end > start:
            yield from (text[done:start], text[start:end])
            done = end
    yield text[done:]
