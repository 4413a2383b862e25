"""From a recording's scan to its clips.

A draft goes by pauses, the ends of sentences and voice embeddings. Where the segmentation model hears another person
in it, that stretch is cut anew. All other clips stay as drafted: stored datasets have those cuts, and with them their
ids and texts.
"""

import functools
import itertools

import numpy as np

from ttsray.steps.segmenters.doubts import find_doubts
from ttsray.steps.segmenters.pauses import (
    FRAME_S,
    LEAST_PIECE,
    CutLimits,
    FrameSpan,
    choose_spans,
    find_dips,
    find_runs,
    stretches,
)
from ttsray.steps.segmenters.scan import Scan
from ttsray.steps.segmenters.sentences import split_runs
from ttsray.steps.segmenters.voices import voices_of_runs, voices_of_windows

_COST_PER_FRAME_DB = 0.2  # a deeper dip is worth losing some speech for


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

    whole_runs, runs = runs, split_runs(runs, heard.sentence_ends)
    # A run of two voices stays in doubt throughout, since the embeddings do not tell just where they change.
    voices = voices_of(whole_runs)[np.searchsorted(whole_runs[:, 1], runs[:, 1])]
    draft = choose_spans(runs, voices, levels, limits, heard.sentence_ends)
    spans = []
    for is_sound, neighbours in itertools.groupby(draft, lambda span: not span.fault and not has_other(span)):
        own = list(neighbours)
        if is_sound or not any(map(has_other, own)):
            spans += own
            continue
        start, end = own[0].start, own[-1].end
        first, stop = np.searchsorted(runs[:, 0], [own[0].speech[0], own[-1].speech[1]])
        pieces = np.concatenate([_pieces(run, doubts, levels) for run in runs[first:stop].tolist()])
        voices = _turn_numbers(pieces, voices_of(pieces), doubts)
        anew = choose_spans(pieces - start, voices, levels[start:end], limits, heard.sentence_ends[start:end])
        spans += [span.moved(start) for span in anew]
    return spans


def _pieces(run: list[int], doubts: np.ndarray, levels: np.ndarray) -> list[tuple[int, int]]:
    """A run, parted on both sides of each doubt where the sound dips as between words. A dip's frame is in no piece."""
    start, end = run
    own = levels[start:end]
    if not doubts[start:end].any() or len(own) < end - start - 1:
        return [(start, end)]
    dips, quiet_db = find_dips(own)
    cuts = []
    for first, last in stretches(~doubts[start:end]).tolist():
        is_free = (first <= dips) & (dips < last)
        if is_free.any() and first > 0:
            cuts.append(dips[is_free][np.argmin((quiet_db + _COST_PER_FRAME_DB * dips)[is_free])])
            is_free &= dips > cuts[-1] + LEAST_PIECE
        if is_free.any() and last < end - start:
            cuts.append(dips[is_free][np.argmin((quiet_db - _COST_PER_FRAME_DB * dips)[is_free])])
    edges = [start - 1, *(start + int(cut) for cut in cuts), end]
    return [(left + 1, right) for left, right in itertools.pairwise(edges)]


def _turn_numbers(pieces: np.ndarray, voices: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """A number that changes with the voice and at each doubt, or -1 for a piece that holds a doubt."""
    first = pieces[0, 0]
    so_far = np.append(0, np.cumsum(doubts[first : pieces[-1, 1]]))[pieces - first]
    is_new = (np.diff(voices, prepend=voices[0]) != 0) | (np.diff(so_far[:, 0], prepend=0) > 0)
    return np.where((so_far[:, 1] > so_far[:, 0]) | (voices < 0), -1, np.cumsum(is_new))
