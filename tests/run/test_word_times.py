"""Word times, spoken text and unwritten speech in a dataset, with whisper-tiny."""

import json
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
from tokenizers import Tokenizer

import ttsray
from tests.espeak import needs_espeak
from tests.in_process import run_in_process
from tests.recordings import RATE, TEXTS, record
from tests.speech_models import sample_clips
from ttsray.nets.whisper import WhisperNet
from ttsray.nets.whisper_layers import Encoder
from ttsray.steps.recognition.whisper import _Recogniser
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset

pytestmark = pytest.mark.download
TINY = "openai/whisper-tiny"
QUICK = [f"asr.model={TINY}", "quality=null"]


def rows_of(out):
    return {row["id"]: row for row in open_dataset(out).read().to_pylist()}


def write_corpus(folder, texts):
    rows = [{"audio": f"{name}.wav", "text": text, "language": "en"} for name, text in texts.items()]
    (folder / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "list.jsonl"


def with_false_start(name, seconds):
    wave = sample_clips()[tuple(name.split("_"))]
    return np.concatenate([wave[: round(seconds * RATE)], np.zeros(RATE // 5), wave])


@needs_espeak
def test_the_sound_decides_how_a_number_is_spelled_and_a_correction_outdates_it(tmp_path):
    said = {"year": "It was in fourteen fifty-five.", "count": "It was in one thousand four hundred fifty-five."}
    for name, text in said.items():
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", tmp_path / f"{name}.wav", text], check=True)
    source, out = write_corpus(tmp_path, dict.fromkeys(said, "It was in 1455.")), tmp_path / "out"
    ttsray.prepare(source, out, "clips", word_times=True, settings=[f"words.model={TINY}"], in_process=True)
    assert {id: row["spoken_text"] for id, row in rows_of(out).items()} == said
    assert {row["text"] for row in rows_of(out).values()} == {"It was in 1455."}
    data = SpeechDataset(out)
    assert data.collate([data[0], data[1]])["words"] == [["It", "was", "in", "1455."]] * 2

    ttsray.prepare(out, tmp_path / "next", "clips", in_process=True)
    (tmp_path / "next/corrections.csv").write_text("id,text\nyear,It was in 1456.\n")
    ttsray.update(tmp_path / "next", in_process=True)
    assert {id: row["spoken_text"] for id, row in rows_of(tmp_path / "next").items()} == said | {"year": None}


@needs_espeak
def test_a_tokenizer_reads_what_was_said(tmp_path):
    said, written = "It was in fourteen fifty-five.", "It was in 1455."
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", tmp_path / "year.wav", said], check=True)
    source = write_corpus(tmp_path, {"year": written})
    settings = ["text.kind=tokenizers", f"text.model=hf://{TINY}/tokenizer.json"]
    tokenizer = Tokenizer.from_pretrained(TINY)

    def tokenized(source, out, *more, **options):
        ttsray.prepare(source, tmp_path / out, "clips", settings=[*settings, *more], in_process=True, **options)
        return tokenizer.decode(rows_of(tmp_path / out)["year"]["text_tokens"])

    assert tokenized(source, "out") == written
    assert tokenized(source, "out", f"words.model={TINY}", word_times=True) == said
    assert tokenized(tmp_path / "out", "next") == said
    assert tokenized(tmp_path / "out", "next", "text.as_written=true") == written
    (tmp_path / "next/corrections.csv").write_text("id,text\nyear,It was in 1456.\n")
    assert tokenized(tmp_path / "out", "next", "text.as_written=false") == "It was in 1456."


def test_a_row_with_unwritten_speech_reaches_no_trainer(tmp_path):
    soundfile.write(tmp_path / "clean.wav", sample_clips()["lj", "3"], RATE)
    soundfile.write(tmp_path / "again.wav", with_false_start("lj_3", 0.65), RATE)
    source, out = write_corpus(tmp_path, dict.fromkeys(["clean", "again"], TEXTS[2])), tmp_path / "out"
    ttsray.prepare(source, out, "clips", in_process=True)
    summary = ttsray.update(out, word_times=True, settings=[f"words.model={TINY}"], in_process=True)
    assert "1 unwritten_speech" in str(summary)
    with pytest.warns(UserWarning, match="1 unwritten_speech"):
        assert [item["id"] for item in SpeechDataset(out)] == ["clean"]
    ttsray.prepare(out, tmp_path / "next", "clips", in_process=True)
    assert pq.read_table(tmp_path / "next/rejected.parquet")["reason"].to_pylist() == ["unwritten_speech"]


def test_a_clip_that_the_user_lets_in_reaches_trainers_whatever_its_text_lacks(tmp_path):
    soundfile.write(tmp_path / "short.wav", sample_clips()["lj", "1"], RATE)
    soundfile.write(tmp_path / "again.wav", with_false_start("lj_3", 0.65), RATE)
    source, out = write_corpus(tmp_path, {"short": TEXTS[0], "again": TEXTS[2]}), tmp_path / "out"
    settings = [f"words.model={TINY}", "audio.max_duration_s=3"]
    assert ttsray.prepare(source, out, "clips", word_times=True, settings=settings, in_process=True).rows_kept == 1
    (out / "corrections.csv").write_text("id,drop\nagain,no\n")
    ttsray.update(out, in_process=True)
    assert rows_of(out)["again"]["unwritten_s"] > 0.3
    assert len(SpeechDataset(out)) == 2
    assert ttsray.prepare(out, tmp_path / "next", "clips", in_process=True).rows_kept == 2


def test_transcribe_encodes_a_clip_once_and_aligns_a_correction_without_recognising(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    out, passes, encode = tmp_path / "out", [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda self, waves: passes.append(len(waves)) or encode(self, waves))
    record(tmp_path / "talks/a.wav", "lj_3")
    ttsray.prepare(tmp_path / "talks", out, "transcribe", settings=QUICK, progress=False)
    ((id, row),) = rows_of(out).items()
    assert passes == [1] and row["words"] == row["text"].split()

    monkeypatch.setattr(WhisperNet, "recognise", lambda *_: pytest.fail("a clip was recognised again"))
    (out / "corrections.csv").write_text(f"id,text\n{id},{TEXTS[2].replace('Nobody', 'No body')}\n")
    assert ttsray.update(out).rows_encoded == 0
    corrected = rows_of(out)[id]
    assert corrected["words"][:3] == ["No", "body", "could"]
    assert corrected["word_starts_s"][2] == pytest.approx(row["word_starts_s"][1], abs=0.06)


def test_transcribe_rejects_its_own_text_for_a_skipped_phrase_and_writes_chinese_in_the_tags_script(
    tmp_path, monkeypatch
):
    run_in_process(monkeypatch)
    heard, row = iter([TEXTS[2], "没有人能解释為什麼厨房裡有橘子的味道。"]), _Recogniser._row
    monkeypatch.setattr(_Recogniser, "_row", lambda self, parts: (next(heard), *row(self, parts)[1:]))
    out = tmp_path / "out"
    record(tmp_path / "talks/a.wav", with_false_start("lj_3", 1.5))
    settings = [*QUICK, "audio.language=en"]
    with pytest.raises(ttsray.TtsrayError, match="1 unwritten_speech"):
        ttsray.prepare(tmp_path / "talks", out, "transcribe", settings=settings, progress=False)

    settings = [*QUICK, "audio.language=zh-TW", "asr.check_language=false", "heard=null", "words=null"]
    ttsray.prepare(tmp_path / "talks", tmp_path / "zh", "transcribe", settings=settings, progress=False)
    assert [row["text"] for row in rows_of(tmp_path / "zh").values()] == ["沒有人能解釋為什麼廚房裡有橘子的味道。"]
