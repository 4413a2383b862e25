"""What of an excerpt was said. Its asides and symbols stay if they were heard, and go if they were not."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from ttsray.steps.matching.asides import Aside, AsideKind, ScriptExcerpt, is_short
from ttsray.steps.matching.script import BROKEN, unwrapped
from ttsray.text.wordmatch import comparable, differences
from ttsray.text.wordmatch.aligning import aligned, joined

_MISSING_WORD = re.compile(
    r"[\[(<{] ?(?:_+|\?+|unk|(?:inaudible|unintelligible|indistinct|indiscernible|unclear|crosstalk|bleep|expletive"
    r"|censored|unverständlich|ininteligible|incomprensibile|неразборчиво|听不清)[^\[\]()<>{}]{0,30}) ?[\])>}]"
    r"|(?<![\w*])\w\*{3}|[a-zа-я]\*+[a-zа-я]",
    re.IGNORECASE,
)
"""Whisper may leave out such a word too, so here alone the hearing cannot tell."""

_NEVER_READ = "*_[]♪♫"
_OTHER_SYMBOLS = "#\\^†‡§¶•"
_NO_SYMBOLS = "=+°−"  # they are compared as words, or written as a dash
_NOT_A_LETTER = re.compile(r"([^\w\s]|_)[\u200d\ufe0f\U0001f3fb-\U0001f3ff]*")  # with what joins or colours an emoji
_IN_BRACKETS = re.compile(r"[\[(*]([^\[\]()*]*)[\])*]")
_BROKEN_WORD = re.compile(rf"([^\W\d_]+)({BROKEN}|[-‐] )([^\W\d_]+)")
_WORD = re.compile(r"\w+")

_SURELY_UNHEARD = -0.7
_LEAST_GAIN_OF_WORDS = 0.5
_LEAST_SURPLUS = 3  # letters, which a misheard word seldom has over the right one


class Wording(NamedTuple):
    text: str
    characters: range
    """Of the script, from the first word that stays to the last."""
    fault: str | None
    unread_labels: list[int]
    """Where in the text they stood."""
    unheard_letters: int
    """Of the longest remark in brackets that was dropped."""


def as_heard(found: ScriptExcerpt, heard: str, language: str | None) -> Wording:
    offset, excerpt, asides = found
    dropped = _unheard(excerpt, asides, heard, language)
    text, places = _without(excerpt, dropped, heard)
    fault = _doubt(excerpt, [aside for aside in asides if aside not in places], heard)
    for start, end in _unwritten(text, heard, language) if places else ():
        if any(not _WORD.search(text[end:at] + text[at:start]) for at in places.values()):
            fault = fault or "words are spoken where the text has only a mark"
    in_brackets = [excerpt[start:end] for start, end, kind in dropped if kind == AsideKind.BRACKETS]
    gone = {at for start, end, _ in dropped for at in range(start, end)}
    letters = [offset + at for at, char in enumerate(excerpt) if char.isalnum() and at not in gone]
    return Wording(
        _with_whole_words(unwrapped([text]), heard),
        range(letters[0], letters[-1] + 1) if letters else range(0),
        fault,
        [at for aside, at in places.items() if aside.kind == AsideKind.LABEL],
        max((len(_bare(remark)) for remark in in_brackets if not is_short(remark)), default=0),
    )


def _unheard(excerpt: str, asides: list[Aside], heard: str, language: str | None) -> list[Aside]:
    def edits(*without: Aside) -> int:
        return Levenshtein.distance(*map(joined, aligned(_without(excerpt, without, heard)[0], heard, language)))

    def gain(aside: Aside) -> float:
        """The edits that it saves, for each of its letters: 1 if it was heard, and -1 if nothing was."""
        letters = joined(comparable(excerpt[aside.start : aside.end], language))
        return (edits(*dropped, aside) - edits(*dropped)) / max(len(letters), 1)

    dropped = list(_symbols(excerpt, heard))
    in_doubt = (aside for aside in asides if not _is_number_as_heard(excerpt, aside, heard))
    inner_first = sorted(in_doubt, key=lambda aside: aside.end - aside.start)
    # The sure cases go first, or their letters would stand in for those of a neighbour that was heard.
    for aside in inner_first:
        if gain(aside) <= _SURELY_UNHEARD:
            dropped.append(aside)
    for aside in inner_first:
        if aside not in dropped and not _is_heard(excerpt, aside, gain(aside)):
            dropped.append(aside)
    return dropped


def _is_number_as_heard(excerpt: str, aside: Aside, heard: str) -> bool:
    """Whether Whisper wrote the same digits beside the same word. Edits cannot tell that where a language's numbers
    are unknown: there the heard number also matches a misheard word next to it, which makes the written one spare."""
    digits = _WORD.findall(excerpt[aside.start : aside.end])
    if aside.kind != AsideKind.NUMBER or not digits:
        return False
    before, after = _WORD.findall(excerpt[: aside.start])[-1:], _WORD.findall(excerpt[aside.end :])[:1]
    phrases = [words for words in (before + digits, digits + after) if words != digits]
    return any(_spaced(phrase) in _spaced(_WORD.findall(heard)) for phrase in phrases)


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words).casefold()} "


def _is_heard(excerpt: str, aside: Aside, gain: float) -> bool:
    """A number that is misheard keeps few of its letters, so anything opposite it will do."""
    if aside.kind != AsideKind.NUMBER:
        return gain >= _LEAST_GAIN_OF_WORDS
    return gain > 0 or (gain == 0 and excerpt[aside.end - 1].isdecimal())


def _symbols(excerpt: str, heard: str) -> Iterator[Aside]:
    for found in _NOT_A_LETTER.finditer(excerpt):
        char = found[1]
        is_symbol = char in _OTHER_SYMBOLS or (unicodedata.category(char) in ("So", "Sm") and char not in _NO_SYMBOLS)
        if char in _NEVER_READ or (is_symbol and char not in heard):
            yield Aside(*found.span(), AsideKind.SYMBOL)


def _doubt(excerpt: str, kept: list[Aside], heard: str) -> str | None:
    if missing := _MISSING_WORD.search(excerpt):
        return f"{missing[0]} stands for a word that it lacks"
    heard_notes = {_bare(note) for note in _IN_BRACKETS.findall(heard) if is_short(note)}
    for aside in kept:
        written = excerpt[aside.start : aside.end]
        if aside.kind == AsideKind.NOTE or (aside.kind == AsideKind.BRACKETS and _bare(written) in heard_notes):
            return f"{written} may name a sound, as Whisper also does"
    return None


def _unwritten(text: str, heard: str, language: str | None) -> Iterator[tuple[int, int]]:
    """The places in the text at which more was heard than is written."""
    for (start, end), (heard_start, heard_end) in differences(text, heard, language):
        if start == end or len(_bare(heard[heard_start:heard_end])) - len(_bare(text[start:end])) >= _LEAST_SURPLUS:
            yield start, end


def _without(excerpt: str, asides: Iterable[Aside], heard: str) -> tuple[str, dict[Aside, int]]:
    """The rest, with its spaces and punctuation mended, and where each aside stood in it."""
    text, places, done = "", dict[Aside, int](), 0
    for aside in sorted(asides):
        if aside.start > done:
            text = _rejoined(text, excerpt[done : aside.start], heard) if places else excerpt[: aside.start]
        places[aside], done = len(text.rstrip()), max(done, aside.end)
    return _rejoined(text, excerpt[done:], heard) if places else excerpt, places


def _rejoined(left: str, right: str, heard: str) -> str:
    if left[-1:].isalnum() and right[:1].isalnum():
        head, tail = _WORD.findall(left)[-1], _WORD.findall(right)[0]
        is_spaced = " " in unwrapped([head, tail]) and not _is_one_word(head, tail, heard)
        return left + " " * is_spaced + right
    if left and not left[-1].isspace():
        is_opening = not any(map(str.isalnum, left.split()[-1])) and left[-1] not in ".,;:!?…—–-»”)"
        return left + (right.lstrip() if is_opening else right)
    if left.rstrip()[-1:].isalnum():
        return (left.rstrip() if re.match(r"[.,;:!?)]", right) else left) + right
    # The punctuation of "3." or "[Anna]:" goes with it, unless the sentence before has none.
    right = right.lstrip(".,;:)")
    return (left.rstrip() if re.match(r"[\"'”’»!?…]+(\s|$)", right) else left) + right


def _with_whole_words(text: str, heard: str) -> str:
    def whole(word: re.Match[str]) -> str:
        head, hyphen, tail = word.groups()
        if hyphen == BROKEN:
            return head + tail if _is_one_word(head, tail, heard) else f"{head}-{tail}"
        # Within a line, it may also be a word cut short, or the first of "pre- and post-war".
        return head + tail if (head + tail).casefold() in _WORD.findall(heard.casefold()) else word[0]

    return _BROKEN_WORD.sub(whole, text).replace(BROKEN, "")


def _is_one_word(head: str, tail: str, heard: str) -> bool:
    """Whether one word that was heard is as near to both as two in a row are."""
    head, tail, words = head.casefold(), tail.casefold(), _WORD.findall(heard.casefold())
    as_one = min((Levenshtein.distance(head + tail, word) for word in words), default=0)
    pairs = itertools.pairwise(words)
    return all(as_one <= Levenshtein.distance(head, first) + Levenshtein.distance(tail, last) for first, last in pairs)


def with_heard_punctuation(text: str, heard: str) -> str:
    """For automatic captions and an aligner's words, which have neither capitals nor stops. No letter changes."""
    ours, theirs = text.split(), heard.split()
    for step in Levenshtein.opcodes(list(map(_bare, ours)), list(map(_bare, theirs))):
        pairs = zip(range(step.src_start, step.src_end), theirs[step.dest_start : step.dest_end], strict=False)
        for at, punctuated in pairs:
            word = punctuated.rstrip(",.;:!?…")
            if ours[at][-1].isalnum():
                ours[at] = (word if word.lower() == ours[at].lower() else ours[at]) + punctuated[len(word) :]
    return " ".join(ours)


def _bare(words: str) -> str:
    return "".join(_WORD.findall(words.casefold()))
