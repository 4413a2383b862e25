from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import torchfcpe

import ttsray
from tests.voices import recording, voiced
from ttsray.audio.resample import resample
from ttsray.core.model_files import ModelFinder
from ttsray.steps.prosody.pitch import Fcpe, coarse_pitch

PART = Fcpe(kind="fcpe")


@pytest.fixture(scope="module")
def files():
    return PART.find_files(ModelFinder())


@pytest.fixture(scope="module")
def waves():
    paths = [Path(ttsray.__file__).parent / "sample" / "audio" / f"{name}_1.flac" for name in ("lj", "john", "cori")]
    speech = [resample(*soundfile.read(path, dtype="float32"), 16000) for path in paths]
    tone = recording((0, 1), 16000)
    return [
        tone[: PART.inputs()[0].min_samples],
        *speech,
        np.zeros(8000, np.float32),
        tone,
        tone[:12159],
        0.01 * speech[0],
    ]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_batch_equals_torchfcpe_on_each_clip_alone(files, waves, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    upstream = torchfcpe.spawn_bundled_infer_model("cpu")
    result = PART.load(files, device)({"audio": waves})
    for wave, hz, coarse in zip(waves, result["pitch_hz"], result["pitch_coarse"], strict=True):
        expected = upstream.infer(torch.from_numpy(wave)[None, :, None], 16000, threshold=0.006)[0, :, 0].numpy()
        assert (hz.dtype, coarse.dtype, len(hz)) == (np.float32, np.int32, len(wave) // 160 + 1)
        np.testing.assert_allclose(hz, expected, rtol=1e-4)
        np.testing.assert_array_equal(coarse, coarse_pitch(hz))
    assert 0.3 < np.mean(result["pitch_hz"][1] > 0) < 1
    assert not result["pitch_hz"][4].any()


def test_a_glide_is_tracked_within_50_cents(files):
    glide = np.geomspace(90, 500, 48000)
    [hz] = PART.load(files, "cpu")({"audio": [voiced(glide, 16000)]})["pitch_hz"]
    assert np.abs(1200 * np.log2(hz[3:-4] / glide[::160][3:-3])).max() < 50


def test_coarse_scale():
    hz = np.float32([0, 30, 50, 100, 220, 440, 1100, 1900])
    assert coarse_pitch(hz).tolist() == [1, 1, 1, 20, 60, 122, 255, 255]
