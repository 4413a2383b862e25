"""Where a clip is silent between words, by the frames of Whisper's attention."""

import numpy as np

from ttsray.steps.segmenters.pauses import stretches

FRAME_S = 0.02

_FRAME, _DETECTOR_FRAME = 320, 512  # samples
_SHORTEST = 5  # frames
_SPEECH = 0.35
_SILENT_DB = -35  # against the speech
_OVER_FLOOR_DB = 6
_LONGEST_EDGE = 8  # frames


def find_pauses(wave: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """``[pauses, 2]``, as frames. The first begins the clip and the last ends it, though either may be empty.

    ``speech`` is the voice detector's probability. It tells breath and music from speech, but it is late at both
    edges and passes over short pauses, so the level places the edges.
    """
    frames = np.pad(wave, (0, -len(wave) % _FRAME)).reshape(-1, _FRAME).astype(np.float64)
    levels_db = 10 * np.log10(frames.var(1) + 1e-12)
    middles = (np.arange(len(frames)) + 0.5) * _FRAME
    is_speech = speech[np.minimum(middles // _DETECTOR_FRAME, len(speech) - 1).astype(int)] > _SPEECH
    if not is_speech.any():  # a short word can escape the detector
        is_speech[:] = True
    silent_db = np.percentile(levels_db[is_speech], 90) + _SILENT_DB

    is_pause = np.zeros(len(frames), bool)
    for start, end in stretches(~is_speech | (levels_db < silent_db)).tolist():
        floor_db = np.percentile(levels_db[start:end], 30)
        is_quiet = levels_db < max(silent_db, floor_db + _OVER_FLOOR_DB)
        start, end = _moved_to_quiet(start, end, is_quiet)
        if end - start >= _SHORTEST or start == 0 or end == len(frames):
            is_pause[start:end] = True
    pauses = [] if is_pause.all() else stretches(is_pause).tolist()
    first = [] if pauses and pauses[0][0] == 0 else [(0, 0)]
    last = [] if pauses and pauses[-1][1] == len(frames) else [(len(frames), len(frames))]
    return np.array([*first, *pauses, *last])


def _moved_to_quiet(start: int, end: int, is_quiet: np.ndarray) -> tuple[int, int]:
    """A pause gives up the weak sounds at a word's edge, and gains the silence that the detector was late for."""
    if start > 0 and not is_quiet[start]:
        start += _leading(~is_quiet[start:end])
    else:
        start -= _leading(is_quiet[:start][::-1])
    if end < len(is_quiet):
        end -= _leading(~is_quiet[start:end][::-1])
    return start, end


def _leading(marks: np.ndarray) -> int:
    return int(np.cumprod(marks[:_LONGEST_EDGE]).sum())
