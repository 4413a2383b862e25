"""The cheapest way through a script that spells what was heard. It may jump, as a reader who skips or repeats does.

Costs are in tenths of a wrong letter. A recogniser errs most at a clip's edges, so punctuation has a say in them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttsray.steps.matching.index import WordIndex, letters_of
from ttsray.text.wordmatch import Word

_EDIT, _LOOSE_SWAP, _LOOSE_GAP, _UNREAD_NUMBER = 10, 4, 6, 2
_EDGE = np.array([0, 6, 12, 18, 32, 60])  # by Joint
_JUMP = 50
_MOST_FOR_TIME = 8
_NEVER = 1 << 16


class Passage(NamedTuple):
    written: range
    """Words of the script."""
    heard: range


class _Window(NamedTuple):
    """Stretches of the script, end to end. Column ``j`` lies after ``j`` letters, and a wall follows each stretch."""

    letters: np.ndarray
    loose: np.ndarray
    optional: np.ndarray
    walls: np.ndarray
    words: np.ndarray
    """By column: the word that begins there."""
    edges: np.ndarray
    """By column: the cost of beginning or ending there."""
    lateness: np.ndarray


def trace(index: WordIndex, heard: Sequence[Word], start_s: float) -> list[Passage]:
    lengths = [len(word.sound) for word in heard]
    letters = letters_of("".join(word.sound for word in heard))
    word_at = {int(row): word for word, row in enumerate(np.cumsum([0, *lengths]))}
    window = _window(index, index.stretches(letters, start_s), start_s)
    numbers = window.letters[window.loose].tobytes()  # one that is written as it was heard stands for nothing else
    loose = np.repeat([word.room > 0 and letters_of(word.sound).tobytes() not in numbers for word in heard], lengths)

    # Each has a row for firm letters of what was heard, and one for loose ones.
    either = np.stack([window.loose, np.ones_like(window.loose)])
    wrong = np.where(window.walls, _NEVER, np.where(either, _LOOSE_SWAP, _EDIT)).astype(np.int32)
    sorts = [window.walls, window.optional, window.loose, either]
    unread_aside = window.words[:-1] >= 0  # one for each word, however long
    lacking = np.select(sorts, [_NEVER, unread_aside, _UNREAD_NUMBER, _LOOSE_GAP], _EDIT)
    passed = np.pad(np.cumsum(lacking, 1), [(0, 0), (1, 0)]).astype(np.int32)
    extra = np.where(np.pad(either, [(0, 0), (1, 0)], "edge"), _LOOSE_GAP, _EDIT).astype(np.int32)

    def onwards(costs: np.ndarray, kind: int) -> np.ndarray:
        """With the ways that pass over written letters."""
        return np.minimum.accumulate(costs - passed[kind]) + passed[kind]

    kinds, landing = loose.astype(int).tolist(), onwards(window.edges + _JUMP, 0)
    swaps = wrong[kinds] * (letters[:, None] != window.letters)
    costs = np.empty((len(letters) + 1, len(window.edges)), np.int32)
    costs[0], jumps = onwards(window.edges + window.lateness, 0), {}
    for row, kind in enumerate(kinds, 1):
        reached = costs[row - 1] + extra[kind]
        np.minimum(reached[1:], costs[row - 1, :-1] + swaps[row - 1], out=reached[1:])
        costs[row] = onwards(reached, kind)
        if row in word_at and row < len(letters):
            left = int((leaving := costs[row] + window.edges).argmin())
            jumps[row] = left, int(leaving[left])
            np.minimum(costs[row], landing + leaving[left], out=costs[row])

    passages, row = list[Passage](), len(letters)
    end = row, (column := int((costs[row] + window.edges).argmin()))
    while True:
        cost, kind = costs[row, column], kinds[row - 1]
        left, before = jumps.get(row, (0, _NEVER))
        if cost == window.edges[column] + (before + _JUMP if row else window.lateness[column]):
            written = range(window.words[column], window.words[end[1]])
            passages.append(Passage(written, range(word_at[row], word_at[end[0]])))
            if not row:
                return passages[::-1]
            end = row, (column := left)
        elif row and column and cost == costs[row - 1, column - 1] + swaps[row - 1, column - 1]:
            row, column = row - 1, column - 1
        elif row and cost == costs[row - 1, column] + extra[kind, column]:
            row -= 1
        else:
            column -= 1


def _window(index: WordIndex, stretches: Sequence[range], start_s: float) -> _Window:
    parts = []
    for words in stretches:
        offsets = index.offsets[words.start : words.stop + 1]
        letters, columns = np.pad(index.letters[offsets[0] : offsets[-1]], (0, 1)), offsets - offsets[0]
        flags = np.stack([index.loose[words.start : words.stop], index.optional[words.start : words.stop]])
        loose, optional = np.pad(np.repeat(flags, np.diff(offsets), axis=1), [(0, 0), (0, 1)])
        numbers, edges, lateness = (np.full(len(letters), value, np.int32) for value in (-1, _NEVER, 0))
        numbers[columns], edges[columns] = range(words.start, words.stop + 1), _EDGE[index.joints(words)]
        lateness[columns[:-1]] = np.minimum(np.log2(1 + index.seconds_off(words, start_s)), _MOST_FOR_TIME)
        parts.append((letters, loose, optional, letters == 0, numbers, edges, lateness))
    letters, loose, optional, walls, numbers, edges, lateness = map(np.concatenate, zip(*parts, strict=True))
    return _Window(letters[:-1], loose[:-1], optional[:-1], walls[:-1], numbers, edges, lateness)
