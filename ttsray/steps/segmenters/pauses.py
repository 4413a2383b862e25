"""From a voice detector's frames to clips. Times are in frames, and a run is a stretch of speech with no pause."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FRAME_S = 0.032
LEAST_PIECE = 8
"""Of a run that is parted at a dip."""

_SPEECH_ON, _SPEECH_OFF = 0.5, 0.35
_LEAST_PAUSE = 3
_BLIP, _BLIP_APART = 7, 20  # so short a sound, so far from any speech, is no word
_PAD = 7  # the detector is up to 100 ms late, and misses soft endings
_LONG_PAUSE_S, _LONGEST_PAUSE_S = 0.8, 2.0
_LEAST_DIP_DB = 23  # below the loud frames of a run; shallower dips are often within a word

# What the search weighs against one another.
_COST_PER_SECOND_LOST = 8
_COST_OF_SHORT_PAUSE = 3  # times the square of its logarithmic distance from a sentence's
_SHARE_OF_PAUSE = 0.3  # what is left of that where Whisper listened
_COST_WITHIN_A_SENTENCE = 20
_COST_PER_SECOND_OF_SILENCE = 3
_COST_OF_LENGTH = 1.5


class CutLimits(NamedTuple):
    shortest_s: float
    longest_s: float
    sentence_pause_s: float
    """The further a pause falls short of this, the less a clip is cut there."""


class FrameSpan(NamedTuple):
    start: int
    end: int
    speech: tuple[int, int]
    """From the start of its first run to the end of its last."""
    fault: str | None = None

    def moved(self, frames: int) -> "FrameSpan":
        speech = self.speech[0] + frames, self.speech[1] + frames
        return FrameSpan(self.start + frames, self.end + frames, speech, self.fault)


class _Way(NamedTuple):
    """A way to cut the runs so far."""

    cost: float
    first: int
    """The first run of its last span."""
    is_kept: bool


def find_runs(speech: np.ndarray) -> np.ndarray:
    """``[runs, 2]``, from each frame's probability of speech."""
    runs = stretches(speech >= _SPEECH_OFF)
    sure = np.concatenate([[0], np.cumsum(speech >= _SPEECH_ON)])
    runs = join(runs[sure[runs[:, 1]] > sure[runs[:, 0]]], _LEAST_PAUSE)
    apart = np.concatenate([[True], runs[1:, 0] - runs[:-1, 1] >= _BLIP_APART, [True]])[: len(runs) + 1]
    is_blip = apart[:-1] & apart[1:] & (runs[:, 1] - runs[:, 0] <= _BLIP)
    return runs[~is_blip]


def join(runs: np.ndarray, least_pause: int) -> np.ndarray:
    """Close the shorter pauses."""
    if not len(runs):
        return runs
    stays = runs[1:, 0] - runs[:-1, 1] >= least_pause
    return np.stack([runs[np.append(True, stays), 0], runs[np.append(stays, True), 1]], axis=1)


def pauses_between(runs: np.ndarray) -> np.ndarray:
    """``[runs - 1, 2]``"""
    return runs.ravel()[1:-1].reshape(-1, 2)


def find_dips(levels_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames of one run at which its sound dips as between words, and the level at each."""
    frames = np.arange(LEAST_PIECE, len(levels_db) - LEAST_PIECE)
    quiet_db = np.maximum(levels_db[frames - 1], levels_db[frames])  # a stop within a word is mostly shorter than two
    is_dip = quiet_db <= np.percentile(levels_db, 90) - _LEAST_DIP_DB
    return frames[is_dip], quiet_db[is_dip]


def padded_s(frames: int) -> float:
    """The length of a clip with so much speech, at most."""
    return (frames + 2 * _PAD) * FRAME_S


def choose_spans(
    runs: np.ndarray, voices: np.ndarray, levels: np.ndarray, limits: CutLimits, sentence_ends: np.ndarray
) -> Iterator[FrameSpan]:
    """Every run is in one span. The cheapest way favours the ends of sentences, long pauses and middling lengths.

    ``voices`` has a number for each run, or -1 where it has two. ``levels`` and ``sentence_ends`` are by frame.
    """
    starts, ends = _edges(runs, levels)
    pauses_s = (np.diff(pauses_between(runs))[:, 0] * FRAME_S).tolist()
    cut_costs = [*_cut_costs(runs, sentence_ends, limits.sentence_pause_s), 0]
    best = [_Way(0.0, 0, True)]  # through the runs before each
    for last, (run_start, run_end) in enumerate(runs.tolist()):
        cost_of_loss = _COST_PER_SECOND_LOST * (run_end - run_start) * FRAME_S
        ways = [_Way(best[last].cost + cost_of_loss, last, False)]
        silence_s = 0.0
        for first in range(last, -1, -1):
            length_s = (ends[last] - starts[first]) * FRAME_S
            inner_s = pauses_s[first] if first < last else 0
            is_one_voice = 0 <= voices[first] == voices[last]
            if length_s > limits.longest_s or inner_s > _LONGEST_PAUSE_S or not is_one_voice:
                break
            silence_s += max(inner_s - _LONG_PAUSE_S, 0)
            if length_s >= limits.shortest_s:
                unevenness = (2 * length_s / limits.longest_s - 1) ** 2
                cost = _COST_PER_SECOND_OF_SILENCE * silence_s + _COST_OF_LENGTH * unevenness
                ways.append(_Way(best[first].cost + cost, first, True))
        way = min(ways)
        best.append(way._replace(cost=way.cost + cut_costs[last]))

    spans, stop = [], len(runs)
    while stop:
        _, first, is_kept = best[stop]
        start, end = starts[first], ends[stop - 1]
        fault = None if is_kept else _fault(voices[first], (end - start) * FRAME_S, limits)
        spans.append(FrameSpan(start, end, (int(runs[first, 0]), int(runs[stop - 1, 1])), fault))
        stop = first
    return reversed(spans)


def _fault(voice: int, length_s: float, limits: CutLimits) -> str:
    """Why a run is in no clip."""
    if voice < 0:
        return "two_voices"
    return "no_pause" if length_s > limits.longest_s else "too_short"


def _cut_costs(runs: np.ndarray, sentence_ends: np.ndarray, sentence_pause_s: float) -> Iterator[float]:
    """For each pause. Its length decides, unless Whisper listened there."""
    for start, end in pauses_between(runs).tolist():
        chance = float(sentence_ends[start:end].max())
        if math.isnan(chance):
            yield _cost_of_pause(end - start, sentence_pause_s)
        else:
            by_length = _cost_of_pause(max(end - start, _LEAST_PAUSE), sentence_pause_s)
            yield _SHARE_OF_PAUSE * by_length + _COST_WITHIN_A_SENTENCE * (1 - chance)


def _cost_of_pause(frames: int, sentence_pause_s: float) -> float:
    return _COST_OF_SHORT_PAUSE * math.log(min(frames * FRAME_S / sentence_pause_s, 1)) ** 2


def _edges(runs: np.ndarray, levels: np.ndarray) -> tuple[list[int], list[int]]:
    """Where a clip would start before each run, and end after it. Two clips meet where a short pause is quietest."""
    starts = np.maximum(runs[:, 0] - _PAD, 0).tolist()
    ends = np.minimum(runs[:, 1] + _PAD, len(levels)).tolist()
    for number, (start, end) in enumerate(pauses_between(runs).tolist()):
        if end - start < 2 * _PAD:
            around = np.maximum(levels[start - 1 : end - 1], levels[start:end])
            away = np.abs(np.arange(start, end) - (start + end - 1) / 2)
            ends[number] = starts[number + 1] = start + int(np.argmin(around + away))
    return starts, ends


def stretches(mask: np.ndarray) -> np.ndarray:
    """``[stretches, 2]``: where it is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
