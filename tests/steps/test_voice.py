import numpy as np
import pytest

from tests.answers import upstream
from tests.speech_models import load, sample_clips, speech
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.nets.voice import trim
from ttsray.steps.speaker.voice import Voice


def test_embeddings_match_chatterbox(small_chatterbox_models, each_path):
    hush = np.full(20_000, 1e-4, np.float32)
    # Steady noise is not trimmed, so these lengths lie on both sides of each step in the number of windows.
    noise = np.random.default_rng(0).normal(0, 0.1, 50_000).astype(np.float32)
    waves = [*speech(4800, 35 * 16_000, 70 * 16_000, 90_001), np.concatenate([hush, *speech(30_000), hush])]
    waves += [noise[: (frames - 1) * 160] for frames in (159, 160, 204, 205, 237, 281, 282)]
    found = load(Voice(), small_chatterbox_models)(waves)["speaker_emb"]
    theirs = upstream.voice_encoder(small_chatterbox_models / "ve.safetensors")
    np.testing.assert_allclose(found, [theirs.embeds_from_wavs([wave], 16_000)[0] for wave in waves], atol=1e-5, rtol=0)


def test_trimming_is_librosas():
    import librosa

    rng = np.random.default_rng(0)
    for size in [201, 511, 512, 513, 2048, *rng.integers(600, 30_000, 100)]:
        levels = np.repeat(10 ** rng.uniform(-7, 0, size // 700 + 1), 700)[:size]
        wave = (rng.normal(size=size) * levels).astype(np.float32)
        np.testing.assert_array_equal(trim(wave), librosa.effects.trim(wave, top_db=20)[0])


def test_only_quiet_clips_are_raised():
    (wave,) = speech(40_000)

    def at(level_db):
        return wave * np.float32(10 ** (level_db / 20) / np.sqrt(np.mean(wave**2)))

    raised = load(Voice(model="resemblyzer", raise_to_db=-30))([at(-60), at(-20)])["speaker_emb"]
    plain = load(Voice(model="resemblyzer"))([at(-30), at(-20), at(-60)])["speaker_emb"]
    np.testing.assert_allclose(raised, plain[:2], atol=1e-5)
    assert raised[0] @ plain[2] < 0.95


def test_the_nearest_clip_has_the_same_voice():
    clips = sample_clips()
    vectors = np.stack(load(Voice(model="resemblyzer", raise_to_db=-30))(list(clips.values()))["speaker_emb"])
    voices = np.array([voice for voice, _ in clips])
    nearest = (vectors @ vectors.T - 2 * np.eye(len(clips))).argmax(1)
    assert voices[nearest].tolist() == voices.tolist()


def test_the_wrong_file_is_refused(small_chatterbox_models):
    with pytest.raises(UsageError, match=r"s3gen\.safetensors has no tensor lstm.*ve\.safetensors"):
        Voice(model=str(small_chatterbox_models / "s3gen.safetensors")).find_files(ModelFinder())
