"""A coarse spectrogram, by which speech is known again after a change of codec, rate or level."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

Likeness = Literal["same", "shifted", "other"]

_HOP_S = 0.01
_HOPS_PER_FRAME = 8
_BAND_EDGES_HZ = (150, 350, 600, 1000, 1600, 2400, 3400)  # what a telephone keeps
_BANDS = len(_BAND_EDGES_HZ) - 1
_DEPTH_DB = 35  # below this lies the noise, which editing changes most
_MAX_FRAMES = 250
_SLACK_HOPS = 10  # a codec may delay the sound
_SECOND_FRAMES = 12
_LEAST_FRAMES = 6
_LOUD_DB = -15
_MIN_SPREAD_DB = 3
_MIN_CORRELATION = 0.9
_MAX_ERROR_DB = 4
SEARCHED_S = 60
SOUGHT_S = 10
"""The most of a sketch that ``find`` looks for."""
_LEAST_SOUGHT_FRAMES = 20
_FOUND_CORRELATION = 0.95  # among so many places, the best is more alike by chance


def sketch(samples: np.ndarray, rate: int) -> bytes:
    """Of the first 20 s, in 75 bytes a second."""
    return _levels_db(samples, rate)[::_HOPS_PER_FRAME][:_MAX_FRAMES].round().astype(np.int8).tobytes()


def compare(earlier: bytes, samples: np.ndarray, rate: int) -> Likeness:
    """The answer "shifted" means that the middle of the earlier sound is there, but not all of it in its place."""
    frames = _frames(earlier)
    levels = _levels_db(samples, rate)
    if len(frames) < _LEAST_FRAMES or not len(levels):
        return "other"
    if _is_at_start(frames, levels):
        return "same"
    quarter = len(frames) // 4
    return "shifted" if _occurs(frames[quarter:-quarter], _padded(levels)) else "other"


def find(sketches: Sequence[bytes], samples: np.ndarray, rate: int) -> list[bool]:
    """Whether the middle of each earlier sound is anywhere in the samples, among louder sound or not.

    One that is too short to tell from chance counts only at their start.
    """
    levels = _levels_db(samples, rate, depth_db=np.inf)
    found = []
    for frames in map(_frames, sketches):
        margin = min(len(frames) // 4, (len(frames) - _LEAST_SOUGHT_FRAMES) // 2)
        if len(frames) < _LEAST_FRAMES or not len(levels):
            found.append(False)
        elif _is_at_start(frames, np.maximum(levels, -_DEPTH_DB)):
            found.append(True)
        else:
            found.append(margin >= 0 and _occurs(frames[margin : len(frames) - margin], levels, anywhere=True))
    return found


def _is_at_start(frames: np.ndarray, levels: np.ndarray) -> bool:
    return _occurs(frames, _padded(levels)[: (len(frames) - 1) * _HOPS_PER_FRAME + 1 + 2 * _SLACK_HOPS])


def _padded(levels: np.ndarray) -> np.ndarray:
    return np.pad(levels, ((_SLACK_HOPS, _SLACK_HOPS), (0, 0)), mode="edge")


def _frames(sketched: bytes) -> np.ndarray:
    return np.frombuffer(sketched, np.int8).reshape(-1, _BANDS).astype(np.float32)


def _levels_db(samples: np.ndarray, rate: int, depth_db: float = _DEPTH_DB) -> np.ndarray:
    """For each hop, the bands' levels over the frame that starts there, from 0 down."""
    hop = round(_HOP_S * rate)
    samples = np.nan_to_num(samples[: SEARCHED_S * rate])
    count = int(len(samples) / rate / _HOP_S) - 2
    if count < _HOPS_PER_FRAME:
        return np.zeros((0, _BANDS), np.float32)
    starts = (np.arange(count) * _HOP_S * rate).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(samples, 2 * hop)[starts] * np.hanning(2 * hop)
    power = np.abs(np.fft.rfft(windows)) ** 2
    band_of_bin = np.digitize(np.fft.rfftfreq(2 * hop, 1 / rate), np.add(_BAND_EDGES_HZ, 25)) - 1
    bands = power @ (band_of_bin[:, None] == np.arange(_BANDS))
    energies = np.lib.stride_tricks.sliding_window_view(bands, _HOPS_PER_FRAME, axis=0).sum(axis=-1)
    levels = 10 * np.log10(energies + 1e-20)
    return np.asarray(np.maximum(levels - levels.max(), -depth_db), np.float32)


def _occurs(frames: np.ndarray, levels: np.ndarray, anywhere: bool = False) -> bool:
    hops = (len(frames) - 1) * _HOPS_PER_FRAME + 1
    if len(levels) < hops or not _has_changing_timbre(frames):
        return False
    tried = np.lib.stride_tricks.sliding_window_view(levels, hops, axis=0)[:, :, ::_HOPS_PER_FRAME]
    if anywhere:  # each place is brought to the sketch's level before its noise is cut off
        tried = np.maximum(tried - tried.max(axis=(1, 2), keepdims=True) + frames.max(), -_DEPTH_DB)
    frames = frames - frames.mean(axis=0)
    errors = (tried - tried.mean(axis=2, keepdims=True) - frames.T) ** 2
    best = int(errors.sum(axis=(1, 2)).argmin())
    found = tried[best].T - tried[best].mean(axis=1)
    least = _FOUND_CORRELATION if anywhere else _MIN_CORRELATION
    if np.vdot(found, frames) < least * np.linalg.norm(found) * np.linalg.norm(frames):
        return False
    # One replaced phrase hardly lowers the correlation of a long clip.
    second = min(_SECOND_FRAMES, len(frames))
    by_second = np.convolve(errors[best].mean(axis=0), np.ones(second) / second, "valid")
    return bool(by_second.max() <= _MAX_ERROR_DB**2)


def _has_changing_timbre(frames: np.ndarray) -> bool:
    """Speech has. Two tones or noises that start and stop together would look alike."""
    loud = frames[frames.max(axis=1) > _LOUD_DB]
    timbres = loud - loud.mean(axis=1, keepdims=True)
    return len(loud) > 1 and bool((timbres - timbres.mean(axis=0)).std() >= _MIN_SPREAD_DB)
