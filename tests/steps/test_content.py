import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.speech_models import load, speech, tiny_wav2vec2
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.speech.content import Content

STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
BUILDS = {
    "hubert": {},
    "hubert-large": STABLE,
    "distilled": {"feat_proj_layer_norm": False, "conv_bias": True, "num_conv_pos_embeddings": 15},
    "batch-norm": {"conv_pos_batch_norm": True, "layer_norm_eps": 1e-2},
    "wav2vec2-ctc": {"family": "Wav2Vec2", "head": "ForCTC"},
    "xls-r": {"family": "Wav2Vec2", "head": "ForPreTraining", **STABLE},
}


@torch.inference_mode()
def theirs(model, wave):
    return model(torch.tensor(wave)[None], output_hidden_states=True)


@pytest.mark.parametrize("build", BUILDS)
def test_features_equal_transformers(build, tmp_path, each_path):
    model = tiny_wav2vec2(tmp_path, **BUILDS[build])
    waves = [
        *speech(400, 719, 720, 48_000, 65 * 320, 48_000, 31_999),
        np.zeros(9000, np.float32),
        speech(9000)[0] + 0.3,
    ]
    for wave, found in zip(waves, load(Content(model=str(tmp_path)))(waves)["content"], strict=True):
        np.testing.assert_allclose(found, theirs(model, wave).last_hidden_state[0], atol=1e-4)


@pytest.mark.download
def test_a_trained_model_equals_transformers():
    from transformers import AutoFeatureExtractor, AutoModel

    name, waves = "facebook/wav2vec2-base-960h", speech(30_000, 12_345)
    model, extractor = AutoModel.from_pretrained(name).eval(), AutoFeatureExtractor.from_pretrained(name)
    for normalize in (False, True):
        found = load(Content(model=name, normalize=normalize))(waves)["content"][0]
        wave = extractor(waves[0], sampling_rate=16_000).input_values[0] if normalize else waves[0]
        # This model's last layer magnifies rounding: transformers' float32 is 3e-4 from its own float64.
        np.testing.assert_allclose(found, theirs(model, wave).last_hidden_state[0], atol=2e-3)
        assert np.abs(found - theirs(model, wave).last_hidden_state[0].numpy()).mean() < 5e-5


@pytest.mark.parametrize("settings", [{}, STABLE])
@pytest.mark.parametrize("zipped", [True, False])
def test_v1_is_layer_9_through_final_proj_from_an_older_file(tmp_path, settings, zipped):
    model = tiny_wav2vec2(tmp_path, final_proj=True, num_hidden_layers=10, **settings)
    state = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor
        for name, tensor in load_file(tmp_path / "model.safetensors").items()
    }
    torch.save(state, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    (tmp_path / "model.safetensors").unlink()
    part, waves = Content(model=str(tmp_path), features="v1"), speech(20_000)
    with torch.inference_mode():
        expected = model.final_proj(theirs(model, waves[0]).hidden_states[9][0])
    np.testing.assert_allclose(load(part)(waves)["content"][0], expected, atol=1e-4)
    assert part.final_outputs(part.find_files(ModelFinder()))[0].shape == (None, 12)


def test_a_long_clip_is_its_windows_joined(tmp_path):
    model = tiny_wav2vec2(tmp_path)
    encoder = load(Content(model=str(tmp_path)))
    for frames in (2000, 2001, 3800, 3801):
        assert len(encoder(speech(frames * 320 + 100))["content"][0]) == frames
    (wave,) = speech(50 * 16_000)
    first, second = (theirs(model, part).last_hidden_state[0] for part in (wave[:640_080], wave[1800 * 320 :]))
    np.testing.assert_allclose(encoder([wave])["content"][0], torch.cat([first[:1900], second[100:]]), atol=1e-4)


def test_the_facts_say_whether_the_model_is_the_usual_one(tmp_path):
    def other(part, models=None):
        return part.stored_facts(part.find_files(ModelFinder(models)))

    base = {"hidden_size": 768, "num_hidden_layers": 12, "intermediate_size": 8, "num_conv_pos_embeddings": 2}
    tiny_wav2vec2(tmp_path / "contentvec", final_proj=True, **base)
    assert other(Content(model=f"{tmp_path}/contentvec/"))["usual"]
    (tmp_path / "contentvec").rename(tmp_path / "spin")
    assert not other(Content(model=str(tmp_path / "spin")))["usual"]
    assert other(Content(), tmp_path / "spin")["usual"]
    tiny_wav2vec2(tmp_path / "plain", **base)
    assert not other(Content(), tmp_path / "plain")["usual"]


@pytest.mark.parametrize(
    ("change", "features", "message"),
    [
        ({}, "v1", "need the layer final_proj"),
        ({"num_hidden_layers": 2}, "v1", "describes 2 layers.*features=v2"),
        ({"model_type": "wavlm"}, "v2", "model_type.*not 'wavlm'"),
        ({"conv_stride": [5, 2, 2, 2, 2, 2, 1]}, "v2", "160 apart"),
        ({"num_hidden_layers": 11}, "v2", r"no tensor encoder\.layers\.10"),
        ({"intermediate_size": 64}, "v2", r"shape \[48, 32\] instead of \[64, 32\]"),
    ],
)
def test_an_unfit_model_is_refused(tmp_path, change, features, message):
    tiny_wav2vec2(tmp_path, num_hidden_layers=10)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        Content(model=str(tmp_path), features=features).find_files(ModelFinder())


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"config\.json does not exist"):
        Content(model=str(tmp_path)).find_files(ModelFinder())
    with pytest.raises(UsageError, match=r"--models .* has no config\.json"):
        Content().find_files(ModelFinder(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "hubert"}')
    with pytest.raises(UsageError, match=r"no model\.safetensors or pytorch_model\.bin"):
        Content(model=str(tmp_path)).find_files(ModelFinder())
