import difflib
import io
import itertools

import numpy as np
import pytest
import torch

from tests.speech_models import load, sample_clips, speech, tiny_wav2vec2
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.speech.units import Units


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "preprocessor_config.json").write_text('{"do_normalize": true}')
    return str(folder), tiny_wav2vec2(folder, num_hidden_layers=3)


def fit(part, waves):
    return part.fit(part.find_files(ModelFinder()), waves, "cpu")


def fitted_files(part, waves, folder):
    (folder / part.fitted_name).write_bytes(fit(part, waves))
    return {**part.find_files(ModelFinder()), part.fitted_role: ModelFinder().file(str(folder / part.fitted_name))}


@pytest.mark.download
def test_the_nearest_clip_by_units_says_the_same_sentence(tmp_path):
    clips = {key: clip for key, clip in sample_clips().items() if int(key[1]) <= 5}
    part = Units()
    tokens = part.load(fitted_files(part, clips.values(), tmp_path), "cpu")({"audio": list(clips.values())})[
        "speech_tokens"
    ]
    runs = [[unit for unit, _ in itertools.groupby(units.tolist())] for units in tokens]
    alike = np.array([[difflib.SequenceMatcher(None, a, b, False).ratio() * (a is not b) for b in runs] for a in runs])
    sentences = np.array([sentence for _, sentence in clips])
    assert (sentences[alike.argmax(1)] == sentences).mean() > 0.9


def test_units_are_the_nearest_centres_to_transformers_features(tiny, tmp_path, each_path):
    from transformers import Wav2Vec2FeatureExtractor

    folder, model = tiny
    waves = [wave * 0.01 for wave in speech(70_000, 9000)]
    inputs = [
        Wav2Vec2FeatureExtractor()(wave, sampling_rate=16_000, return_tensors="pt").input_values for wave in waves
    ]
    with torch.inference_mode():
        features = [model(values, output_hidden_states=True).hidden_states[2][0].double() for values in inputs]
    codebook = features[0][::7] * torch.linspace(0.8, 1.2, len(features[0][::7]))[:, None]
    np.save(tmp_path / "mine.npy", codebook.numpy())

    part = Units(model=folder, layer=2, codebook=str(tmp_path / "mine.npy"))
    found = load(part)(waves)
    expected = [torch.cdist(frames, codebook).argmin(1).tolist() for frames in features]
    assert [units.tolist() for units in found["speech_tokens"]] == expected
    assert [units.tolist() for units in found["prompt_tokens"]] == [units[:150] for units in expected]
    units, _ = part.final_outputs(part.find_files(ModelFinder()))
    assert (units.pad_id, units.vocab_size) == (len(codebook), len(codebook) + 1)


def test_the_fit_is_seeded_and_takes_no_more_than_its_sample(tiny):
    part, waves = Units(model=tiny[0], layer=2, size=8, fit_s=5), speech(60_000, 60_000, 60_000)
    remaining = iter(waves)
    first = fit(part, remaining)
    assert np.load(io.BytesIO(first)).shape == (8, 32)
    assert len(list(remaining)) == 1
    assert first == fit(part, [waves[0], waves[1][:20_000]])
    assert first != fit(part.model_copy(update={"seed": 1}), waves)


def test_a_small_corpus_gets_a_smaller_codebook_and_a_note(tiny, tmp_path):
    part, waves = Units(model=tiny[0], layer=2), speech(16_000) * 3
    files = fitted_files(part, waves, tmp_path)
    assert part.stored_facts(files)["units"] == 12
    assert "12 units instead of 256" in part.load(files, "cpu").notes[0]
    with pytest.raises(TtsrayError, match="No clip"):
        fit(part, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.zeros((10, 768)), r"shape \[10, 768\].*\[units, 32\]"),
        (np.zeros(32), r"shape \[32\]"),
        (np.zeros((0, 32)), r"shape \[0, 32\]|not a NumPy"),
        (np.full((4, 32), np.nan), "not finite"),
        (np.array([{}]), "not a NumPy"),
        (b"1,2,3\n", "not a NumPy"),
        (b"", "not a NumPy"),
    ],
)
def test_an_unfit_codebook_is_refused(tiny, tmp_path, content, message):
    file = tmp_path / "codebook.npy"
    if isinstance(content, bytes):
        file.write_bytes(content)
    else:
        np.save(file, content)
    with pytest.raises(UsageError, match=message):
        Units(model=tiny[0], layer=2, codebook=str(file)).find_files(ModelFinder())


def test_a_layer_that_the_model_lacks_is_refused(tiny):
    with pytest.raises(UsageError, match=r"speech\.layer to 3 or less"):
        Units(model=tiny[0]).find_files(ModelFinder())
