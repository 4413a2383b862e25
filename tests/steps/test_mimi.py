"""Mimi, and Qwen3-TTS's tokenizer, which has its encoder."""

import numpy as np
import pytest
import torch
import torchaudio
from safetensors.torch import load_file, save_file

from tests.answers import mimi as answer
from tests.codec_models import MIMI_CONFIG, tiny_mimi, tiny_qwen3
from tests.speech_models import load, speech
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.nets.mimi import encoder
from ttsray.steps.speech.mimi import Mimi
from ttsray.steps.speech.qwen3 import Qwen3

SIZES = (1, 1919, 1920, 1921, 19_200, 21_120, 50_001, 130_000)  # about a frame, about the window, and well past it


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(tiny_mimi(tmp_path_factory.mktemp("mimi")))


@pytest.fixture(scope="module")
def expected(folder):
    model = answer.load(folder)
    return [answer.encode(model, wave, 32) for wave in speech(*SIZES)]


def share_changed(found, expected):
    assert [codes.shape for codes in found] == [codes.shape for codes in expected]
    return (np.hstack(found) != np.hstack(expected)).mean()


@pytest.mark.download
def test_the_released_model_gives_the_codes_and_the_sound_of_transformers():
    long, short = (
        torchaudio.functional.resample(torch.tensor(wave), 16_000, 24_000).numpy() for wave in speech(185_000, 9000)
    )
    step, model = Mimi(codebooks=32), answer.load()
    found = load(step)([short, long])["speech_codes"]
    assert share_changed(found, [answer.encode(model, wave, 32) for wave in (short, long)]) <= 0.001
    sound = step.load_decoder(step.find_files(ModelFinder()))(found[0])
    np.testing.assert_allclose(sound, answer.decode(model, found[0]), atol=1e-4)


@pytest.mark.parametrize("codebooks", [1, 2, 32])
def test_codes_equal_those_of_transformers(folder, expected, codebooks, each_path):
    found = load(Mimi(model=folder, codebooks=codebooks))(speech(*SIZES))["speech_codes"]
    assert share_changed(found, [codes[:codebooks] for codes in expected]) <= 0.001
    assert min(len(set(row)) for row in expected[-1][:2]) > 8


def test_a_long_clip_in_pieces_has_no_seams(folder, expected, monkeypatch, each_path):
    monkeypatch.setattr(encoder, "_CPU_FRAMES", 7)
    monkeypatch.setattr(encoder, "_CPU_TILE", 8000)
    monkeypatch.setattr(encoder.Device, "budget", lambda self, on_cpu, **_: 12 if self.wide else on_cpu)
    assert share_changed(load(Mimi(model=folder, codebooks=32))(speech(*SIZES))["speech_codes"], expected) <= 0.001


@pytest.mark.parametrize("codebooks", [1, 5])
def test_the_decoder_equals_that_of_transformers(folder, expected, codebooks):
    step, codes = Mimi(model=folder, codebooks=codebooks), expected[-2][:codebooks]
    sound = answer.decode(answer.load(folder), codes)
    found = step.load_decoder(step.find_files(ModelFinder()))(codes.astype(np.int16))
    np.testing.assert_allclose(found, sound, atol=1e-4 * np.abs(sound).max())


def test_the_prompt_is_the_encoding_of_the_clips_start(folder):
    encode, (wave,) = load(Mimi(model=folder, prompt_s=0.8)), speech(50_000)
    np.testing.assert_array_equal(encode([wave])["prompt_codes"], encode([wave[:19_200]])["speech_codes"])


def test_qwen3_has_16_codebooks_and_no_window(folder, expected, tmp_path, each_path):
    model = answer.load(folder, sliding_window=10**6)
    found = load(Qwen3(model=str(tiny_qwen3(tmp_path))))(speech(*SIZES))["speech_codes"]
    assert share_changed(found, [answer.encode(model, wave, 16) for wave in speech(*SIZES)]) <= 0.001
    assert share_changed(found, [codes[:16] for codes in expected]) > 0.1


def test_an_answer_key_without_the_window_is_refused(monkeypatch):
    from transformers.models.mimi import modeling_mimi

    monkeypatch.setattr(modeling_mimi, "create_sliding_window_causal_mask", lambda **_: None)
    with pytest.raises(SystemExit, match="ignores Mimi's attention window"):
        answer.require_window()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "encodec"}, "does not describe a Mimi model.*'encodec'"),
        ({"use_causal_conv": False}, "use_causal_conv"),
        ({"rope_parameters": {"rope_theta": 500.0}}, "rope_theta"),
        ({"num_quantizers": 4}, "4 codebooks, so speech.codebooks cannot be 8"),
        ({"num_filters": 2 * MIMI_CONFIG["num_filters"]}, "encoder.layers.0.conv.weight has the shape"),
    ],
)
def test_another_model_is_refused_before_any_work(tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        Mimi(model=str(tiny_mimi(tmp_path, **settings))).find_files(ModelFinder())


def test_mimi_is_not_taken_for_qwens_tokenizer(folder):
    with pytest.raises(UsageError, match="does not describe Qwen3-TTS's 12 Hz tokenizer"):
        Qwen3(model=folder).find_files(ModelFinder())


def test_weights_without_a_decoder_still_encode(tmp_path):
    path = tiny_mimi(tmp_path) / "model.safetensors"
    save_file({name: value.clone() for name, value in load_file(path).items() if "decoder" not in name}, path)
    step = Mimi(model=str(tmp_path))
    with pytest.raises(UsageError, match="has no tensor decoder"):
        step.check_decoder(step.find_files(ModelFinder()))
