import json

import numpy as np
import pytest
import torch

from tests.codec_models import SNAC_CONFIG, tiny_snac
from tests.speech_models import load, speech
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.speech.snac import Snac

snac = pytest.importorskip("snac")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(tiny_snac(tmp_path_factory.mktemp("snac")))


@torch.inference_mode()
def test_frames_hold_the_packages_codes_in_the_order_of_orpheus_and_decode_as_there(folder, each_path):
    model, step = snac.SNAC.from_pretrained(folder), Snac(model=folder)
    waves = speech(1, 2048, 2049, 4096, 20_000, 36_864)
    for wave, found in zip(waves, load(step)(waves)["speech_codes"], strict=True):
        levels = model.encode(torch.tensor(wave)[None, None])
        a, b, c = (level[0].tolist() for level in levels)
        frames = [
            [a[i], b[2 * i], c[4 * i], c[4 * i + 1], b[2 * i + 1], c[4 * i + 2], c[4 * i + 3]] for i in range(len(a))
        ]
        assert found.T.tolist() == frames
    assert min(len(set(row)) for row in found) > 5
    sound = step.load_decoder(step.find_files(ModelFinder()))(found)
    torch.manual_seed(0)
    np.testing.assert_allclose(sound, model.decode(levels)[0, 0], atol=1e-6)


def test_a_clip_that_would_fill_the_memory_is_rejected_alone(folder):
    long, short = load(Snac(model=folder))([np.zeros(120 * 24_000 + 1, np.float32), *speech(4096)])["speech_codes"]
    assert (long.reason, short.shape) == ("too_long", (7, 2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampling_rate": 44_100}, "does not describe SNAC's 24 kHz model.*44100"),
        ({"encoder_rates": [3, 3, 7, 7]}, "1764 samples long"),
        ({"codebook_dim": 16}, r"shape \[4096, 8\] instead of \[4096, 16\]"),
        ({"encoder_dim": 8}, "The snac package cannot load .*size mismatch"),
    ],
)
def test_another_model_is_refused(tmp_path, settings, message):
    (tiny_snac(tmp_path) / "config.json").write_text(json.dumps(SNAC_CONFIG | settings))
    with pytest.raises(UsageError, match=message):
        load(Snac(model=str(tmp_path)))
