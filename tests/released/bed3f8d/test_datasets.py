"""The datasets in this folder must open, as they are, in every later release, and rerun with nothing encoded."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import ttsray
from tests.in_process import run_in_process
from tests.projects import find_problems, snapshot
from tests.released.bed3f8d import corpus
from ttsray.core.errors import UsageError
from ttsray.nets.whisper import WhisperNet
from ttsray.store.dataset import open_dataset
from ttsray.store.split import TRAIN, VALID, draw_sides
from ttsray.train import SpeechDataset

STORED = Path(__file__).parent
DROPPED = "first_0000413_0000864"
needs_models = pytest.mark.download


def copy_with_corpus(name, folder):
    corpus.write_corpus(folder)
    out = shutil.copytree(STORED / name, folder / name)
    for path in list(out.glob(".ttsray/attic/*")):  # a name begins with its date, and the attic keeps only 30 days
        _, checksum = path.name.split("-")
        path.rename(path.with_name(f"{int(time.time())}-{checksum}"))
    return out


def by_id(out, column):
    return {item["id"]: item[column] for item in SpeechDataset(out, columns=["id", column])}


@pytest.mark.parametrize(
    ("name", "rows", "dropped"), [("clips", 23, ["john_3"]), ("mimi", 24, []), ("transcribed", 5, [DROPPED])]
)
def test_a_dataset_opens_whole(name, rows, dropped):
    dataset = open_dataset(STORED / name)
    assert find_problems(dataset) == []
    assert dataset.rejected()["id"].to_pylist() == dropped
    assert len(list(SpeechDataset(STORED / name, keep_flagged=name == "mimi"))) == rows  # its tokenizer has few letters


def test_codes_and_embeddings_make_a_batch():
    data = SpeechDataset(STORED / "mimi", keep_flagged=True)
    batch = data.collate([data[0], data[1]])
    assert batch["speech_codes"].shape == (2, 8, max(data.lengths[:2]))
    assert batch["speaker_emb"].shape == (2, 256)


def test_a_transcribed_dataset_has_its_corrections_and_voice_labels():
    speakers = by_id(STORED / "transcribed", "speaker")
    assert list(speakers.values()) == ["talks_1", "talks_2", "talks_2", "cori", "talks_1"]
    texts = by_id(STORED / "transcribed", "text")
    assert texts["first_0000000_0000349"] == "Nobody could explain why the kitchen smelt of oranges."


@pytest.mark.parametrize("reading", [{}, {"cache_gb": 1}])
def test_text_that_nobody_checked_has_no_cer_and_is_not_among_the_surest(reading):
    assert [item["cer"] for item in SpeechDataset(STORED / "transcribed", columns=["cer"], **reading)] == [None] * 5
    assert len(SpeechDataset(STORED / "transcribed", where=["cer="], **reading)) == 5
    with pytest.raises(UsageError, match="leaves none of 5"):
        SpeechDataset(STORED / "transcribed", where=["cer<0.02"], **reading)


@pytest.mark.parametrize("rerun", [corpus.prepare, corpus.update])
@pytest.mark.parametrize(
    "name", ["clips", pytest.param("mimi", marks=needs_models), pytest.param("transcribed", marks=needs_models)]
)
def test_a_rerun_encodes_nothing_and_keeps_the_shards(name, rerun, tmp_path, monkeypatch):
    if name == "transcribed":  # its recordings are cut again
        run_in_process(monkeypatch, report=True)
    out = copy_with_corpus(name, tmp_path)
    monkeypatch.chdir(tmp_path)
    shards = snapshot(out / "data")
    assert rerun(name).rows_encoded == 0
    assert snapshot(out / "data") == shards or name == "transcribed"  # which gains columns
    assert find_problems(open_dataset(out)) == []


@needs_models
def test_transcribed_clips_get_their_language_checked_and_are_not_recognised_again(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    out = copy_with_corpus("transcribed", tmp_path)
    monkeypatch.chdir(tmp_path)
    info = json.loads((out / "dataset.json").read_text())
    info["command"]["settings"].append("audio.language_model=openai/whisper-tiny")  # as --model tiny stored it
    (out / "dataset.json").write_text(json.dumps(info))
    monkeypatch.setattr(WhisperNet, "recognise", lambda *_: pytest.fail("a clip was recognised again"))
    corpus.update("transcribed")
    assert by_id(out, "text") == by_id(STORED / "transcribed", "text")
    assert {guesses[:3] for guesses in by_id(out, "asr_language_guesses").values()} == {"en:"}


@needs_models
def test_without_its_corrections_a_clip_comes_back_from_the_attic_and_voices_keep_their_labels(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    out = copy_with_corpus("transcribed", tmp_path)
    monkeypatch.chdir(tmp_path)
    (out / "corrections.csv").write_text("id,text,speaker,drop\n")
    assert corpus.prepare("transcribed").rows_encoded == 0
    assert by_id(out, "text")[DROPPED] == "Please bring a jacket because the evening's turn cold by the lake."
    assert list(by_id(out, "speaker").values()) == [f"talks_{number}" for number in (1, 1, 2, 2, 3, 1)]


@pytest.mark.parametrize(("fraction", "sides"), [(0.1, [TRAIN] * 2 + [VALID] * 3), (0.3, [VALID] * 5)])
def test_the_clips_of_recordings_keep_the_sides_that_the_release_drew(fraction, sides):
    assert draw_sides(open_dataset(STORED / "transcribed"), fraction, "clip", np.ones(5, bool)).tolist() == sides


@needs_models
def test_its_corrections_follow_a_rename_and_new_cuts_and_a_named_voice_keeps_its_name(tmp_path, monkeypatch):
    out = copy_with_corpus("transcribed", tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talks/first.wav").rename(tmp_path / "talks/renamed.wav")
    shutil.copy(corpus.SAMPLE / "audio/cori_6.flac", tmp_path / "talks/later.flac")
    ttsray.update(out, settings=["audio.max_duration_s=20"], in_process=True, progress=False)
    assert by_id(out, "text")["renamed_0000000_0000349"] == "Nobody could explain why the kitchen smelt of oranges."
    assert not any("jacket" in text for id, text in by_id(out, "text").items() if id.startswith("renamed"))
    assert {speaker for id, speaker in by_id(out, "speaker").items() if id.startswith("later")} == {"cori"}
