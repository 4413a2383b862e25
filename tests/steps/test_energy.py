import librosa
import numpy as np

from tests.voices import recording
from ttsray.steps.prosody.energy import Energy


def test_equals_librosa():
    samples = np.concatenate([recording((0.2, 0.7), 16000), np.zeros(4000, np.float32)])
    waves = [samples[-count:] for count in (Energy().inputs()[0].min_samples, 12000, 12001, 12159, 12160, len(samples))]
    for wave, levels in zip(waves, Energy().load({}, "cpu")({"audio": waves})["energy"], strict=True):
        assert (levels.dtype, len(levels)) == (np.float32, len(wave) // 160 + 1)
        expected = librosa.feature.rms(y=wave, frame_length=2048, hop_length=160, pad_mode="reflect")[0]
        np.testing.assert_allclose(levels, expected, rtol=1e-5)
