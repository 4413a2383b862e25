"""What the audit needs to know about a clip's samples, taken while they are at hand and in few passes.

For a clip of a few seconds NumPy's calls cost more than those passes, so wrappers such as ``np.sort`` are avoided.
"""

import math
from typing import Any

import numpy as np
import xxhash

from ttsray.core.errors import Rejection

_FAINTEST = 1e-4  # -80 dBFS, or three steps of 16-bit audio: dither and nothing else
_FRAME_S = 0.02
_SILENCE_POWER = 1e-4  # a frame 40 dB under the loudest one is silence
_SPEECH_POWER = 1e-2  # breath and room noise lie more than 20 dB under the loud frames
_LOUD_FRAMES = 5  # more than a click fills
_PAUSE_FRAMES = 6  # about the length of a consonant
_WORD_FRAMES = 15
_LEAST_WORDS = 6
_SWING_POWER = 10  # speech rises and falls by 10 dB within a word, and a room's noise does not
_LOUD_POWER = 2  # the loud frames of speech lie about 3 dB over its usual strong syllable,
_NOISE_POWER = 6  # and what lies 8 dB over it is no speech
_AT_PEAK = 0.999
_BLOCK_SAMPLES = 8192


def measure(samples: np.ndarray, rate: int) -> dict[str, Any]:
    """From mono float32 samples that have passed ``check_sound``."""
    starts = np.arange(0, len(samples), _BLOCK_SAMPLES)
    highs, lows = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
    peak = max(highs.item(highs.argmax()), -lows.item(lows.argmin()))

    frame = max(round(_FRAME_S * rate), 1)
    energies = _frame_energies(samples, frame)
    ranked = energies.copy()
    ranked.sort()
    loud = ranked[-_LOUD_FRAMES:].tolist()
    loudest_frame, loud_frame = loud[-1], loud[0]
    if (syllable := _usual_syllable(energies)) and loud_frame > _NOISE_POWER * syllable:
        loudest_frame = loud_frame = _LOUD_POWER * syllable  # a bang or a cough sets no level for the speech
    sounding = (energies >= loudest_frame * _SILENCE_POWER).nonzero()[0]
    speech = (energies >= loud_frame * _SPEECH_POWER).nonzero()[0]
    speaking = int(np.add.reduce(np.minimum(speech[1:] - speech[:-1], _PAUSE_FRAMES))) + 1

    level = min(peak, 1.0) * _AT_PEAK
    blocks = zip(starts.tolist(), highs.tolist(), lows.tolist(), strict=True)
    loudest = [samples[start : start + _BLOCK_SAMPLES] for start, top, bottom in blocks if max(top, -bottom) >= level]
    return {
        "sample_rate": rate,
        "peak": peak,
        "rms_db": 10 * math.log10(float(np.add.reduce(energies)) / len(samples)),
        "clipped_share": _count_clipped(np.concatenate(loudest), level) / len(samples),
        "leading_silence_s": sounding.item(0) * frame / rate,
        "trailing_silence_s": max(len(samples) - (sounding.item(-1) + 1) * frame, 0) / rate,
        "speaking_s": min(speaking * frame, len(samples)) / rate,
        "audio_hash": hash_of(samples, rate),
    }


def hash_of(samples: np.ndarray, rate: int) -> str:
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(samples).data, seed=rate)


def check_sound(samples: np.ndarray) -> None:
    """Reject silent and non-finite audio."""
    if not len(samples):
        raise Rejection("silent", "no samples")
    low, high = float(np.minimum.reduce(samples)), float(np.maximum.reduce(samples))
    check_finite(low, high)
    if high - low < 2 * _FAINTEST:
        raise Rejection("silent", "no sound above -80 dBFS")


def check_finite(low: float, high: float) -> None:
    """Reject audio by its lowest and highest sample. No real file exceeds the scale of 32-bit integers."""
    if not (low >= -(2**31) and high <= 2**31):
        raise Rejection("not_finite", "the samples include NaN, infinity or absurdly large values")


def _frame_energies(samples: np.ndarray, frame: int) -> np.ndarray:
    whole = len(samples) // frame
    frames, rest = samples[: whole * frame].reshape(whole, frame), samples[whole * frame :]
    energies = np.empty(whole + 1, np.float32)
    np.vecdot(frames, frames, out=energies[:-1])
    energies[-1] = rest @ rest
    return energies


def _usual_syllable(energies: np.ndarray) -> float | None:
    """The energy that the peaks of a third of the clip's words exceed. None for a clip of few words."""
    words = energies[: len(energies) // _WORD_FRAMES * _WORD_FRAMES].reshape(-1, _WORD_FRAMES)
    peaks = np.maximum.reduce(words, axis=1)
    peaks = peaks[peaks > _SWING_POWER * np.minimum.reduce(words, axis=1)]
    peaks.sort()
    return peaks.item(2 * len(peaks) // 3) if len(peaks) >= _LEAST_WORDS else None


def _count_clipped(samples: np.ndarray, level: float) -> int:
    """The samples at the peak, if they show a flat top. Every clip has a peak, so one such sample proves nothing."""
    at = (np.abs(samples) >= level).nonzero()[0]
    if len(at) < 3:
        return 0
    if level >= _AT_PEAK:
        # A lossy codec leaves ripples on a flat top, so at full scale the neighbours need not be equal.
        return len(at) if (np.diff(at) == 1).any() else 0
    flat = (np.diff(at) == 1) & (np.diff(samples[at]) == 0)
    return len(at) if (flat[1:] & flat[:-1]).any() else 0
