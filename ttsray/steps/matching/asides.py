"""The stretches of a script that may not be spoken. They are told by their form alone; the hearing then decides."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from ttsray.steps.matching.script import LINE, PARAGRAPH

_BREAKS = PARAGRAPH + LINE
_OPENING = dict(zip(")]}）］】〕》", "([{（［【〔《", strict=True))
_BRACKET = re.compile(f"[{re.escape(''.join((*_OPENING, *_OPENING.values())))}{PARAGRAPH}]")
_LONGEST_IN_BRACKETS = 2000
_OTHER_PAIR = re.compile(rf"<[^<>\s][^<>{_BREAKS}]{{0,200}}>|(?<![\w*])\*[^*\s][^*{_BREAKS}]{{0,80}}(?<! )\*(?![\w*])")
_NUMBER = re.compile(
    r"[$£€¥₽₹]?\d+(?:[:.,/–-]\d+){0,5}|[⁰¹²³⁴-⁹]+|[=+@]+"
    rf"|(?<={PARAGRAPH})(?:[ivxlc]{{1,8}}|[IVXLC]{{2,8}})\.?(?={PARAGRAPH})"
)
_NAME_WORD = r"(?![_a-zß-ÿа-я])[\w'’#-]{1,20}"
_NAME = rf"(?!\d){_NAME_WORD}(?: {_NAME_WORD}){{0,3}}?"
_DETAIL = rf" ?[(\[][^()\[\]{_BREAKS}]{{0,40}}[)\]]"
_LABELS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:(?<=[{_BREAKS}])|(?<=[.!?\])\d] ))[*_]{{0,2}}{_NAME}\**(?:{_DETAIL})? ?(?::(?=[*_]*\s)|：)",  # Anna:
        rf"(?:(?<=[{_BREAKS}])|(?<=[.!?] )){_NAME} \d\d?(?::\d\d){{1,2}}(?=\s)",  # Anna 0:12
        rf"(?<=[{_BREAKS}])\[[A-Z][a-z]{{2,20}}(?: [A-Z][a-z]{{1,20}})?\](?= )",  # [Anna]
    )
]
_MOST_WORDS_OF_A_NOTE = 2


class AsideKind(IntEnum):
    BRACKETS = 0
    """A footnote, a sound, a link's address, or a remark that is read like any other words."""
    NOTE = 1
    """A word or two in brackets that are a cue by themselves, as ``[Music]`` is."""
    NUMBER = 2
    """That of a verse, a page or a footnote, a time, or one that is read. A sign such as ``=`` counts as one."""
    LABEL = 3
    """``Anna:`` or ``Remember:``."""
    SYMBOL = 4


class Aside(NamedTuple):
    start: int
    end: int
    kind: int


class ScriptExcerpt(NamedTuple):
    start: int
    """Its place in the script."""
    text: str
    asides: list[Aside]


def find_asides(text: str, is_timed: bool) -> list[Aside]:
    """In order, but for symbols, which hold no word. One may lie within another. ``text`` has a break at each end."""
    found = [Aside(*number.span(), AsideKind.NUMBER) for number in _NUMBER.finditer(text)]
    for start, end in (*_in_brackets(text), *(pair.span() for pair in _OTHER_PAIR.finditer(text))):
        start -= text[start - 1] == "!" and text[start - 2].isspace()  # Markdown's image
        is_note = is_timed and text[start - 1] in _BREAKS and text[end] in _BREAKS and is_short(text[start:end])
        found.append(Aside(start, end, AsideKind.NOTE if is_note else AsideKind.BRACKETS))
    for pattern in _LABELS:
        found += [Aside(*label.span(), AsideKind.LABEL) for label in pattern.finditer(text)]
    return sorted(found)


def is_short(words: str) -> bool:
    """As the name of a sound is."""
    return len(words.split()) <= _MOST_WORDS_OF_A_NOTE


def _in_brackets(text: str) -> Iterator[tuple[int, int]]:
    opened: dict[str, list[int]] = {opening: [] for opening in _OPENING.values()}
    for found in _BRACKET.finditer(text):
        char = found[0]
        if char == PARAGRAPH:
            opened["("].clear()  # or a stray one would pair with the "1)" of a list
        elif char in opened:
            opened[char].append(found.start())
        elif (starts := opened[_OPENING[char]]) and found.end() - starts[-1] <= _LONGEST_IN_BRACKETS:
            yield starts.pop(), found.end()
