"""Where a second person may be heard.

The model is shy of quiet interjections, and music gives it about as much doubt as they do. So faint signs count only in
company: where another person was surely heard nearby. That way a lone reader seldom loses speech to them.
"""

import numpy as np

from ttsray.steps.segmenters.pauses import FRAME_S, stretches
from ttsray.steps.segmenters.scan import Scan
from ttsray.steps.segmenters.turns import COMPARED, WINDOW

_SURE, _LIKELY = 0.5, 0.2
_FAINT_OVERLAP, _FAINT_CHANGE = 0.05, 0.025  # a cut in a pause costs little speech, so it takes the least
_ALIKE = 0.7  # the cosine between two windows that outweighs a faint change
_QUIET_DB = 30  # between speech and pauses that hold no music
_NEARBY = round(60 / FRAME_S)
_AGREED = 50  # frames between two changes that count as one
_NEAR_A_PAUSE = 6  # a change that is heard so near a pause is in it
_AROUND_A_CHANGE = 3


def find_doubts(heard: Scan, runs: np.ndarray, window_voices: np.ndarray) -> np.ndarray:
    """The frames that no clip's speech may reach over."""
    turns, take_turns = heard.turns, _take_turns(heard, window_voices)
    talk_over = _talk_over(heard, take_turns)
    doubts = talk_over & (turns.overlap >= _FAINT_OVERLAP)
    change_counts = take_turns | talk_over | (turns.change >= _SURE)
    if not change_counts.any():
        return doubts
    from scipy.signal import find_peaks  # a second to import, which a lone reader is spared

    is_pause = np.ones(len(doubts), bool)
    for start, end in runs.tolist():
        is_pause[start:end] = False
    changes, _ = find_peaks(turns.change, height=_FAINT_CHANGE, prominence=_FAINT_CHANGE / 2, distance=COMPARED)
    for frame in changes[change_counts[changes]].tolist():
        chance, first = turns.change[frame], max(frame - _NEAR_A_PAUSE, 0)
        pauses = first + np.flatnonzero(is_pause[first : frame + _NEAR_A_PAUSE + 1])
        if len(pauses):
            pause = pauses[np.abs(pauses - frame).argmin()]
            doubts[pause] |= chance >= _LIKELY or not _sounds_alike(heard, pause)
        elif chance >= _LIKELY:
            doubts[max(frame - _AROUND_A_CHANGE, 0) : frame + _AROUND_A_CHANGE + 1] = True
    return doubts


def _sounds_alike(heard: Scan, pause: int) -> bool:
    """Whether the embeddings on both sides of a pause are as those of one person."""
    after = int(np.searchsorted(heard.windows[:, 0], pause))
    sides = heard.embeddings[max(after - 1, 0) : after + 1].astype(np.float32)
    return bool(sides[0] @ sides[-1] >= _ALIKE)


def _take_turns(heard: Scan, window_voices: np.ndarray) -> np.ndarray:
    """The frames near a change of speaker on which both models agree."""
    is_new_voice = np.zeros(len(heard.speech), bool)
    is_new_voice[heard.windows[1:, 0]] = np.diff(window_voices) != 0
    return _near((heard.turns.change >= _SURE) & _near(is_new_voice, _AGREED), _NEARBY)


def _talk_over(heard: Scan, take_turns: np.ndarray) -> np.ndarray:
    """The frames near a sure overlap. A likely one will do where people take turns, or no music can explain it."""
    overlap = heard.turns.overlap
    is_sure = overlap >= np.where(take_turns, _LIKELY, _SURE)
    for start, end in stretches(overlap >= _LIKELY).tolist():
        around = heard.levels_db[max(start - WINDOW // 2, 0) : end + WINDOW // 2]
        quiet, loud = np.percentile(around.astype(np.float32), [5, 90])
        is_sure[start:end] |= loud - quiet >= _QUIET_DB
    return _near(is_sure, _NEARBY)


def _near(mask: np.ndarray, frames: int) -> np.ndarray:
    so_far = np.cumsum(np.pad(mask, (frames + 1, frames)))
    return np.asarray(so_far[2 * frames + 1 :] > so_far[: len(mask)])
