"""Words' edges, from where Whisper listens for each token and from the clip's pauses. All times are frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ttsray.steps.words.parts import WordPart

_BLUR = 3.0
_IN_PAUSE = 0.1  # the weight of attention that falls in a pause
_LAG = 3  # Whisper listens so far after a word's start
_STRAY = 14  # no more speech than this is taken for the edge of the word beside it
_LONGEST_CLOSURE = 9  # a pause inside a word, as before the t of "act"


class PartTimes(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray
    speech_within: np.ndarray
    """Of each part: its length without its pauses."""
    speech_between: np.ndarray
    """Before each part, and after the last."""


def place_parts(attention: np.ndarray, parts: Sequence[WordPart], pauses: np.ndarray) -> PartTimes:
    """``attention`` is ``[tokens, frames]``. It marks where a token begins, and tells little of where it ends."""
    is_speech = np.ones(attention.shape[1], bool)
    for start, end in pauses:
        is_speech[start:end] = False
    spoken = np.cumsum([0, *is_speech])
    peaks = attention_peaks(attention * np.where(is_speech, 1, _IN_PAUSE))
    tokens = np.array([part.tokens for part in parts], int)
    firsts, lasts = peaks[np.cumsum(tokens) - tokens], peaks[np.cumsum(tokens) - 1]

    starts, ends = np.zeros(len(parts), int), np.zeros(len(parts), int)
    for number, peak in enumerate(firsts):
        earliest = max(lasts[number - 1] - _LAG, starts[number - 1]) if number else -1
        starts[number] = _start(peak, earliest, pauses)
    if parts and spoken[starts[0]] <= _STRAY:
        starts[0] = min(starts[0], pauses[0, 1])
    limits = [*starts[1:], len(is_speech)]
    for number, peak in enumerate(lasts):
        ends[number] = _end(max(peak - _LAG, starts[number]), limits[number], pauses, spoken)
    for number, part in enumerate(parts):
        if part.is_filler:
            _take_stray_speech(number, starts, ends, is_speech)
    return PartTimes(starts, ends, spoken[ends] - spoken[starts], spoken[[*starts, -1]] - spoken[[0, *ends]])


def attention_peaks(attention: np.ndarray) -> np.ndarray:
    """A frame for each token, in order, that together draw the most attention."""
    scores = np.log(gaussian_filter1d(attention, _BLUR, axis=1, mode="constant") + 1e-4)
    for token in range(1, len(scores)):
        scores[token] += np.maximum.accumulate(scores[token - 1])
    peaks, latest = np.zeros(len(scores), int), scores.shape[1]
    for token in reversed(range(len(scores))):
        latest = peaks[token] = scores[token, : latest + 1].argmax()
    return peaks


def _start(peak: int, earliest: int, pauses: np.ndarray) -> int:
    """The end of the pause that lies just before the peak, if one does. The clip's last pause begins no word."""
    starts, ends = pauses[:-1].T
    reach = np.where(ends - starts > _LONGEST_CLOSURE, _STRAY, _STRAY // 2) + _LAG
    is_near = (starts > earliest) & (starts <= peak + _LAG) & (ends >= peak - reach)
    if is_near.any():
        return int(ends[is_near][(ends - starts)[is_near].argmax()])
    start = min(max(peak - _LAG, earliest + 1), max(pauses[-1, 0] - 1, earliest))
    return int(ends[(starts <= start) & (start < ends)].max(initial=start))


def _end(peak: int, limit: int, pauses: np.ndarray, spoken: np.ndarray) -> int:
    """Before the pause that the next word follows, or before an earlier one if stray speech follows that."""
    for start, end in pauses[(pauses[:, 0] > peak) & (pauses[:, 0] < limit)]:
        rest = spoken[limit] - spoken[min(end, limit)]
        if not rest or rest > (_STRAY if end - start > _LONGEST_CLOSURE else _STRAY + _LONGEST_CLOSURE):
            return int(start)
    return limit


def _take_stray_speech(filler: int, starts: np.ndarray, ends: np.ndarray, is_speech: np.ndarray) -> None:
    """Whisper has learnt to skip fillers, so for a written one it listens to a neighbour."""
    before = ends[filler - 1] if filler else 0
    limit = starts[filler + 1] if filler + 1 < len(starts) else len(is_speech)
    earlier = before + np.flatnonzero(is_speech[before : starts[filler]])
    later = ends[filler] + np.flatnonzero(is_speech[ends[filler] : limit])
    if len(earlier):
        starts[filler] = earlier[0]
    elif len(later):
        if filler and before == starts[filler]:
            ends[filler - 1], starts[filler] = ends[filler], later[0]
        ends[filler] = later[-1] + 1
