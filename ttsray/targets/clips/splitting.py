"""Split a clip that is too long for its trainer in the pauses between its words, text and sound together."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttsray.text.words import ends_clause, ends_sentence

WORD_COLUMNS = ("words", "word_starts_s", "word_ends_s")
MARGIN_S = 0.2
"""What stays before a first word and after a last one. Word times are not exact, and a last sound fades."""

_LEAST_PAUSE_S, _CLEAR_PAUSE_S = 0.05, 0.15
_SHORT_PIECE_S = 2
_SAFE_FILL = 0.92  # a piece's share of the tokens is estimated from its share of the characters
_SAFE_S = 0.01  # for the rounding of samples
_LOSS_PER_S = 100  # so that any cut is better than losing a word


class TimedWords(NamedTuple):
    texts: Sequence[str]
    """As the trainer gets them."""
    starts_s: Sequence[float]
    ends_s: Sequence[float]


class Piece(NamedTuple):
    first: int
    stop: int
    """Its words are ``[first:stop]``."""
    start_s: float
    end_s: float


def split_words(words: TimedWords, duration_s: float, seconds: tuple[float, float], text_fill: float) -> list[Piece]:
    """Pieces that hold every word once. They are few, and end at punctuation and in clear pauses where they can.

    ``text_fill`` is the whole text's length over the trainer's limit. Where a stretch between two pauses does not fit,
    it is a piece all the same, which the caller leaves out.
    """
    count = len(words.texts)
    pauses_s = [math.inf, *(words.starts_s[i] - words.ends_s[i - 1] for i in range(1, count)), math.inf]
    places = [place for place, pause_s in enumerate(pauses_s) if pause_s >= _LEAST_PAUSE_S]
    chars = [0, *itertools.accumulate(len(text) + 1 for text in words.texts)]

    def piece(first: int, stop: int) -> Piece:
        start_s = words.starts_s[first] - min(MARGIN_S, pauses_s[first] / 2)
        end_s = words.ends_s[stop - 1] + min(MARGIN_S, pauses_s[stop] / 2)
        return Piece(first, stop, max(start_s, 0), min(end_s, duration_s))

    def last_pieces(index: int) -> Iterator[tuple[float, Piece]]:
        """Each piece that may end at this place, with its cost."""
        for earlier in reversed(range(index)):
            own = piece(places[earlier], places[index])
            length_s = own.end_s - own.start_s
            fill = text_fill * (chars[own.stop] - chars[own.first]) / chars[-1]
            if length_s > seconds[1] - _SAFE_S or fill > _SAFE_FILL:
                if earlier == index - 1:
                    yield _LOSS_PER_S * length_s, own
                return
            is_lost = length_s < seconds[0] + _SAFE_S
            yield _LOSS_PER_S * length_s if is_lost else max(_SHORT_PIECE_S - length_s, 0), own

    best: dict[int, tuple[float, Piece]] = {0: (0, Piece(0, 0, 0, 0))}
    for index, stop in enumerate(places[1:], start=1):
        cut = _cost_of_cut(words.texts[stop - 1], words.texts[stop], pauses_s[stop]) if stop < count else 0
        best[stop] = min((best[own.first][0] + cost + cut, own) for cost, own in last_pieces(index))
    pieces = [best[count][1]]
    while pieces[-1].first:
        pieces.append(best[pieces[-1].first][1])
    return pieces[::-1]


def _cost_of_cut(word: str, following: str, pause_s: float) -> float:
    by_text = 1 if ends_sentence(word, following) else 2 if ends_clause(word) else 4
    return by_text + (0 if pause_s >= _CLEAR_PAUSE_S else 4) - min(pause_s, 0.5)
