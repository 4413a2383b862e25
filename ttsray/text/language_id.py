"""The language of written text, by py3langid. One line tells little, so judge a speaker's lines together."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ttsray.text.languages import code_of

SAMPLE_TEXTS = 50
"""No more of a speaker's texts are read."""

SAMPLE_SQL = f"min_by(text, md5(text), {SAMPLE_TEXTS})"
"""For a query: such a sample of a group's ``text``, which is the same in any order of the rows."""

_SAMPLE_CHARS = 400
_ODDS_FOR_ONE, _ODDS_FOR_SEVERAL = 10, 3
"""How much likelier than any other a language must be."""
_LEAST_AGREEMENT = 0.8
_ODDS_FOR_ANOTHER = 100
_LEAST_SHARE = 0.1
_WRITTEN_ALIKE = {"wuu": "zh", "ary": "ar", "arz": "ar", "pcm": "en", "uzs": "uz", "hbo": "he", "grc": "el"}
_NO_LANGUAGE = "zxx"


def language_of(texts: Iterable[str]) -> str | None:
    """Whisper's code, or the ISO code of a language that it lacks. None if the texts tell too little, or disagree."""
    texts = list(dict.fromkeys(texts))
    sample = [text[:_SAMPLE_CHARS] for text in texts[:: math.ceil(len(texts) / SAMPLE_TEXTS) or 1]]
    votes = Counter(filter(None, (_clear_winner(text, _ODDS_FOR_ONE) for text in sample)))
    if len(sample) < 2:
        return next(iter(votes), None)
    language = _clear_winner(" ".join(sample), _ODDS_FOR_SEVERAL)
    return language if language and votes[language] >= _LEAST_AGREEMENT * votes.total() else None


def languages_of(texts: Sequence[str]) -> list[str]:
    """Those that a good share of a sample of texts is in."""
    votes = Counter(filter(None, (_clear_winner(text[:_SAMPLE_CHARS], _ODDS_FOR_ONE) for text in set(texts))))
    if language := language_of(texts):
        votes[language] += 1  # even if no text tells it alone
    return sorted(code for code, count in votes.items() if count >= _LEAST_SHARE * votes.total())


def language_among(text: str, languages: Sequence[str]) -> str | None:
    """Of one text among others that have these ``languages_of``. It takes a very clear text to show another."""
    found = likelihoods(text[:_SAMPLE_CHARS])
    best, runner_up, *_ = found
    usual = sorted(languages, key=found.__getitem__, reverse=True)
    is_words = best != _NO_LANGUAGE
    if not usual or (is_words and found[best] > _ODDS_FOR_ANOTHER * found[usual[0]]):
        return best if is_words and found[best] > _ODDS_FOR_ONE * found[runner_up] else None
    is_clear = len(usual) == 1 or found[usual[0]] > _ODDS_FOR_ONE * found[usual[1]]
    return usual[0] if is_clear else None


def likelihoods(text: str) -> dict[str, float]:
    """Of each language, the likeliest first."""
    summed: dict[str, float] = defaultdict(float)
    for label, probability in _identifier().rank(text):
        summed[_code(label)] += probability
    return dict(sorted(summed.items(), key=lambda item: -item[1]))


def _clear_winner(text: str, odds: float) -> str | None:
    (best, probability), (_, runner_up), *_ = likelihoods(text).items()
    return best if probability > odds * runner_up and best != _NO_LANGUAGE else None


@functools.cache
def _code(label: str) -> str:
    return _WRITTEN_ALIKE.get(label) or code_of(label) or label


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
