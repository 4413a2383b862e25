from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile

import ttsray
from ttsray.audio.acoustics import estimate

CLIPS = [soundfile.read(path, dtype="float32") for path in sorted(Path(ttsray.__file__).parent.glob("sample/audio/*"))]


@pytest.mark.parametrize("snr_db", [0, 10, 20])
def test_added_noise_is_measured_whatever_the_level_offset_and_padding(snr_db):
    rng = np.random.default_rng(snr_db)
    for samples, rate in CLIPS:
        noisy = samples + rng.normal(0, samples.std() * 10 ** (-snr_db / 20), len(samples))
        changed = np.pad(noisy * rng.uniform(0.01, 3), rng.integers(0, rate, 2)) + rng.choice([0, 0.002])
        assert estimate(changed.astype(np.float32), rate)[0] == pytest.approx(snr_db, abs=3.5)


@pytest.mark.parametrize("edge_hz", [3400, 8000])
@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_the_bandwidth_is_that_of_the_filter(edge_hz, rate):
    for samples, _ in CLIPS[::5]:
        spectrum = np.fft.rfft(samples)
        spectrum[round(edge_hz / 22_050 * len(samples)) :] = 0
        narrow = scipy.signal.resample(np.fft.irfft(spectrum), len(samples) * rate // 22_050).astype(np.float32)
        assert estimate(narrow, rate)[1] == pytest.approx(edge_hz, abs=400)


def test_any_sound_gives_finite_numbers():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count, rate = int(10 ** rng.uniform(0, 4.5)), int(10 ** rng.uniform(0, 5.8))
        samples = rng.normal(size=count) * (rng.random(count) < rng.choice([0, 0.001, 1])) + rng.choice([0, 1])
        snr_db, bandwidth_hz = estimate((samples * 10 ** rng.uniform(-4, 8)).astype(np.float32), rate)
        assert -20 <= snr_db <= 80 and 0 <= bandwidth_hz <= rate / 2
