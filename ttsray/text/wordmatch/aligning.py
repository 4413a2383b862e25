"""Two texts side by side, with each word read in the way that agrees best with the other text."""

from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from ttsray.text.wordmatch.splitting import comparable
from ttsray.text.wordmatch.word import Word

_MOST_WORDS = 40  # a longer stretch without one word in common is no matter of spelling
_LETTERS_IN_ROOM = 12  # for each word that a number may stand for


class Difference(NamedTuple):
    """Where two texts differ, as ``(start, end)`` in each. A span is empty where a text lacks the other's words."""

    text: tuple[int, int]
    heard: tuple[int, int]


def differences(text: str, heard: str, language: str | None) -> list[Difference]:
    """The runs of words that sound different, in order."""
    ours, theirs = aligned(text, heard, language)
    return [
        Difference(_span(ours, here), _span(theirs, there))
        for here, there in _unequal(ours, theirs)
        if joined(ours[here]) != joined(theirs[there])
    ]


def aligned(text: str, heard: str, language: str | None) -> tuple[list[Word], list[Word]]:
    """The words of both, each with the ``sound`` that was chosen for it."""
    ours, theirs = comparable(text, language), comparable(heard, language)
    for here, there in list(_unequal(ours, theirs)):
        left, right = ours[here], theirs[there]
        if max(len(left), len(right)) <= _MOST_WORDS:
            while _reread(left, right) | _reread(right, left):
                pass
            ours[here], theirs[there] = left, right
    return [word for word in ours if word.sound], [word for word in theirs if word.sound]


def joined(words: list[Word]) -> str:
    return "".join(word.sound for word in words)


def _unequal(ours: list[Word], theirs: list[Word]) -> Iterator[tuple[slice, slice]]:
    here = there = 0
    opcodes = Indel.opcodes([word.sound for word in ours], [word.sound for word in theirs])
    for block in opcodes.as_matching_blocks():
        if block.a > here or block.b > there:
            yield slice(here, block.a), slice(there, block.b)
        here, there = block.a + block.size, block.b + block.size


def _reread(words: list[Word], others: list[Word]) -> bool:
    """Give each word the reading that brings the two runs closest. Whether any changed."""
    target = joined(others)
    least = before = Levenshtein.distance(joined(words), target)
    for at, word in enumerate(words):
        if least and (word.readings or word.room):
            head, tail = joined(words[:at]), joined(words[at + 1 :])
            for reading in (*word.readings, *_stood_for(word, others)):
                if (distance := Levenshtein.distance(head + reading + tail, target)) < least:
                    least, words[at] = distance, word._replace(sound=reading)
    return least < before


def _stood_for(number: Word, others: list[Word]) -> Iterator[str]:
    """The runs of words that could be this number read aloud. Another number is not among them."""
    for start in range(len(others) if number.room else 0):
        run = ""
        for word in others[start : start + number.room]:
            run += word.sound
            is_other_number = word.room and not word.readings and word.sound != number.sound[:-1]
            if is_other_number or len(run) > _LETTERS_IN_ROOM * number.room:
                break
            yield run


def _span(words: list[Word], run: slice) -> tuple[int, int]:
    if run.start < run.stop:
        return words[run.start].start, words[run.stop - 1].end
    at = words[run.start - 1].end if run.start else 0
    return at, at
