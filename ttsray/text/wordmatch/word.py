"""The unit that texts are compared in."""

from typing import NamedTuple

DIGIT_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Word(NamedTuple):
    """A word, a number or, in a script without spaces, a character."""

    sound: str
    """What is compared. Never empty. Compare neighbours joined: ``14`` and ``55`` together sound as ``1455``."""
    start: int
    end: int
    """It is written at ``text[start:end]``, without the punctuation around it."""
    readings: tuple[str, ...] = ()
    """What else it may stand for, as ``St`` for ``street``. An empty one lets it be absent from the other text."""
    room: int = 0
    """For a number in a language whose number words are not known: how many words it may stand for."""


def digits_sound(digits: str) -> str:
    """Digit by digit, so that a number weighs about as much as the words that say it."""
    return "".join(DIGIT_NAMES[int(digit)] for digit in digits if digit.isdecimal())
