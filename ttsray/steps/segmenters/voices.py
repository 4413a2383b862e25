"""Changes of voice, by embeddings alone: phrases are grouped by voice, and then each window is given to a group."""

import numpy as np

from ttsray.steps.segmenters.pauses import FRAME_S
from ttsray.steps.speaker.clustering import group, pool, unit

_SAME_VOICE = 0.62
_PHRASE_PAUSE_S = 0.25
_PHRASE_WINDOWS = 3
_LEAST_PHRASE_S = 1.0  # a shorter one's embedding says more of its sounds than of its voice

# In seconds times cosine: what the windows must gain for the voice to change.
_CHANGE_AFTER_A_TURN, _CHANGE_WITH_NO_PAUSE = 0.08, 0.4
_TURN_PAUSE_S = 0.4


def voices_of_windows(windows: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """A number for each window, of which there is at least one."""
    seconds = (windows[:, 1] - windows[:, 0]) * FRAME_S
    pauses_s = np.append(np.inf, (windows[1:, 0] - windows[:-1, 1]) * FRAME_S)
    centres = _find_voices(embeddings, seconds, pauses_s)
    if len(centres) < 2:
        return np.zeros(len(windows), int)
    costs = np.interp(pauses_s, [0, _TURN_PAUSE_S], [_CHANGE_WITH_NO_PAUSE, _CHANGE_AFTER_A_TURN])
    return _likeliest_path(embeddings @ centres.T * seconds[:, None].astype(np.float32), costs)


def voices_of_runs(runs: np.ndarray, windows: np.ndarray, voices: np.ndarray) -> np.ndarray:
    """The voice of the windows whose middles lie in each run, or -1 where those have several."""
    middles = windows.sum(1) // 2
    firsts = np.searchsorted(middles, runs[:, 0]).clip(max=len(voices) - 1)
    lasts = np.maximum(np.searchsorted(middles, runs[:, 1]) - 1, firsts)
    changes = np.cumsum(np.diff(voices, prepend=voices[0]) != 0)
    return np.where(changes[firsts] == changes[lasts], voices[firsts], -1)


def _find_voices(embeddings: np.ndarray, seconds: np.ndarray, pauses_s: np.ndarray) -> np.ndarray:
    """The mean direction of each. Long speech with no pause counts as several phrases."""
    numbers, begins = np.arange(len(seconds)), pauses_s >= _PHRASE_PAUSE_S
    begins |= (numbers - np.maximum.accumulate(numbers * begins)) % _PHRASE_WINDOWS == 0
    means, totals = pool(embeddings, seconds, np.cumsum(begins) - 1)
    means, totals = means[totals >= _LEAST_PHRASE_S], totals[totals >= _LEAST_PHRASE_S]
    return unit(pool(means, totals, group(means, totals, _SAME_VOICE))[0]) if len(means) else means


def _likeliest_path(gains: np.ndarray, change_costs: np.ndarray) -> np.ndarray:
    """``gains`` is by window and voice."""
    totals, changed, leaders = np.zeros(gains.shape[1]), np.zeros(gains.shape, bool), []
    for window, cost in enumerate(change_costs):
        leader = int(totals.argmax())
        leaders.append(leader)
        changed[window] = totals < totals[leader] - cost
        totals = np.maximum(totals, totals[leader] - cost) + gains[window]
    path, voice = np.zeros(len(gains), int), int(totals.argmax())
    for window in reversed(range(len(gains))):
        path[window] = voice
        voice = leaders[window] if changed[window, voice] else voice
    return path
