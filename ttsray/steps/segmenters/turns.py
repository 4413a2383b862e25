"""What the segmentation model hears of other people: overlap, changes of speaker, and who is who nearby.

The model numbers the people anew in each window of 10 s. What needs no numbers is averaged over the windows.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ttsray.steps.segmenters.pauses import FrameSpan

WINDOW = 312
"""Frames: what the model hears at once."""
COMPARED = 8
"""Frames of speech on each side of a possible change."""
NOBODY = -1

_STEP = WINDOW // 4
_WEIGHTS = np.hamming(WINDOW)  # near a window's ends the model lacks context
_ALONE, _PAIRS = slice(1, 4), slice(4, 7)  # of the model's classes; the first is silence
_ANY_SIGN = 0.02
_LEAST_HEARD = 25  # frames of a clip in a window, to tell who speaks it


class Turns(NamedTuple):
    overlap: np.ndarray
    """By frame: how likely two people speak at once."""
    change: np.ndarray
    """By frame: how likely the speech before it and the speech after it are by different people."""
    window_starts: np.ndarray
    people: np.ndarray
    """``[windows, WINDOW]``: who speaks alone in each frame, or ``NOBODY``."""

    def within(self, frames: slice, shift: int) -> "Turns":
        """These frames, and the windows whose middle is in them, moved by ``shift``."""
        middles = self.window_starts + min(WINDOW, len(self.overlap)) // 2
        own = (frames.start <= middles) & (middles < frames.stop)
        return Turns(self.overlap[frames], self.change[frames], self.window_starts[own] + shift, self.people[own])


def hear_turns(by_frame: np.ndarray, runs: np.ndarray, segment: Callable[[np.ndarray], np.ndarray]) -> Turns:
    """``by_frame`` has the samples of each frame. ``segment`` gives the model's classes for the frames of a window."""
    last = max(len(by_frame) - WINDOW, 0)
    starts = [start for start in [*range(0, last, _STEP), last] if _has_speech(runs, start, start + WINDOW)]
    # Half of the windows do where they show no sign of anybody else, as in most of a book.
    coarse = (start for start in starts if start % (2 * _STEP) == 0 or start == last)
    heard = {start: segment(by_frame[start : start + WINDOW]) for start in coarse}
    first_look = _averaged(heard, len(by_frame))
    has_sign = np.maximum(first_look.overlap, first_look.change) >= _ANY_SIGN
    for start in starts:
        if start not in heard and has_sign[start : start + WINDOW].any():
            heard[start] = segment(by_frame[start : start + WINDOW])
    return _averaged(heard, len(by_frame))


def _averaged(heard: Mapping[int, np.ndarray], frames: int) -> Turns:
    """``heard`` has the model's classes for each window, by its start."""
    overlap, change, total_weights = np.zeros((3, frames), np.float32)
    people = np.full((len(heard), WINDOW), NOBODY, np.int8)
    for number, (start, classes) in enumerate(sorted(heard.items())):
        own, weights = slice(start, start + len(classes)), _WEIGHTS[: len(classes)]
        overlap[own] += weights * _overlap(classes)
        change[own] += weights * _change(classes[:, _ALONE])
        total_weights[own] += weights
        is_alone = classes[:, _ALONE].sum(1) > 0.5
        people[number, np.flatnonzero(is_alone)] = classes[is_alone, _ALONE].argmax(1)
    overlap, change = ((total / total_weights.clip(1e-6)).astype(np.float16) for total in (overlap, change))
    return Turns(overlap, change, np.array(sorted(heard), np.int32), people)


def second_voice(turns: Turns, start: int, end: int) -> float:
    """How likely another person is heard in this speech. A change at its very edge is that to the next turn."""
    inner = turns.change[start + COMPARED : max(end - COMPARED, 0)]
    return float(min(max(turns.overlap[start:end].max(initial=0), inner.max(initial=0)), 1))


def compare_neighbours(turns: Turns, spans: Sequence[FrameSpan]) -> dict[tuple[int, int], float]:
    """For each two spans that share windows: the share of those in which different people speak them."""
    starts, ends = np.array([span.start for span in spans]), np.array([span.end for span in spans])
    votes = dict[tuple[int, int], list[bool]]()
    for start, people in zip(turns.window_starts.tolist(), turns.people, strict=True):
        earlier: dict[int, int] = {}
        for number in range(np.searchsorted(ends, start, "right"), np.searchsorted(starts, start + WINDOW)):
            own = people[max(starts[number] - start, 0) : ends[number] - start]
            frames = np.bincount(own[own != NOBODY], minlength=1)
            if frames.max() >= _LEAST_HEARD:
                person = int(frames.argmax())
                for other, other_person in earlier.items():
                    votes.setdefault((other, number), []).append(person != other_person)
                earlier[number] = person
    return {pair: float(np.mean(differ)) for pair, differ in votes.items()}


def _has_speech(runs: np.ndarray, start: int, end: int) -> bool:
    return bool(np.any((runs[:, 0] < end) & (start < runs[:, 1])))


def _overlap(classes: np.ndarray) -> np.ndarray:
    """Where the model suspects a pair, its doubt about which one person speaks adds to that, up to as much again."""
    pairs, alone = classes[:, _PAIRS].sum(1), classes[:, _ALONE]
    return np.asarray(pairs + np.minimum((alone.sum(1) - alone.max(1)) / 2, pairs))


def _change(alone: np.ndarray) -> np.ndarray:
    """From each person's probability by frame: how far those before a frame differ from those after it."""
    is_heard = alone.sum(1) > 0.5
    shares = alone[is_heard] / alone[is_heard].sum(1, keepdims=True)
    sums = np.concatenate([np.zeros((1, alone.shape[1])), np.cumsum(shares, 0)])
    at = np.cumsum(is_heard) - is_heard
    first, last = np.maximum(at - COMPARED, 0), np.minimum(at + COMPARED, len(shares))
    before = (sums[at] - sums[first]) / np.maximum(at - first, 1)[:, None]
    after = (sums[last] - sums[at]) / np.maximum(last - at, 1)[:, None]
    return np.where((first < at) & (at < last), np.abs(before - after).sum(1) / 2, 0)
