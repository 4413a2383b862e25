"""Synthetic voiced sound with a known pitch."""

import numpy as np


def voiced(pitch_hz, rate):
    """Harmonics under a vowel-like envelope, for a pitch given at every sample. The peak is 0.5."""
    phase = 2 * np.pi * np.cumsum(pitch_hz) / rate
    samples = np.zeros(len(pitch_hz))
    for harmonic in range(1, 9):
        hz = harmonic * pitch_hz
        samples += (1 + 2 * np.exp(-(((hz - 600) / 250) ** 2))) / harmonic * np.sin(harmonic * phase)
    return (0.5 * samples / np.abs(samples).max(initial=1)).astype(np.float32)


def recording(plan, rate, pitch_hz=150):
    """Pauses and voice in turn, each lasting its entry of `plan` in seconds, over faint noise."""
    sounding = np.repeat(np.arange(len(plan)) % 2, [round(seconds * rate) for seconds in plan])
    pitch = pitch_hz * 2 ** (0.3 * np.sin(1.7 * np.arange(len(sounding)) / rate))
    noise = np.random.default_rng(0).normal(0, 3e-4, len(sounding))
    return (voiced(pitch, rate) * sounding + noise).astype(np.float32)
