"""Whether a transcript is right, given what a recogniser heard, which has errors of its own."""

from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from ttsray.text.wordmatch.aligning import aligned

MOST_CER = 0.3
_FORGIVEN_EDITS = 2
_END_WORDS = 6
_BESIDE_LETTERS = 8


class Judgement(NamedTuple):
    cer: float
    """Edits for each letter of the text as it sounds, at most 1."""
    fault: str | None
    """What is wrong with the text, in words for its user, or None."""


def judge(text: str, heard: str, language: str | None, most_cer: float = MOST_CER) -> Judgement:
    ours, theirs = ([word.sound for word in words] for words in aligned(text, heard, language))
    letters = len("".join(ours))
    edits = Levenshtein.distance("".join(ours), "".join(theirs))
    cer = min(1.0, edits / max(letters, 1))
    if cer > most_cer and (edits > _FORGIVEN_EDITS or cer == 1):
        return Judgement(cer, "other words are spoken" if theirs else "no words were heard")
    for end, left, right in (("start", _backwards(ours), _backwards(theirs)), ("end", ours, theirs)):
        if _overhangs(right, left):
            return Judgement(cer, f"the text lacks words at the {end}")
        if _overhangs(left, right):
            return Judgement(cer, f"the text has unspoken words at the {end}")
    return Judgement(cer, None)


def _backwards(sounds: list[str]) -> list[str]:
    return [sound[::-1] for sound in reversed(sounds)]


def _overhangs(sounds: list[str], others: list[str]) -> bool:
    """Whether the last words have nothing opposite them. A misheard word has, so dropping it saves few edits."""
    other = "".join(others)
    edits = Levenshtein.distance("".join(sounds), other)
    for count in range(1, min(_END_WORDS, len(sounds) - 1) + 1):
        kept, dropped = "".join(sounds[:-count]), "".join(sounds[-count:])
        saved = edits - Levenshtein.distance(kept, other)
        doubt = Levenshtein.distance(kept[-_BESIDE_LETTERS:], other[-_BESIDE_LETTERS:])
        if saved > doubt and 2 * saved > len(dropped):
            return True
    return False
