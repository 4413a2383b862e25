"""A seeded, speech-like signal for runs that must need no audio files."""

import numpy as np

RATE = 16_000
_SYLLABLE = RATE // 5


def babble(seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Syllables of a buzz or a hiss, each through its own three resonances, as float32 at 16 kHz."""
    size = round(seconds * RATE)
    count = -(-size // _SYLLABLE)
    pitch_hz = rng.uniform(90, 240) * rng.uniform(0.85, 1.15, (count, 1))
    buzz = np.arange(_SYLLABLE) * pitch_hz / RATE % 1 - 0.5
    source = np.where(rng.random((count, 1)) < 0.75, buzz, rng.normal(0, 0.05, buzz.shape))
    hz = np.fft.rfftfreq(_SYLLABLE, 1 / RATE)
    formants = rng.uniform([250, 900, 2300], [850, 2200, 5000], (count, 3))
    response = (1 / (1 + ((hz - formants[..., None]) / 90) ** 2)).sum(1)
    syllables = np.fft.irfft(np.fft.rfft(source) * response) * np.hanning(_SYLLABLE) * rng.uniform(0.2, 1.5, (count, 1))
    return (syllables.ravel()[:size] + rng.normal(0, 2e-4, size)).astype(np.float32)
