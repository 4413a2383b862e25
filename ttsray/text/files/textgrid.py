"""Praat's TextGrid. Its long and its short form are the same strings and numbers, and all between them is comment."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ttsray.text.files.cue import BadFormatError, Cue

_VALUE = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])(-?\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)(?!\S)|![^\n]*', re.IGNORECASE)
_NOT_WORDS = re.compile(
    r"(?<![a-z])(phone\w*|syll\w*|tones?|segments?|ipa|kan-mau|^mau$|notes?|comments?|gloss|translation|silences)(?![a-z])",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[\W_]*\b(words?|text|utterances?|sentences?|transcript\w*|ortho\w*)\b", re.IGNORECASE)
_SILENCES = ("", "sil", "sp", "<sil>", "<eps>", "<p:>", "_")
_SHARED_BY_LAYERS = 0.6
_MOST_TIERS = 100


class _Tier(NamedTuple):
    name: str
    cues: list[Cue]


def read_textgrid(text: str) -> list[Cue]:
    try:
        tiers = [tier for tier in _tiers(text) if tier.cues and not _NOT_WORDS.search(tier.name)]
    except (ValueError, OverflowError):
        raise BadFormatError("is no whole TextGrid. In Praat, save it as a text file") from None
    if not tiers:
        raise BadFormatError("has no tier of words")
    if len(tiers) > _MOST_TIERS:
        raise BadFormatError(f"has more than the limit of {_MOST_TIERS} tiers")
    spoken = _one_for_each_speaker(tiers)
    cues = []
    for tier in spoken:
        # The name of a lone tier may as well say what it holds as who speaks.
        speaker = _WORDS.sub("", tier.name).strip() if len(spoken) > 1 else None
        cues += [cue._replace(speaker=speaker) for cue in tier.cues]
    return sorted(cues, key=lambda cue: cue.start_s)


def _tiers(text: str) -> Iterator[_Tier]:
    values = (found for found in _VALUE.finditer(text) if found.lastindex)

    def string() -> str:
        if (found := next(values, None)) is None or found[1] is None:
            raise ValueError
        return found[1].replace('""', '"').strip()

    def number() -> float:
        if (found := next(values, None)) is None or found[2] is None:
            raise ValueError
        return float(found[2].replace(",", "."))

    _file_type, _object_class, _start, _end = string(), string(), number(), number()
    for _ in range(int(number())):
        kind, name, _start, _end, count = string(), string(), number(), number(), int(number())
        if kind == "IntervalTier":
            cues = [Cue(number(), number(), string(), None) for _ in range(count)]
            yield _Tier(name, [cue for cue in cues if cue.text not in _SILENCES])
        else:
            for _ in range(count):
                _time, _mark = number(), string()


def _one_for_each_speaker(tiers: list[_Tier]) -> list[_Tier]:
    """People take turns, whereas a tier of sentences and one of their words cover the same time. The first stays."""
    kept: list[_Tier] = []
    for tier in tiers:
        if all(_shared(tier, earlier) < _SHARED_BY_LAYERS for earlier in kept):
            kept.append(tier)
    return kept


def _shared(one: _Tier, other: _Tier) -> float:
    """The part of the fuller tier's time that the other covers too."""
    shared_s, covered_to_s = 0.0, 0.0
    for cue in sorted(one.cues + other.cues, key=lambda cue: cue.start_s):
        shared_s += max(min(cue.end_s, covered_to_s) - cue.start_s, 0)
        covered_to_s = max(covered_to_s, cue.end_s)
    fuller_s = max(sum(cue.end_s - cue.start_s for cue in tier.cues) for tier in (one, other))
    return shared_s / fuller_s if fuller_s > 0 else 1
