import numpy as np
import pytest
import torch

from tests.voices import recording
from ttsray.train.rvc.spectrogram import spectrogram


@pytest.mark.parametrize(
    ("rate", "size", "hop", "pad"),
    [(24000, 1024, 240, 392), (32000, 1024, 320, 352), (40000, 2048, 400, 824), (48000, 2048, 480, 784)],
)
def test_equals_a_plain_dft_and_torch(rate, size, hop, pad):
    samples = 1.8 * recording((0, 0.2, 0.1, 0.107), rate)
    result = spectrogram(samples, rate)
    assert (result.shape, result.dtype) == ((size // 2 + 1, len(samples) // hop), np.float32)

    padded = np.concatenate([samples[pad:0:-1], samples, samples[-2 : -pad - 2 : -1]]).astype(float)
    n = np.arange(size)
    basis = np.exp(-2j * np.pi * np.outer(n[: size // 2 + 1], n) / size) * (0.5 - 0.5 * np.cos(2 * np.pi * n / size))
    frames = np.stack([padded[start : start + size] for start in range(0, len(padded) - size + 1, hop)], axis=1)
    np.testing.assert_allclose(result, np.sqrt(np.abs(basis @ frames) ** 2 + 1e-6), rtol=0, atol=1e-4)

    window = torch.hann_window(size)
    bins = torch.stft(torch.from_numpy(padded).float(), size, hop, window=window, center=False, return_complex=True)
    np.testing.assert_allclose(result, (bins.abs() ** 2 + 1e-6).sqrt().numpy(), rtol=0, atol=2e-4)


def test_silence_sits_on_the_floor():
    np.testing.assert_allclose(spectrogram(np.zeros(4000, np.float32), 40000), 0.001)
