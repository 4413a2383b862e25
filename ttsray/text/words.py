"""The units of the column ``words``: a text cut where a clip may be cut, with nothing lost but white space."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

SPOKEN_TEXT, UNWRITTEN_S = "spoken_text", "unwritten_s"
UNWRITTEN_SPEECH = "unwritten_speech"
"""The flag, and the reason of a rejection."""
MOST_UNWRITTEN_S = 0.29
"""Less is taken for the edge of a word."""

HAN = "\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
KANA = "\u3041-\u30ff\uff66-\uff9f"
UNSPACED = f"{HAN}{KANA}\u3005\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # and Thai, Lao, Tibetan, Burmese, Khmer

# Between two characters, a closing and an opening mark may stand together. Each goes with its own.
_PIECE = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+?(?=[“‘「『《（]+[{UNSPACED}])|[^\s{UNSPACED}]+")
_GROUPED_DIGITS = re.compile(r"[^\w\s]*\d{1,3}([ \u00a0\u202f]\d{3})+(?!\d)")  # 10 000
_LONGEST_NUMBER = 30

FULL_STOPS = tuple(".!?…。！？।؟")
_CLAUSE_MARKS = tuple(",;:—–，、；：،")
_TITLES = "Mrs?|Ms|Messrs|Dra?|Prof|Sta?|Sra?|Srta|Sig|Mme|Mlle|Rev|Capt|Col|Gen|Lt|Sgt|Mt|vs"
_ABBREVIATION = re.compile(rf"(?<![\w'’])(?!I\.)([A-Za-zÀ-ÿА-я]|{_TITLES})\.")

Span = tuple[int, int]


def word_spans(text: str) -> list[Span]:
    """Each word with its punctuation. In a script without spaces, each character with its marks."""
    spans: list[Span] = []
    waiting: int | None = None  # where the marks begin that belong to the next word
    for start, end in _pieces(text):
        if any(char.isalnum() for char in text[start:end]):
            spans.append((start if waiting is None else waiting, end))
            waiting = None
        elif waiting is None and spans and not _opens(text[start], after=text[spans[-1][1] - 1]):
            spans[-1] = spans[-1][0], end
        elif waiting is None:
            waiting = start
    if waiting is not None:
        spans.append((spans.pop()[0] if spans else waiting, len(text.rstrip())))
    return spans


def excerpt(text: str, words: Sequence[str], first: int, stop: int) -> str:
    """The part of ``text`` that holds ``words[first:stop]``, as it is written."""
    start = end = 0
    for number, word in enumerate(words[:stop]):
        at = text.index(word, end)
        end = at + len(word)
        if number == first:
            start = at
    return text[start:end] if first < stop else ""


def ends_sentence(word: str, following: str) -> bool:
    """Of two neighbouring words, with their punctuation. The stop of an initial or a title ends none."""
    goes_on = next(filter(str.isalnum, following), "").islower()
    return _has_mark(word, FULL_STOPS) and not goes_on


def ends_clause(word: str) -> bool:
    """Whether any punctuation follows it at which a reader may pause."""
    return _has_mark(word, FULL_STOPS + _CLAUSE_MARKS)


def _has_mark(word: str, marks: Sequence[str]) -> bool:
    backwards = reversed(_ABBREVIATION.sub(r"\1", word))
    return any(char in marks for char in itertools.takewhile(lambda char: not char.isalnum(), backwards))


def _pieces(text: str) -> list[Span]:
    spans: list[Span] = []
    for match in _PIECE.finditer(text):
        start, end = match.span()
        if spans and _continues_number(text, spans[-1], start):
            start = spans.pop()[0]
        spans.append((start, end))
    return spans


def _continues_number(text: str, last: Span, start: int) -> bool:
    number = _GROUPED_DIGITS.match(text, last[0], last[0] + _LONGEST_NUMBER)
    return number is not None and number.end() > start


def _opens(mark: str, after: str) -> bool:
    category = unicodedata.category(mark)
    return category in ("Ps", "Pi") or mark in "¿¡" or (category == "Sc" and not after.isdigit())
