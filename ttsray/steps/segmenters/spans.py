"""From a recording's scan to its clips.

A draft goes by pauses and voice embeddings. Where the segmentation model hears another person in it, that stretch is
cut anew. All other clips stay as drafted: stored datasets have those cuts, and with them their ids and texts.
"""

import functools
import itertools

import numpy as np

from ttsray.steps.segmenters.doubts import find_doubts
from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits, FrameSpan, choose_spans, find_runs, stretches
from ttsray.steps.segmenters.scan import Scan
from ttsray.steps.segmenters.voices import voices_of_runs, voices_of_windows

_LEAST_DIP_DB = 23  # below the loud frames of a run; shallower dips are often within a word
_COST_PER_FRAME_DB = 0.2  # a deeper dip is worth losing some speech for
_LEAST_PIECE = 8  # frames


def find_spans(heard: Scan, length_s: float, limits: CutLimits) -> list[FrameSpan]:
    """In order. Each frame of speech is in one span, which is a clip unless it has a fault."""
    runs = find_runs(heard.speech)
    if not len(runs) or not len(heard.windows):
        return []
    levels = heard.levels_db[: max(int(length_s / FRAME_S), 1)].astype(np.float32)
    window_voices = voices_of_windows(heard.windows, heard.embeddings.astype(np.float32))
    voices_of = functools.partial(voices_of_runs, windows=heard.windows, voices=window_voices)
    doubts = find_doubts(heard, runs, window_voices)

    def has_other(span: FrameSpan) -> bool:
        return bool(doubts[slice(*span.speech)].any())

    draft, spans = choose_spans(runs, voices_of(runs), levels, limits), []
    for is_sound, neighbours in itertools.groupby(draft, lambda span: not span.fault and not has_other(span)):
        own = list(neighbours)
        if is_sound or not any(map(has_other, own)):
            spans += own
            continue
        start, end = own[0].start, own[-1].end
        own_runs = runs[np.searchsorted(runs[:, 0], own[0].speech[0]) : np.searchsorted(runs[:, 0], own[-1].speech[1])]
        pieces = np.array([piece for run in own_runs.tolist() for piece in _pieces(run, doubts, levels)])
        voices = _turn_numbers(pieces, voices_of(pieces), doubts)
        anew = choose_spans(pieces - start, voices, levels[start:end], limits)
        spans += [span.moved(start) for span in anew]
    return spans


def _pieces(run: list[int], doubts: np.ndarray, levels: np.ndarray) -> list[tuple[int, int]]:
    """A run, parted on both sides of each doubt where the sound dips as between words. A dip's frame is in no piece."""
    start, end = run
    own = levels[start:end]
    if not doubts[start:end].any() or len(own) < end - start - 1:
        return [(start, end)]
    quiet = np.maximum(own, np.append(own[:1], own[:-1]))  # a stop within a word is mostly shorter than two frames
    is_dip = quiet <= np.percentile(own, 90) - _LEAST_DIP_DB
    cuts = []
    for first, last in stretches(~doubts[start:end]).tolist():
        dips = first + np.flatnonzero(is_dip[first:last])
        dips = dips[(dips >= _LEAST_PIECE) & (dips < len(own) - _LEAST_PIECE)]
        if len(dips) and first > 0:
            cuts.append(dips[np.argmin(quiet[dips] + _COST_PER_FRAME_DB * dips)])
            dips = dips[dips > cuts[-1] + _LEAST_PIECE]
        if len(dips) and last < end - start:
            cuts.append(dips[np.argmin(quiet[dips] - _COST_PER_FRAME_DB * dips)])
    edges = [start - 1, *(start + int(cut) for cut in cuts), end]
    return [(left + 1, right) for left, right in itertools.pairwise(edges)]


def _turn_numbers(pieces: np.ndarray, voices: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """A number that changes with the voice and at each doubt, or -1 for a piece that holds a doubt."""
    first = pieces[0, 0]
    so_far = np.append(0, np.cumsum(doubts[first : pieces[-1, 1]]))[pieces - first]
    is_new = (np.diff(voices, prepend=voices[0]) != 0) | (np.diff(so_far[:, 0], prepend=0) > 0)
    return np.where((so_far[:, 1] > so_far[:, 0]) | (voices < 0), -1, np.cumsum(is_new))
