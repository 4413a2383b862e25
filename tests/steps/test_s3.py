import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.answers import upstream
from tests.speech_models import load, speech
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.nets.mel import mel_filters
from ttsray.steps.speech.s3 import S3


@pytest.fixture(scope="module")
def loop(small_chatterbox_models):
    return upstream.PerFileLoop(small_chatterbox_models)


def assert_matches(found, expected):
    """Rounding may flip one token in 10,000, and these tests have fewer."""
    assert [len(tokens) for tokens in found] == [len(tokens) for tokens in expected]
    assert (np.concatenate(found) != np.concatenate(expected)).sum() <= 1


def assert_matches_loop(found, loop, waves):
    expected = [loop.encode_wave(torch.tensor(wave)) for wave in waves]
    assert_matches(
        [tokens for column in found.values() for tokens in column],
        [row[column].numpy() for column in ("speech_tokens", "prompt_tokens") for row in expected],
    )


@pytest.mark.parametrize("batch_tokens", [1, 400, None])
def test_any_length_in_any_batch_matches_chatterbox(small_chatterbox_models, loop, batch_tokens, each_path):
    waves = speech(4800, 35 * 16_000, 800, 47_999, 48_000, 48_161, 3000 * 160, 3001 * 160, 100_319)
    found = load(S3(batch_tokens=batch_tokens), small_chatterbox_models)(waves)
    assert_matches_loop(found, loop, waves)


def test_the_windows_of_a_long_clip_share_its_floor(small_chatterbox_models, loop):
    wave = speech(60 * 16_000)[0] * np.repeat(np.float32([1, 0.01, 0.01]), 20 * 16_000)
    assert_matches_loop(load(S3(batch_tokens=800), small_chatterbox_models)([wave]), loop, [wave])


def test_a_clip_of_5300_frames_keeps_the_tokens_that_chatterbox_loses(small_chatterbox_models, loop):
    (wave,) = speech(5300 * 160)
    (found,) = load(S3(), small_chatterbox_models)([wave])["speech_tokens"]
    theirs = loop.speech_tokens(torch.tensor(wave)).numpy()
    assert (len(found) - 1, len(theirs)) == (1325, 1275)

    mel = loop.speech.log_mel_spectrogram(torch.tensor(wave))[None, :, 2600:]
    last_window = loop.speech.quantize(mel, torch.tensor([2700]))[0][0].numpy()
    assert_matches([found[:1275], found[1275:-1]], [theirs, last_window[-50:]])


def test_the_shortest_clip_gives_one_token_and_the_prompt_its_set_length(small_chatterbox_models):
    found = load(S3(prompt_s=6), small_chatterbox_models)(speech(S3().inputs()[0].min_samples))
    assert found["speech_tokens"][0][1:].tolist() == [6562]
    assert len(found["prompt_tokens"][0]) == 150


@pytest.mark.parametrize("bands", [40, 128])
def test_the_mel_filters_are_librosas(bands):
    import librosa

    np.testing.assert_array_equal(mel_filters(bands), librosa.filters.mel(sr=16_000, n_fft=400, n_mels=bands))


def test_stored_buffers_are_used_and_missing_ones_computed(small_chatterbox_models, tmp_path):
    state = load_file(small_chatterbox_models / "s3gen.safetensors")
    save_file(state | {"tokenizer.window": torch.hamming_window(400)}, tmp_path / "hamming.safetensors")
    del state["tokenizer.window"], state["tokenizer._mel_filters"]
    torch.save(state, tmp_path / "s3gen.pt")
    waves = speech(60_000)

    for ours, theirs in [
        (tmp_path / "hamming.safetensors", tmp_path / "hamming.safetensors"),
        (tmp_path / "s3gen.pt", small_chatterbox_models / "s3gen.safetensors"),
    ]:
        expected, _ = upstream.speech_tokenizer(theirs)(torch.tensor(waves[0])[None])
        assert_matches([load(S3(model=str(ours)))(waves)["speech_tokens"][0][:-1]], [expected[0].numpy()])


def test_lower_precision_reports_the_share_that_it_changes(small_chatterbox_models, each_path):
    waves = speech(90_000, 150_000)
    exact, rough = (load(S3(precision=precision), small_chatterbox_models) for precision in ("fp32", "bf16"))
    changed = np.concatenate(exact(waves)["speech_tokens"]) != np.concatenate(rough(waves)["speech_tokens"])
    assert 0 < changed.mean() < 0.3
    rough(waves[:1])
    assert exact.notes == []
    assert len(rough.notes) == 1
    assert "bf16" in rough.notes[0]
    assert f"({changed.sum()} of {changed.size - 2})" in rough.notes[0]


def test_the_wrong_file_is_refused(small_chatterbox_models):
    with pytest.raises(UsageError, match=r"ve\.safetensors has no tensor tokenizer\.encoder\.conv1\.weight.*s3gen"):
        S3(model=str(small_chatterbox_models / "ve.safetensors")).find_files(ModelFinder())
