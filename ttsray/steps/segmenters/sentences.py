"""Where sentences end, in speech whose pauses do not tell. Times are in frames unless they say otherwise.

It goes by the sound alone, and not by a book. So a file gives the same clips wherever it is moved, and however its
text is edited.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits, find_dips, join, padded_s, pauses_between

_CLEAR_PAUSE = 2 / 3  # of a sentence's: few pauses at a comma are so long
_JUDGED, _CONTEXT = 750, 62  # a window is 24 s and 2 s on each side: Whisper takes 30
_BESIDE_SPEECH = 4  # the detector misses its soft edges
_AT_ANY_MARK = 0.2  # the least chance, so that a sentence which is too long is cut at a comma
_LIKELY = 0.5  # enough for a cut where the detector found no pause
_EARLY = 2  # Whisper may listen for a word so far ahead of the pause before it
_LATE = 8  # or so far after the word's start


class PunctuationMark(NamedTuple):
    last_s: float
    """Where in its window Whisper hears the last token of the word before it."""
    next_s: float
    """Where it hears the next word."""
    chance: float
    """That it ends a sentence."""


Punctuate = Callable[[Sequence[np.ndarray]], list[list[PunctuationMark]]]


def hear_sentence_ends(
    by_frame: np.ndarray,
    levels_db: np.ndarray,
    runs: np.ndarray,
    own: slice,
    limits: CutLimits,
    punctuate: Punctuate | None,
) -> np.ndarray:
    """By frame: how likely a sentence ends there, or NaN where Whisper does not listen.

    An end lies in a pause, or where the sound dips between two words.
    """
    chances = np.full(len(by_frame), np.nan, np.float16)
    windows = list(_windows(runs, own, limits))
    if not (windows and punctuate):
        return chances
    waves = [by_frame[heard].ravel() for heard, _ in windows]
    for (heard, judged), marks in zip(windows, punctuate(waves), strict=True):
        chances[judged] = 0
        for mark in marks:
            last = heard.start + round(mark.last_s / FRAME_S)
            following = heard.start + round(mark.next_s / FRAME_S)
            frame = _pause_between(last, following, runs)
            if frame is None and mark.chance >= _LIKELY:
                frame = _dip_between(last, following, runs, levels_db)
            if frame is not None and frame in judged:
                chances[frame] = max(mark.chance, _AT_ANY_MARK, chances[frame])
    return chances


def split_runs(runs: np.ndarray, sentence_ends: np.ndarray) -> np.ndarray:
    """Part each run at the ends of sentences in it. Such a frame is in neither piece."""
    frames = np.flatnonzero(sentence_ends > 0)
    inside = frames[np.searchsorted(runs.ravel(), frames, "right") % 2 == 1]
    pieces = np.sort(np.concatenate([runs.ravel(), inside, inside + 1])).reshape(-1, 2)
    return pieces[pieces[:, 0] < pieces[:, 1]]


def _windows(runs: np.ndarray, own: slice, limits: CutLimits) -> Iterator[tuple[slice, range]]:
    """The frames that Whisper hears, and those that it judges.

    It costs several times as much as the other models together, so speech that fits between two clear pauses has none.
    """
    clear_pause = math.ceil(_CLEAR_PAUSE * limits.sentence_pause_s / FRAME_S)
    for start, end in join(runs, clear_pause).tolist():
        first, stop = max(start, own.start), min(end, own.stop)
        goes_on = (first, stop) != (start, end)  # in another part, for who knows how long
        fits = not goes_on and padded_s(end - start) <= limits.longest_s
        if fits or first >= stop:
            continue
        edges = np.linspace(first, stop, math.ceil((stop - first) / _JUDGED) + 1).round().astype(int)
        for left, right in itertools.pairwise(edges.tolist()):
            heard_from = max(left - _CONTEXT, start - _BESIDE_SPEECH, 0)
            heard_to = min(right + _CONTEXT, end + _BESIDE_SPEECH)
            yield slice(heard_from, heard_to), range(left, right)


def _pause_between(last: int, following: int, runs: np.ndarray) -> int | None:
    """The first frame of the longest."""
    starts, ends = pauses_between(runs).T
    is_between = (2 * last < starts + ends) & (starts <= following + _EARLY)
    return int(starts[is_between][(ends - starts)[is_between].argmax()]) if is_between.any() else None


def _dip_between(last: int, following: int, runs: np.ndarray, levels_db: np.ndarray) -> int | None:
    """The detector passes over a pause of under 0.1 s, which is all that an editor may have left."""
    start, end = runs[max(int(np.searchsorted(runs[:, 0], following)) - 1, 0)].tolist()
    dips, quiet_db = find_dips(levels_db[start:end])
    is_between = (max(last + 1, following - _LATE) <= start + dips) & (start + dips <= following)
    return int(start + dips[is_between][quiet_db[is_between].argmin()]) if is_between.any() else None
