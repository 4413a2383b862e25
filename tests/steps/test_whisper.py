"""Whisper beside the transformers library: whisper-tiny for real speech, and random models for the other layouts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ttsray
from tests.speech_models import SAMPLE, sample_clips, speech
from tests.steps.test_contract import Operators
from tests.whisper_models import DE, END, NO_SPEECH, NO_TIMESTAMPS, START, TRANSCRIBE, random_whisper
from ttsray.core import model_files
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LANGUAGE_GUESSES
from ttsray.nets.device import Device
from ttsray.nets.whisper_layers import Encoder
from ttsray.steps.recognition.guesses import LanguageGuesses
from ttsray.steps.recognition.model import WhisperModel
from ttsray.steps.recognition.plausible import Plausible
from ttsray.steps.recognition.spoken import read_guesses
from ttsray.steps.recognition.whisper import Whisper, windows

TINY, RATE = "openai/whisper-tiny", 16_000
SAID = {
    ("lj", "3"): "Nobody could explain why the kitchen smelled of oranges.",
    ("john", "3"): "Nobody could explain why the kitchen smelled of oranges.",
    ("cori", "4"): "Please bring a jacket, because the evenings turn cold by the lake.",
}


def loaded(device="cpu", **settings):
    step = Whisper(**settings)
    return step.load(step.find_files(ModelFinder()), device)


def hear(run, waves, languages=None):
    return run({"audio": waves, "language": languages or [None] * len(waves)})


def assert_same(found, expected):
    for name in ("asr_text", "asr_language", "asr_ended"):
        assert found[name] == expected[name]
    for name in ("asr_logprob", "asr_no_speech"):
        np.testing.assert_allclose(found[name], expected[name], atol=2e-4)


def letters(text):
    return "".join(filter(str.isalpha, text.lower()))


def noises():
    time, rng = np.arange(4 * RATE) / RATE, np.random.default_rng(0)
    notes = 220 * 2 ** (np.repeat(rng.choice([0, 2, 4, 7, 9, 12], 16), RATE // 4) / 12)
    tune = sum(np.sin(2 * np.pi * notes * time * part) / part for part in (1, 2, 3)) * np.exp(-8 * (time % 0.25))
    sounds = [0 * time, rng.normal(0, 0.05, len(time)), 0.1 * np.sin(2 * np.pi * 100 * time), 0.2 * tune]
    return [sound.astype(np.float32) for sound in sounds]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    random_whisper(folder, multilingual=True)
    return str(folder)


@pytest.fixture(scope="module")
def by_transformers():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor, model = WhisperProcessor.from_pretrained(TINY), WhisperForConditionalGeneration.from_pretrained(TINY)
    waves, rows = [sample_clips()["john", "2"], noises()[0]], []
    for wave in waves:
        features = processor(wave, sampling_rate=RATE, return_tensors="pt").input_features
        with torch.inference_mode():
            sound = model.eval().model.encoder(features)
            first = model(
                encoder_outputs=sound, decoder_input_ids=torch.tensor([[model.config.decoder_start_token_id]])
            )
        made = model.generate(
            encoder_outputs=sound, task="transcribe", return_dict_in_generate=True, output_scores=True
        )
        scores = torch.cat(made.scores)[:, : model.config.eos_token_id + 1]  # timestamps are no choice here
        rows.append(
            {
                "asr_text": processor.decode(made.sequences[0], skip_special_tokens=True).strip(),
                "asr_language": processor.decode(made.sequences[0, 1:2]).strip("<|>"),
                "asr_logprob": scores.log_softmax(1).amax(1).mean().item(),
                "asr_no_speech": first.logits[0, 0].softmax(0)[processor.tokenizer.vocab["<|nocaptions|>"]].item(),
                "asr_ended": True,
            }
        )
    return waves, {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture(scope="module")
def tiny():
    return loaded(model="tiny")


@pytest.mark.download
def test_with_full_padding_it_equals_transformers(by_transformers, each_path):
    waves, expected = by_transformers
    assert_same(hear(loaded(model=TINY, padding="full"), waves), expected)


@pytest.mark.download
def test_with_thin_padding_it_hears_the_words_whatever_the_batch(each_path):
    run, waves = loaded(model=TINY), [sample_clips()[key] for key in SAID]
    together, alone = hear(run, waves, ["en-US", None, "English"]), [hear(run, [wave]) for wave in waves]
    assert list(map(letters, together["asr_text"])) == list(map(letters, SAID.values()))
    assert_same(together, {name: [row[name][0] for row in alone] for name in together})
    assert hear(run, []) == {name: [] for name in together}


@pytest.mark.download
def test_text_over_silence_noise_hum_and_music_is_rejected_and_speech_is_kept(tiny):
    waves = [*noises(), sample_clips()["lj", "3"]]
    heard = hear(tiny, waves, ["en"] * len(waves)) | {"duration_s": [len(wave) / RATE for wave in waves]}
    verdicts = Plausible().load({}, "cpu")(heard)["asr_repetition"]
    assert [isinstance(verdict, Rejection) for verdict in verdicts] == [True] * 4 + [False], heard


@pytest.mark.download
def test_a_clip_over_30_s_is_heard_to_its_end(tiny):
    first, last = sample_clips()["lj", "3"], sample_clips()["cori", "4"]
    wave = np.concatenate([first, np.zeros(29 * RATE - len(first), np.float32), last])
    (text,) = hear(tiny, [wave])["asr_text"]
    assert letters(text) == letters(SAID["lj", "3"] + SAID["cori", "4"])


@pytest.mark.download
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_hears_the_same_words(precision):
    (text,) = hear(loaded(model=TINY, precision=precision), [sample_clips()["lj", "3"][: 2 * RATE]])["asr_text"]
    assert text.startswith("Nobody could explain")


@pytest.mark.download
def test_the_guesses_at_a_language_come_from_the_pass_that_recognised_the_clip(monkeypatch, each_path):
    step, waves = LanguageGuesses(model=TINY), [sample_clips()["lj", "3"]]
    guess, recognise = step.load(step.find_files(ModelFinder()), "cpu"), loaded(model=TINY)
    (alone,) = guess({"audio": waves})[LANGUAGE_GUESSES]
    assert read_guesses(alone)["en"] > 0.9
    hear(recognise, waves, ["de"])
    monkeypatch.setattr(Encoder, "__call__", lambda *_: pytest.fail("the clip was encoded again"))
    assert guess({"audio": waves})[LANGUAGE_GUESSES] == [alone]


@pytest.mark.parametrize(("multilingual", "prompt"), [(True, [START, DE, TRANSCRIBE]), (False, [START])])
def test_other_layouts_choose_the_tokens_that_transformers_scores_highest(tmp_path, multilingual, prompt):
    from transformers import WhisperFeatureExtractor

    model, (wave,) = random_whisper(tmp_path, multilingual), speech(20_001)
    heard = hear(loaded(model=str(tmp_path), padding="full"), [wave], ["de"])
    tokens = list(map(int, heard["asr_text"][0].split())) + [END] * heard["asr_ended"][0]
    features = WhisperFeatureExtractor(128)(wave, sampling_rate=RATE, return_tensors="pt").input_features
    with torch.inference_mode():
        logits = model(features, decoder_input_ids=torch.tensor([[*prompt, NO_TIMESTAMPS, *tokens[:-1]]])).logits[0]
    logprobs, best = logits[len(prompt) :, : END + 1].log_softmax(1).max(1)
    assert tokens == best.tolist()
    assert heard["asr_logprob"][0] == pytest.approx(logprobs.mean().item(), abs=1e-4)
    assert heard["asr_no_speech"][0] == pytest.approx(logits[0].softmax(0)[NO_SPEECH].item(), rel=1e-3)
    assert heard["asr_language"] == ["de" if multilingual else "en"]


def test_clips_of_any_length_and_loudness_leave_each_other_alone(small, each_path):
    run, waves = loaded(model=small), speech(1, 400, 9000, 30_000)
    waves[2] = waves[2] * np.float32(2**31)
    together, alone = hear(run, waves), [hear(run, [wave]) for wave in waves]
    assert_same(together, {name: [row[name][0] for row in alone] for name in together})


def test_a_gpu_encodes_clips_of_like_length_together_and_hears_the_same(small, monkeypatch):
    waves, groups = speech(4000, 6 * RATE, 9000, 5 * RATE), []
    expected, build, encode = hear(loaded(model=small), waves), Device.__init__, Encoder.__call__
    monkeypatch.setattr(Device, "__init__", lambda self, name: build(self, name, wide=True))
    monkeypatch.setattr(Encoder, "__call__", lambda self, own: groups.append(list(map(len, own))) or encode(self, own))
    assert_same(hear(loaded(model=small), waves), expected)
    assert groups == [[6 * RATE, 5 * RATE], [9000, 4000]]


def test_bf16_is_refused_on_a_gpu_that_lacks_it(monkeypatch):
    device = Device("cpu")
    device.where = torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert [device.dtype("fp16"), device.dtype("tf32")] == [torch.float16, torch.float32]
    with pytest.raises(UsageError, match="Tesla T4 has no bf16"):
        device.dtype("bf16")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))
    assert device.dtype("bf16") == torch.bfloat16


def test_a_loop_is_stopped_long_before_the_limit(small, tmp_path):
    file = shutil.copytree(small, tmp_path / "model") / "model.safetensors"
    save_file(load_file(f"{small}/{file.name}") | {"model.decoder.layer_norm.weight": torch.zeros(128)}, file)
    heard = hear(loaded(model=str(file.parent)), speech(20 * RATE))
    tokens = heard["asr_text"][0].split()
    assert (len(set(tokens)), heard["asr_ended"]) == (1, [False])
    assert 40 < len(tokens) < 64


def test_a_batch_on_a_device_takes_no_more_operators_when_larger_and_waits_once_in_eight_tokens(small, monkeypatch):
    """Meta tensors have no values, so any other wait for a GPU's result raises."""
    monkeypatch.setattr(Device, "download", lambda self, result: torch.ones(result.shape))
    monkeypatch.setattr(torch.Tensor, "nonzero", lambda self: waits.append(1) or self.new_empty(len(self), 1))
    run, counts = loaded("meta", model=small), []
    for clips in (4, 32):
        waits = []
        with Operators() as operators:
            hear(run, speech(*range(5200, 5200 - 100 * clips, -100)))  # room for 16 tokens
        assert (len(waits), len(operators.crossings)) == (2, 2)
        counts.append(operators.calls)
    assert counts[0] == counts[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.download
def test_cuda_equals_the_cpu(tiny):
    waves = list(sample_clips().values())
    assert_same(hear(loaded("cuda", model=TINY), waves), hear(tiny, waves))


def test_long_clips_are_split_in_pauses_and_lose_nothing():
    wave = np.random.default_rng(0).normal(size=70 * RATE)
    for pause_s in (22, 48):
        wave[pause_s * RATE : pause_s * RATE + RATE // 5] = 0
    pieces = windows(wave)
    assert np.cumsum([len(piece) / RATE for piece in pieces]) == pytest.approx([22.1, 48.1, 70])
    np.testing.assert_array_equal(np.concatenate(pieces), wave)


def test_an_unknown_language_is_refused_as_a_setting_and_noted_as_a_label(small):
    with pytest.raises(ValueError, match="Whisper knows no language 'Klingon'"):
        Whisper(language="Klingon")
    with pytest.raises(UsageError, match="does not know French"):
        Whisper(model=small, language="fr_CA").find_files(ModelFinder())
    assert Whisper(language=False).language == "no"

    run, waves = loaded(model=small), speech(4000) * 3
    assert len(set(hear(run, waves, ["tlh", "tlh", None])["asr_language"])) == 1
    (note,) = run.notes
    assert "knows no language 'tlh'" in note


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors or pytorch_model.bin"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "model.safetensors"),
        ("config.json", '{"model_type": "wav2vec2"}', "is not a Whisper model's .model_type"),
        ("config.json", '{"alignment_heads": []}', "saved by transformers"),
        ("generation_config.json", "{", "generation_config.json is not a Whisper model's"),
        ("vocab.json", '{"a": 0}', "not this model's vocabulary"),
    ],
)
def test_a_wrong_model_is_refused_by_name(small, tmp_path, name, content, message):
    file = shutil.copytree(small, tmp_path / "model") / name
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(UsageError, match=message):
        Whisper(model=str(file.parent)).find_files(ModelFinder())


def test_the_memory_asked_for_covers_the_weights(small):
    files = Whisper(model=small).find_files(ModelFinder())
    weights = sum(tensor.numel() for tensor in load_file(files["weights"].path()).values())
    assert sum(map(np.prod, WhisperModel(files).shapes.values())) == weights
    assert Whisper().memory_needed(files) > 4 * weights


def test_it_needs_no_extra_and_checks_its_files_without_torch(small):
    script = (
        "import sys; sys.modules.update(transformers=None, silero_vad=None); import numpy as np\n"
        "from ttsray.core.model_files import ModelFinder; from ttsray.steps.recognition import Whisper\n"
        f"step = Whisper(model={small!r}, language='de'); files = step.find_files(ModelFinder())\n"
        "step.memory_needed(files); assert 'torch' not in sys.modules\n"
        "print(*step.load(files, 'cpu')({'audio': [np.zeros(400, 'float32')]})['asr_language'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "de\n"


def test_the_whisper_that_a_run_chooses_is_not_looked_for_among_the_recipes_own_files(small, tmp_path, monkeypatch):
    """A trainer's model folder has a tokenizer.json of its own, and no Whisper."""
    asked = []

    def fetch(reference):
        asked.append(reference)
        if not os.path.exists(path := f"{small}/{reference.rpartition('/')[2]}"):
            raise model_files.MissingModelFile(reference)
        return Path(path)

    monkeypatch.setattr(model_files, "_fetch", fetch)
    (tmp_path / "tokenizer.json").write_text("{}")
    options = {"models": tmp_path, "check_transcripts": True, "device": "cpu", "dry_run": True, "progress": False}
    assert ttsray.prepare(SAMPLE / "metadata.csv", tmp_path / "out", "clips", **options).rows_encoded == 24
    assert "hf://openai/whisper-small/model.safetensors" in asked
