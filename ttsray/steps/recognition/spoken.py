"""Which language each clip of a recording is in, from the recogniser's guesses at all of them.

One clip's guess is often wrong, the more so the shorter it is. So a clip has its recording's language unless the
recogniser all but rules that out, and another language counts only once several seconds are surely in it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ttsray.steps.recogniser import Settled
from ttsray.text.languages import LANGUAGES

_SURE = 0.9
_SURE_S = 4
"""A recording has a language if clips of this length together are that surely in it."""
_TELLING_S = 10
"""A recording with less speech has its source's usual language, unless it is surely in another."""
_RULED_OUT = 0.25
"""A clip rules out a language that has less than this share of the probability of its likeliest one."""

_SPOKEN_ALIKE = [{"hi", "ur"}, {"bs", "hr", "sr"}, {"id", "ms"}, {"nn", "no"}]
"""Written standards of one spoken language. No guess tells them apart."""
_WELL_KNOWN = {
    *("ar", "de", "el", "en", "es", "fi", "fr", "he", "hu", "it", "ja"),
    *("ko", "nl", "pl", "pt", "ro", "ru", "sv", "th", "tr", "vi", "zh"),
}
"""Whisper has heard much of these. It may take any other for a neighbour throughout, as Galician for Spanish."""


class GuessedClip(NamedTuple):
    duration_s: float
    probabilities: dict[str, float]

    def probability(self, code: str) -> float:
        return sum(self.probabilities.get(alike, 0) for alike in _alike(code))

    @property
    def likeliest(self) -> str:
        return max(self.probabilities, key=lambda code: (self.probability(code), self.probabilities[code]))

    @property
    def is_sure(self) -> bool:
        return self.probability(self.likeliest) >= _SURE

    def rules_out(self, code: str) -> bool:
        """Guesses scatter over speech in a language that Whisper knows little of, so there only a sure one counts."""
        is_unlikely = self.probability(code) < _RULED_OUT * self.probability(self.likeliest)
        return is_unlikely and (code in _WELL_KNOWN or self.is_sure)


def read_guesses(guesses: str) -> dict[str, float]:
    """From a cell of ``LANGUAGE_GUESSES``."""
    pairs = (guess.split(":") for guess in guesses.split())
    return {code: float(probability) for code, probability in pairs}


def settle(clips: Sequence[GuessedClip], given: str | None, usual: str, *, check: bool = True) -> list[Settled]:
    """``given`` is the language that the user or the source names, and ``usual`` the one most heard in the source.

    Without ``check``, all clips have the recording's language.
    """
    whole = _together(clips)
    tells_its_language = whole.is_sure or whole.duration_s >= _TELLING_S
    main = given or (whole.likeliest if tells_its_language else usual)
    if not check:
        return [Settled(main)] * len(clips)
    present = _present_languages(clips, whole)
    others = present - _alike(main)
    if not given:
        return [_in_one_of(clip, [main, *sorted(others)]) for clip in clips]
    can_be_told = given in _WELL_KNOWN or not _alike(given).isdisjoint({usual, *present})
    heard_as = given if can_be_told or whole.likeliest == "en" else whole.likeliest
    return [_in_given(clip, given, heard_as, others - _alike(heard_as)) for clip in clips]


def _in_given(clip: GuessedClip, given: str, heard_as: str, others: set[str]) -> Settled:
    is_ruled_out = clip.rules_out(given) and clip.rules_out(heard_as)
    return Settled(given, _fault(clip, given) if is_ruled_out or clip.likeliest in others else None)


def _in_one_of(clip: GuessedClip, languages: list[str]) -> Settled:
    """The first is the recording's main language."""
    possible = [code for code in languages if not clip.rules_out(code)]
    if len(possible) == 1:
        return Settled(possible[0])
    if not possible:
        return Settled(languages[0], _fault(clip, languages[0]))
    names = " and ".join(LANGUAGES.get(code, code) for code in possible)
    return Settled(languages[0], f"the recording has several languages, and Whisper cannot tell {names} apart here")


def _fault(clip: GuessedClip, expected: str) -> str:
    expected_name, heard_name = (LANGUAGES.get(code, code) for code in (expected, clip.likeliest))
    probability = clip.probabilities[clip.likeliest]
    return f"Whisper hears another language than {expected_name}: {heard_name}, with a probability of {probability:.0%}"


def _together(clips: Sequence[GuessedClip]) -> GuessedClip:
    total_s = sum(clip.duration_s for clip in clips)
    mean: dict[str, float] = defaultdict(float)
    for clip in clips:
        for code, probability in clip.probabilities.items():
            mean[code] += probability * clip.duration_s / total_s
    return GuessedClip(total_s, mean)


def _present_languages(clips: Sequence[GuessedClip], whole: GuessedClip) -> set[str]:
    sure_s: dict[str, float] = defaultdict(float)
    for clip in filter(lambda clip: clip.is_sure, clips):
        standard = max(sorted(_alike(clip.likeliest)), key=lambda code: whole.probabilities.get(code, 0))
        sure_s[standard] += clip.duration_s
    return {code for code, seconds in sure_s.items() if seconds >= _SURE_S}


def _alike(code: str) -> set[str]:
    return next((codes for codes in _SPOKEN_ALIKE if code in codes), {code})
