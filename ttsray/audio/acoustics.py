"""Estimates of a clip's noise and bandwidth. Every clip pays for them, so only a few chosen frames are transformed."""

import functools
import math
from typing import NamedTuple

import numpy as np

_FRAME_S = 0.025  # rounded to a power of two samples
_QUIET_FRAMES = 10
_BRIGHT_FRAMES = 6
_FLOOR_RANK = 3  # of a band's levels in those frames; a lower one may be a fade
_FLOOR_TO_MEAN = 1.6  # in pure noise, a level of that rank is this far under the mean
_LOWEST_HZ = 80  # an offset or a rumble under this is neither speech nor heard as noise
_BAND_HZ = 250
_PADDING_POWER = 1e-9  # of the loudest frame
_ROUNDING = 1e-5  # what float32 leaves of a constant frame
_ACTIVE_POWER = 0.03  # of the mean frame, so that long pauses do not lower the speech's level
_EDGE_POWER = 1e-5  # of the strongest band
_LEAST_DB, _MOST_DB = -20.0, 80.0


class _Analysis(NamedTuple):
    ones: np.ndarray
    window: np.ndarray
    """Scaled so that a spectrum's bands add up to the frame's energy."""
    starts: np.ndarray
    """Of each band, in a spectrum whose bins are pairs of floats."""
    tops_hz: list[float]


def estimate(samples: np.ndarray, rate: int) -> tuple[float, float]:
    """The ratio of speech to steady noise in dB, and the highest frequency that has sound, from mono float32.

    A band's noise is its level in the frames where it is weakest. That needs no pause: vowels leave the high bands
    empty, and hisses the low ones. The bandwidth is read from the frames with the most high frequencies.
    """
    ones, window, starts, tops_hz = _analysis(rate)
    size = len(window)
    if len(samples) < size:
        samples = np.pad(samples, (0, size - len(samples)))
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    energies = np.vecdot(frames, frames)
    # Half the energy of the steps from one sample to the next.
    steps = energies - np.vecdot(frames[:, 1:], frames[:, :-1]) - (frames[:, 0] ** 2 + frames[:, -1] ** 2) / 2
    offsets = (frames @ ones) ** 2 / size
    energies -= offsets
    sounding = (energies > offsets * _ROUNDING + abs(energies.max()) * _PADDING_POWER).nonzero()[0]
    if not len(sounding):
        return _LEAST_DB, 0.0
    energies, steps = energies[sounding], steps[sounding]
    quiet, bright = energies.argsort()[:_QUIET_FRAMES], (steps / energies * steps).argsort()[-_BRIGHT_FRAMES:]
    spectra = np.fft.rfft(frames[sounding[np.concatenate([quiet, bright])]] * window).view(np.float64)
    bands = np.add.reduceat(spectra * spectra, starts, axis=1)

    levels = np.add.reduce(bands[len(quiet) :])
    bandwidth_hz = tops_hz[(levels >= levels.max() * _EDGE_POWER).nonzero()[0][-1]]

    bands.sort(axis=0)
    noise = float(np.add.reduce(bands[min(_FLOOR_RANK, len(quiet) - 1)])) * _FLOOR_TO_MEAN
    active = energies[energies >= np.add.reduce(energies) / len(energies) * _ACTIVE_POWER]
    speech = float(np.add.reduce(active)) / len(active) - noise
    snr_db = 10 * math.log10(max(speech, 1e-30) / max(noise, 1e-30))
    return min(max(snr_db, _LEAST_DB), _MOST_DB), bandwidth_hz


@functools.lru_cache(maxsize=16)
def _analysis(rate: int) -> _Analysis:
    size = max(2 ** round(math.log2(_FRAME_S * rate)), 8)
    window, bin_hz = np.hanning(size + 1)[:-1], rate / size
    window *= math.sqrt(2 / (window @ window))
    first = min(max(math.ceil(_LOWEST_HZ / bin_hz), 2), size // 2)  # an offset leaks into the bins 0 and 1
    starts = np.arange(first, size // 2 + 1, max(round(_BAND_HZ / bin_hz), 1))
    tops_hz = [*(starts[1:] * bin_hz).tolist(), rate / 2]
    return _Analysis(np.ones(size, np.float32), window, 2 * starts, tops_hz)
