"""From a corpus to what the trainers of codec models load, with small random codecs. The readers are not theirs."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from tokenizers import Tokenizer, models, processors

from tests.answers import mimi
from tests.codec_models import tiny_mimi, tiny_qwen3, tiny_snac
from tests.projects import snapshot
from tests.speech_models import speech
from tests.targets.clip_corpus import AWKWARD, export, noted, notes, prepared
from tests.text_files import saved, voice_tokenizer

SIZES = [11_000 + 3001 * number for number in range(len(AWKWARD))]
ROWS = [row | {"wave": wave, "rate": 24_000} for row, wave in zip(AWKWARD, speech(*SIZES), strict=True)]


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3")
    return prepared(folder, ROWS, recipe="qwen3-tts", settings=[f"speech.model={tiny_qwen3(folder / 'model')}"])


def training_command(printed):
    return shlex.split(printed.partition("Train with:")[2].replace("\\\n", ""))


def read_as_qwen3(printed):
    words = training_command(printed)
    with open(words[words.index("--train_jsonl") + 1], encoding="ascii") as file:  # the narrowest locale
        return {item["text"]: item for item in map(json.loads, file)}


def test_qwen3_gets_frames_of_16_codes_and_one_reference(qwen3, tmp_path):
    to, model = tmp_path / "voix é", mimi.load(str(tiny_mimi(tmp_path / "mimi")), sliding_window=10**6)
    printed = export(qwen3, "qwen3-tts", to, "--where", "speaker=anna")
    items, annas = read_as_qwen3(printed), [row for row in ROWS if "speaker" not in row]
    assert len(items) == len(annas)
    for row in annas:
        item = items[row["text"]]
        assert item["audio_codes"] == mimi.encode(model, row["wave"], 16).T.tolist()
        np.testing.assert_allclose(soundfile.read(item["audio"])[0], row["wave"], atol=1e-4)
    (reference,) = {item["ref_audio"] for item in items.values()}
    assert soundfile.info(reference).samplerate == 24_000
    assert Path(reference).read_bytes() == Path(items[ROWS[-1]["text"]]["audio"]).read_bytes()

    before = snapshot(to)
    assert "Files: 0 written" in export(qwen3, "qwen3-tts", to, "--where", "speaker=anna") and snapshot(to) == before


def test_qwen3_refuses_several_speakers(qwen3, tmp_path):
    error = export(qwen3, "qwen3-tts", tmp_path / "to", status=2)
    assert "3 speakers as one voice" in error and "--where speaker=anna" in error
    assert not (tmp_path / "to").exists()


def test_qwen3s_reference_follows_the_selection(qwen3, tmp_path):
    export(qwen3, "qwen3-tts", tmp_path, "--where", "speaker=anna")
    printed = export(qwen3, "qwen3-tts", tmp_path, "--where", "speaker=ben o'neil")
    assert set(read_as_qwen3(printed)) == {ROWS[1]["text"], ROWS[4]["text"]} and not noted(tmp_path)
    assert soundfile.info(tmp_path / "reference.wav").frames == SIZES[4]
    assert training_command(printed)[-2:] == ["--speaker_name", "ben o'neil"]
    assert training_command(printed)[2:4] == ["--init_model_path", "base"] and "--local-dir base" in printed


@pytest.mark.parametrize("option", [["--trim"], ["--loudness", -23], ["--sample-rate", 22_050]])
def test_audio_that_would_differ_from_the_codes_is_refused(qwen3, tmp_path, option):
    assert "Leave out" in export(qwen3, "qwen3-tts", tmp_path / "to", *option, status=2)
    assert not (tmp_path / "to").exists()


def test_other_datasets_are_refused_with_the_command_that_helps(qwen3, tmp_path):
    assert "has no text_tokens" in export(qwen3, "orpheus", tmp_path / "to", status=2)
    settings = [f"speech.model={tiny_mimi(tmp_path / 'mimi')}", "speech.codebooks=16", "speaker=null", "text=null"]
    data = prepared(tmp_path, ROWS[:1], recipe="mimi", settings=settings)
    error = export(data, "qwen3-tts", tmp_path / "to", status=2)
    assert "kind mimi, not qwen3" in error and f"ttsray prepare {data} --out qwen3-tts-data --recipe qwen3-tts" in error
    assert not (tmp_path / "to").exists()


def like_llama(path):
    """A token for each character, after Llama 3's first id."""
    letters = sorted({char for row in ROWS for char in row["text"] + row.get("speaker", "anna: ")})
    tokens = [*letters, *(f"<{id}>" for id in range(len(letters), 128_001))]
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, []))
    tokenizer.post_processor = processors.TemplateProcessing("<128000> $A", special_tokens=[("<128000>", 128_000)])
    return saved(tokenizer, path)


@torch.inference_mode()
def as_orpheus(model, text_ids, wave):
    a, b, c = (level[0].tolist() for level in model.encode(torch.tensor(wave)[None, None]))
    audio = []
    for i in range(len(a)):
        frame = [a[i], b[2 * i], c[4 * i], c[4 * i + 1], b[2 * i + 1], c[4 * i + 2], c[4 * i + 3]]
        if not audio or audio[-7] != 128_266 + a[i]:
            audio += [128_266 + 4096 * place + code for place, code in enumerate(frame)]
    return [128_259, *text_ids, 128_009, 128_260, 128_261, 128_257, *audio, 128_258, 128_262]


def test_orpheus_gets_whole_sequences_that_datasets_loads(tmp_path, monkeypatch):
    snac, datasets = pytest.importorskip("snac"), pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    steady = {"id": "steady", "text": "None", "speaker": None, "wave": np.tile(ROWS[0]["wave"][4000:6048], 12)}
    rows = [*ROWS, ROWS[0] | steady, ROWS[0] | {"id": "wordy", "text": "a" * 2040}]
    codec, tokenizer, to = str(tiny_snac(tmp_path / "snac")), like_llama(tmp_path / "llama.json"), tmp_path / "to"
    data = prepared(tmp_path, rows, recipe="orpheus", settings=[f"speech.model={codec}", f"text.model={tokenizer}"])
    assert repr(str(to)) in export(data, "orpheus", to)

    model, encode = snac.SNAC.from_pretrained(codec), Tokenizer.from_file(tokenizer).encode
    prompts = [f"{row.get('speaker', 'anna')}: {row['text']}".removeprefix("None: ") for row in rows]
    expected = [as_orpheus(model, encode(text).ids, row["wave"]) for text, row in zip(prompts, rows, strict=True)]
    assert len(expected[-2]) < 12 * 7 / 2  # the steady clip's repeats are gone
    loaded = datasets.load_dataset(str(to), split="train", cache_dir=str(tmp_path / "cache"))
    assert sorted(loaded, key=lambda item: item["input_ids"]) == [
        {"input_ids": ids, "labels": ids, "attention_mask": [1] * len(ids)} for ids in sorted(expected)
    ]
    assert noted(to) == noted(to, "2,048 tokens") == ["wordy"]
    assert "Files: 0 written" in export(data, "orpheus", to)
    assert "takes no audio" in export(data, "orpheus", to, "--trim", status=2)


def test_orpheus_with_another_tokenizer_is_warned_of(tmp_path):
    pytest.importorskip("snac")
    settings = [f"speech.model={tiny_snac(tmp_path)}", f"text.model={saved(voice_tokenizer(), tmp_path / 'bpe.json')}"]
    printed = export(prepared(tmp_path, ROWS[:1], recipe="orpheus", settings=settings), "orpheus", tmp_path / "to")
    assert "not Orpheus's tokenizer" in printed and list(notes(tmp_path / "to").values()) == [["plain"]]
