"""The linear spectrogram that RVC's trainers learn from, at 100 frames a second."""

from typing import NamedTuple

import numpy as np


class Framing(NamedTuple):
    fft_size: int
    hop: int
    mels: int
    """The trainer derives its mel spectrogram itself."""


FRAMINGS = {
    24000: Framing(1024, 240, 80),
    32000: Framing(1024, 320, 80),
    40000: Framing(2048, 400, 125),
    48000: Framing(2048, 480, 128),
}


def spectrogram(waveform: np.ndarray, rate: int) -> np.ndarray:
    """Float32 magnitudes, ``[fft_size / 2 + 1, samples // hop]``."""
    size, hop, _ = FRAMINGS[rate]
    padded = np.pad(waveform, (size - hop) // 2, "reflect")
    # The window is float64, and so is the transform: float32 is off by 1e-4 beside a loud harmonic.
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop] * np.hanning(size + 1)[:-1]
    bins = np.fft.rfft(frames)
    return np.ascontiguousarray(np.sqrt(bins.real**2 + bins.imag**2 + 1e-6).T, np.float32)
