"""Checkpoints as people really publish them: in shards, tuned for one language, or from before generation files."""

import json
import shutil
from pathlib import Path

import pytest

from tests.speech_models import speech
from tests.whisper_models import DE, EN, random_whisper
from ttsray.core import model_files
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.recognition.model import WhisperModel, find_whisper
from ttsray.steps.recognition.whisper import Whisper


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    return folder, random_whisper(folder, multilingual=True)


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "model")


def change(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def hear(folder, *labels):
    step = Whisper(model=str(folder))
    return step.load(step.find_files(ModelFinder()), "cpu")({"audio": speech(4000) * len(labels), "language": labels})


def test_weights_in_shards_give_the_same_values(saved, folder):
    whole, generation = hear(folder, "de"), (folder / "generation_config.json").read_text()
    (folder / "model.safetensors").unlink()
    saved[1].save_pretrained(folder, max_shard_size="1MB")
    (folder / "generation_config.json").write_text(generation)
    shards = sorted(folder.glob("model-*.safetensors"))
    assert len(shards) > 2
    assert hear(folder, "de") == whole

    shards[1].unlink()
    with pytest.raises(UsageError, match=f"has no {shards[1].name}"):
        hear(folder, "de")
    change(folder / "model.safetensors.index.json", weight_map={"a": "../other.safetensors"})
    with pytest.raises(UsageError, match=r"index\.json is not a Whisper model's"):
        hear(folder, "de")


@pytest.mark.parametrize(
    ("file", "values", "language"),
    [
        ("generation_config.json", {"language": "german"}, "de"),
        ("generation_config.json", {"language": "<|zh|>"}, "zh"),
        ("generation_config.json", {"forced_decoder_ids": [[1, DE]]}, "de"),
        ("generation_config.json", {"forced_decoder_ids": [[1, None]]}, None),
        ("config.json", {"forced_decoder_ids": [[1, DE]]}, "de"),
        ("config.json", {"forced_decoder_ids": [[1, EN]]}, None),
    ],
)
def test_a_fine_tunes_own_language_is_the_default(folder, file, values, language):
    (guessed,) = hear(folder, None)["asr_language"]
    change(folder / file, **values)
    assert WhisperModel(find_whisper(str(folder), ModelFinder())).own_language == language
    assert hear(folder, None, "en")["asr_language"] == [language or guessed, "en"]


def test_a_distilled_english_model_knows_no_other_language(tmp_path):
    random_whisper(tmp_path, multilingual=True, encoder_layers=3, decoder_layers=2)
    assert find_whisper(str(tmp_path), ModelFinder(), "de")
    change(tmp_path / "generation_config.json", language="<|en|>")
    with pytest.raises(UsageError, match="does not know German"):
        find_whisper(str(tmp_path), ModelFinder(), "de")


@pytest.mark.download
@pytest.mark.parametrize("tokenizer", [["tokenizer.json"], ["vocab.json", "added_tokens.json"]])
@pytest.mark.parametrize("generation", [None, '{"decoder_start_token_id": 50258, "eos_token_id": 50257}'])
def test_without_a_whole_generation_file_the_tokens_come_from_the_tokenizer(tmp_path, tokenizer, generation):
    finder = ModelFinder()
    for name in ("config.json", "model.safetensors", *tokenizer):
        (tmp_path / name).symlink_to(finder.file(f"hf://openai/whisper-tiny/{name}").path())
    if generation:
        (tmp_path / "generation_config.json").write_text(generation)
    ours, released = (WhisperModel(find_whisper(model, finder)) for model in (str(tmp_path), "tiny"))
    assert ours.vocabulary[:5] == released.vocabulary[:5]
    assert ours.own_language is None


def test_large_is_the_newest_large_model_and_a_wrong_size_lists_the_sizes(saved, monkeypatch):
    def fetch(reference):
        if not (path := Path(saved[0], reference.rpartition("/")[2])).exists():
            raise model_files.MissingModelFile(reference)
        return path

    monkeypatch.setattr(model_files, "_fetch", fetch)
    assert find_whisper("large", ModelFinder())["config"].reference == "hf://openai/whisper-large-v3/config.json"
    with pytest.raises(UsageError, match="The sizes are: tiny, base, small"):
        find_whisper("huge", ModelFinder())
