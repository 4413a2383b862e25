import tracemalloc

import numpy as np
import pytest
import torch
import torchaudio

from ttsray.audio.resample import resample
from ttsray.core.errors import Rejection

RATES = [(rate, 16000) for rate in (8000, 11025, 22050, 24000, 32000, 44100, 48000, 96000, 192000, 16010)]
RATES += [(22050, 40000), (44100, 48000), (16000, 48000), (40000, 16000), (48000, 32000)]


def noise(count):
    return np.random.default_rng(count).uniform(-1, 1, count).astype(np.float32)


@pytest.mark.parametrize(("rate", "target"), RATES)
def test_equals_torchaudio(rate, target):
    transform = torchaudio.transforms.Resample(rate, target)
    for count in (1, 2, 37, 441, 1000, 20_011, 300_001):
        samples = noise(count)
        result = resample(samples, rate, target)
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, transform(torch.from_numpy(samples)).numpy(), rtol=0, atol=1e-6)


def test_length_follows_torchaudio_where_float32_loses_a_sample():
    count = next(n for n in range(200_000, 220_000) if n * 320 % 441 == 1)
    expected = len(torchaudio.transforms.Resample(22050, 16000)(torch.zeros(count)))
    assert expected == count * 320 // 441
    assert len(resample(noise(count), 22050, 16000)) == expected
    assert len(resample(noise(count), 22050, 16000, length=expected + 1)) == expected + 1


def test_an_odd_rate_keeps_a_tone_in_little_memory():
    tone = np.sin(2 * np.pi * 440 * np.arange(2 * 44101) / 44101).astype(np.float32)
    tracemalloc.start()
    result = resample(tone, 44101, 16000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 << 20  # the whole kernel would take 2.8 GB
    np.testing.assert_allclose(result[50:-50], np.sin(2 * np.pi * 440 * np.arange(32000) / 16000)[50:-50], atol=2e-3)


def test_equal_rates_and_empty_input():
    np.testing.assert_array_equal(resample(noise(100), 16000, 16000), noise(100))
    assert len(resample(noise(0), 22050, 16000)) == 0


def test_an_absurd_rate_is_rejected():
    with pytest.raises(Rejection, match="2000000001 Hz"):
        resample(noise(100), 2_000_000_001, 16000)
