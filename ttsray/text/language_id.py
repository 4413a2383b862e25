"""The language of written text, by py3langid. One line tells little, so judge a speaker's lines together."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.text.languages import code_of

GROUPED_TEXTS = pa.schema(dict.fromkeys(("text_group", "speaker", "text"), pa.string()))
"""A group is of texts that are likely to share a language, such as those of one source."""

_SAMPLE_TEXTS = 50
"""No more of a speaker's texts are read."""

_SAMPLE_SQL = f"min_by(text, md5(text), {_SAMPLE_TEXTS})"  # the same in any order of the rows
_MANY_TEXTS = 5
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
    sample = [text[:_SAMPLE_CHARS] for text in texts[:: math.ceil(len(texts) / _SAMPLE_TEXTS) or 1]]
    votes = Counter(filter(None, (_clear_winner(text, _ODDS_FOR_ONE) for text in sample)))
    if len(sample) < 2:
        return next(iter(votes), None)
    language = _clear_winner(" ".join(sample), _ODDS_FOR_SEVERAL)
    return language if language and votes[language] >= _LEAST_AGREEMENT * votes.total() else None


class TextLanguages:
    """Judges each text among those of its speaker or, failing that, of its group."""

    def __init__(self, database: Database, *, assume_english: bool = False) -> None:
        """Takes the table ``texts``, with the columns of ``GROUPED_TEXTS``.

        With ``assume_english``, a group that tells too little is English if it is ASCII and English is the likeliest.
        """
        self._of_group: dict[str, list[str]] = {}
        for group, sample in database.rows(f"SELECT text_group, {_SAMPLE_SQL} FROM texts GROUP BY ALL"):
            languages = _languages_of(sample)
            if not languages and assume_english and _looks_english(sample):
                languages = ["en"]
            self._of_group[group] = languages

        self._of_speaker: dict[tuple[str, str | None], list[str]] = {}
        """Only where they differ from the group's, since a corpus may have a million speakers."""
        query = f"SELECT text_group, speaker, {_SAMPLE_SQL} AS sample FROM texts WHERE speaker IS NOT NULL GROUP BY ALL"
        for speakers in database.tables(query):
            for group, speaker, sample in zip(*speakers.to_pydict().values(), strict=True):
                languages = _speakers_languages(sample, self._of_group[group])
                if languages and languages != self._of_group[group]:
                    self._of_speaker[group, speaker] = languages

    def of(self, group: str, speaker: str | None, text: str) -> str | None:
        return _language_among(text, self._of_speaker.get((group, speaker), self._of_group[group]))


def _speakers_languages(sample: Sequence[str], of_group: Sequence[str]) -> list[str]:
    """A few texts could mislead, so together they must be as clear as one text that differs from its group."""
    if len(sample) >= _MANY_TEXTS:
        return _languages_of(sample)
    language = _language_among(" ".join(sample), of_group)
    return [language] if language else []


def _languages_of(texts: Sequence[str]) -> list[str]:
    """Those that a good share of a sample of texts is in."""
    sample = [text[:_SAMPLE_CHARS] for text in dict.fromkeys(texts)]
    winners = [_clear_winner(text, _ODDS_FOR_ONE) for text in sample]
    if len(sample) > 1:
        winners.append(_clear_winner(" ".join(sample), _ODDS_FOR_SEVERAL))  # even if no text tells it alone
    votes = Counter(filter(None, winners))
    return sorted(code for code, count in votes.items() if count >= _LEAST_SHARE * votes.total())


def _looks_english(texts: Sequence[str]) -> bool:
    joined = " ".join(texts)
    return joined.isascii() and next(iter(_likelihoods(joined))) == "en"


def _language_among(text: str, languages: Sequence[str]) -> str | None:
    """Of one text among others that are in these languages. It takes a very clear text to show another."""
    found = _likelihoods(text[:_SAMPLE_CHARS])
    best, runner_up, *_ = found
    usual = sorted(languages, key=found.__getitem__, reverse=True)
    is_words = best != _NO_LANGUAGE
    if not usual or (is_words and found[best] > _ODDS_FOR_ANOTHER * found[usual[0]]):
        return best if is_words and found[best] > _ODDS_FOR_ONE * found[runner_up] else None
    is_clear = len(usual) == 1 or found[usual[0]] > _ODDS_FOR_ONE * found[usual[1]]
    return usual[0] if is_clear else None


def _likelihoods(text: str) -> dict[str, float]:
    """Of each language, the likeliest first."""
    summed: dict[str, float] = defaultdict(float)
    for label, probability in _identifier().rank(text):
        summed[_code(label)] += probability
    return dict(sorted(summed.items(), key=lambda item: -item[1]))


def _clear_winner(text: str, odds: float) -> str | None:
    (best, probability), (_, runner_up), *_ = _likelihoods(text).items()
    return best if probability > odds * runner_up and best != _NO_LANGUAGE else None


@functools.cache
def _code(label: str) -> str:
    return _WRITTEN_ALIKE.get(label) or code_of(label) or label


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
