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


class _Prices(NamedTuple):
    """Each has a row for firm letters of what was heard, and one for loose ones."""

    wrong: np.ndarray
    """By letter of the window: of hearing another."""
    passed: np.ndarray
    """By column: of passing over all the letters before it."""
    extra: np.ndarray
    """By column: of hearing a letter that is not written."""

    @classmethod
    def of(cls, window: _Window) -> "_Prices":
        either_loose = np.stack([window.loose, np.ones_like(window.loose)])
        wrong = np.where(window.walls, _NEVER, np.where(either_loose, _LOOSE_SWAP, _EDIT))
        sorts = [window.walls, window.optional, window.loose, either_loose]
        unread_aside = window.words[:-1] >= 0  # one for each word, however long
        lacking = np.select(sorts, [_NEVER, unread_aside, _UNREAD_NUMBER, _LOOSE_GAP], _EDIT)
        passed = np.pad(np.cumsum(lacking, 1), [(0, 0), (1, 0)])
        extra = np.where(np.pad(either_loose, [(0, 0), (1, 0)], "edge"), _LOOSE_GAP, _EDIT)
        return cls(wrong.astype(np.int32), passed.astype(np.int32), extra.astype(np.int32))

    def onwards(self, costs: np.ndarray, kind: int) -> np.ndarray:
        """With the ways that pass over written letters."""
        return np.minimum.accumulate(costs - self.passed[kind]) + self.passed[kind]


def trace(index: WordIndex, heard: Sequence[Word], start_s: float) -> list[Passage]:
    letters = letters_of("".join(word.sound for word in heard))
    window = _window(index, index.stretches(letters, start_s), start_s)
    return _Lattice(window, heard, letters).passages()


class _Lattice:
    """The least cost of reaching each column of the window, with a row for each count of heard letters."""

    def __init__(self, window: _Window, heard: Sequence[Word], letters: np.ndarray) -> None:
        lengths = [len(word.sound) for word in heard]
        numbers = window.letters[window.loose].tobytes()  # one that is written as it was heard stands for nothing else
        is_loose = [word.room > 0 and letters_of(word.sound).tobytes() not in numbers for word in heard]
        self._window, self._prices = window, _Prices.of(window)
        self._word_at = {int(row): word for word, row in enumerate(np.cumsum([0, *lengths]))}
        self._kinds = np.repeat(is_loose, lengths).astype(int).tolist()
        self._swaps = self._prices.wrong[self._kinds] * (letters[:, None] != window.letters)
        self._costs = np.empty((len(letters) + 1, len(window.edges)), np.int32)
        self._jumps: dict[int, tuple[int, int]] = {}
        """By row between two words: the column that is cheapest to jump from, and the cost up to the jump."""
        self._fill()

    def _fill(self) -> None:
        costs, prices, edges = self._costs, self._prices, self._window.edges
        landing = prices.onwards(edges + _JUMP, 0)
        costs[0] = prices.onwards(edges + self._window.lateness, 0)
        for row, kind in enumerate(self._kinds, 1):
            reached = costs[row - 1] + prices.extra[kind]
            np.minimum(reached[1:], costs[row - 1, :-1] + self._swaps[row - 1], out=reached[1:])
            costs[row] = prices.onwards(reached, kind)
            if row in self._word_at and row < len(self._kinds):
                leaving = costs[row] + edges
                left = int(leaving.argmin())
                self._jumps[row] = left, int(leaving[left])
                np.minimum(costs[row], landing + leaving[left], out=costs[row])

    def passages(self) -> list[Passage]:
        """Walk back from the cheapest end."""
        words, passages = self._window.words, []
        end_row = len(self._kinds)
        end_column = int((self._costs[end_row] + self._window.edges).argmin())
        while True:
            row, column = self._start_of(end_row, end_column)
            written = range(words[column], words[end_column])
            passages.append(Passage(written, range(self._word_at[row], self._word_at[end_row])))
            if not row:
                return passages[::-1]
            end_row, end_column = row, self._jumps[row][0]

    def _start_of(self, row: int, column: int) -> tuple[int, int]:
        """Of the passage that ends here."""
        costs, window = self._costs, self._window
        while True:
            cost = costs[row, column]
            _, before_jump = self._jumps.get(row, (0, _NEVER))
            arriving = before_jump + _JUMP if row else window.lateness[column]
            if cost == window.edges[column] + arriving:
                return row, column
            if row and column and cost == costs[row - 1, column - 1] + self._swaps[row - 1, column - 1]:
                row, column = row - 1, column - 1
            elif row and cost == costs[row - 1, column] + self._prices.extra[self._kinds[row - 1], column]:
                row -= 1
            else:
                column -= 1


def _window(index: WordIndex, stretches: Sequence[range], start_s: float) -> _Window:
    parts = []
    for words in stretches:
        offsets = index.offsets[words.start : words.stop + 1]
        letters = np.pad(index.letters[offsets[0] : offsets[-1]], (0, 1))
        columns = offsets - offsets[0]
        flags = np.stack([index.loose[words.start : words.stop], index.optional[words.start : words.stop]])
        loose, optional = np.pad(np.repeat(flags, np.diff(offsets), axis=1), [(0, 0), (0, 1)])
        numbers, edges, lateness = (np.full(len(letters), value, np.int32) for value in (-1, _NEVER, 0))
        numbers[columns] = range(words.start, words.stop + 1)
        edges[columns] = _EDGE[index.joints(words)]
        lateness[columns[:-1]] = np.minimum(np.log2(1 + index.seconds_off(words, start_s)), _MOST_FOR_TIME)
        parts.append((letters, loose, optional, letters == 0, numbers, edges, lateness))
    letters, loose, optional, walls, numbers, edges, lateness = map(np.concatenate, zip(*parts, strict=True))
    return _Window(letters[:-1], loose[:-1], optional[:-1], walls[:-1], numbers, edges, lateness)
