"""What is written for a recording, as one string: the words of a book, or of all cues."""

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

PARAGRAPH, LINE = "\n", "\t"
"""The breaks in a script. A line is a cue, or a line that ends short of the margin: it may end in mid-sentence."""
BROKEN = "\u00ad"
"""In a script, it stands for a hyphen at a line's end that may or may not belong to the word."""

_UNSPACED = "\u0e80-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"
_BREAK_IN_UNSPACED = re.compile(f"(?<=[{_UNSPACED}])([”’…—]*)[{PARAGRAPH}{LINE}]+(?=[“‘…—]*[{_UNSPACED}])")
_INVISIBLE = re.compile(
    "\x1b\\[[\\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ud800-\udfff]"
)
_LIGATURE = re.compile("[Ĳĳſ\ufb00-\ufb17\ufb50-\ufdff\ufe70-\ufefc]")
STOPS = re.compile("[.!?…。！？।॥؟۔።။։]")
_PAUSES = re.compile('[,;:()"“”„«»—–―、，；：（）「」『』،؛]|--|\\s-|-\\s')


class Timed(NamedTuple):
    """A cue, by its place in the script."""

    at: int
    start_s: float
    speaker: str | None
    turn: int
    """It grows wherever the subtitles mark a change of speaker."""


class Script(NamedTuple):
    text: str
    """It has no white space but single spaces and the two breaks."""
    cues: Sequence[Timed] = ()


class Joint(IntEnum):
    """What lies between two words, from where a reader is likeliest to pause to where none does."""

    SENTENCE = 0
    CLAUSE = 1
    LINE = 2
    CAPITAL = 3
    SPACE = 4
    NONE = 5


def tidy(line: str) -> str:
    line = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), line)
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", line)).split())


def unwrapped(lines: Sequence[str]) -> str:
    """Lines as running text. Where a script has no spaces, the end of a line leaves none."""
    return " ".join(_BREAK_IN_UNSPACED.sub(r"\1", LINE.join(lines)).split())


@lru_cache(1 << 12)
def joint(between: str, before_capital: bool) -> Joint:
    if PARAGRAPH in between or (STOPS.search(between) and between != "."):
        return Joint.SENTENCE
    if _PAUSES.search(between) and between not in (",", ":"):
        return Joint.CLAUSE
    if LINE in between:
        return Joint.LINE
    if " " not in between:
        return Joint.NONE
    return Joint.CAPITAL if before_capital else Joint.SPACE


def parted(between: str) -> tuple[str, str]:
    """The marks that close the earlier word, and those that open the later one."""
    if len(lines := re.split(f"[{PARAGRAPH}{LINE}]", between)) > 1:
        return lines[0], lines[-1]
    if " " not in between:
        at = next((at for at, char in enumerate(between) if _opens(char)), len(between))
        at -= bool(re.search("[-—–:：][\"']$", between[:at]))
        return between[:at], between[at:]
    # A quotation mark opens in one language and closes in another, but it always touches its own word, or none.
    marks = between.split(" ")
    at = 1
    while at < len(marks) - 1:
        begins_speech = marks[at] in "—–" and STOPS.search(marks[at - 1])
        if _opens(marks[at][0]) or begins_speech:
            break
        at += 1
    return " ".join(marks[:at]), " ".join(marks[at:])


def _opens(char: str) -> bool:
    return char in "¿¡" or unicodedata.category(char) in ("Ps", "Pi")
