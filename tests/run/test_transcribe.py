"""From recordings to a dataset, with whisper-tiny."""

import json
import re
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from rapidfuzz.distance import Levenshtein

import ttsray
from tests import manual
from tests.in_process import run_in_process, use_tiny_blocks, use_tiny_tables
from tests.projects import find_problems, snapshot
from tests.recordings import TEXTS, heard_in, record
from tests.released.bed3f8d import test_datasets as released
from ttsray.steps.segmenters import scan
from ttsray.store.dataset import open_dataset

pytestmark = pytest.mark.download


def transcribe(folder, *more):
    words = ["transcribe", folder / "talks", "--out", folder / "out", "--model", "openai/whisper-tiny", *more]
    manual.run_command(["ttsray", *map(str, words)])
    return rows_of(folder / "out")


def rows_of(out):
    dataset = open_dataset(out)
    assert find_problems(dataset) == []
    return sorted(dataset.read().to_pylist(), key=lambda row: row["id"])


def letters(text):
    return re.sub(r"\W", "", text.lower())


def test_a_folder_becomes_clips_and_every_second_is_accounted_for(tmp_path, ray_session, capsys):
    truth = {
        "book": record(tmp_path / "talks/book.flac", "lj_3", "lj_4", "john_7"),
        "chat": record(tmp_path / "talks/chat.mp3", "john_6", "cori_8"),
    }
    record(tmp_path / "talks/hum.wav", 0.2 * np.sin(np.arange(48_000) * 0.03))
    (tmp_path / "talks/book.txt").write_text(f"CHAPTER ONE\n\n“{TEXTS[2]}” {TEXTS[3]}\n\n{TEXTS[5]} {TEXTS[4]}")
    rows, voices = transcribe(tmp_path), set()
    assert [row["recording"] for row in rows] == ["book", "chat", "chat"]
    for row in rows:
        heard = heard_in(truth[row["recording"]], row["start_s"], row["end_s"])
        said = letters("".join(each.text for each in heard))
        assert Levenshtein.normalized_distance(letters(row["text"]), said) < 0.15 and row["language"] == "en"
        voices |= {(each.voice, row["speaker"]) for each in heard}
    assert rows[0]["text"] == f"“{TEXTS[2]}” {TEXTS[3]}" and rows[0]["cer"] < 0.15
    assert [row["text_source"] for row in rows] == ["book", "asr", "asr"]
    assert pq.read_table(tmp_path / "out/data")["cer"].null_count == 2
    assert len(voices) == len({label for _, label in voices}) == 3

    unwritten, hum = pq.read_table(tmp_path / "out/rejected.parquet").to_pylist()
    assert (unwritten["reason"], hum["reason"]) == ("text_mismatch", "no_speech")
    assert heard_in(truth["book"], unwritten["start_s"], unwritten["end_s"]) == truth["book"][2:]
    assert (hum["start_s"], hum["end_s"]) == (0, 4.4)
    assert re.search(r"Of 3\d s of recordings: \d+ s kept .* rejected .* pause", capsys.readouterr().out)
    assert "<svg" in (tmp_path / "out/report.html").read_text()

    before = snapshot(tmp_path / "out")
    assert ttsray.update(tmp_path / "out").rows_encoded == 0 and snapshot(tmp_path / "out") == before


def test_recognition_is_paid_for_once(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    use_tiny_blocks(monkeypatch, spread=True)
    use_tiny_tables(monkeypatch)
    monkeypatch.setattr(scan, "PART", 200)  # so that workers share the recording
    out, talks = tmp_path / "out", tmp_path / "talks"
    record(talks / "b.wav", "lj_6", "john_7")
    (talks / "b.txt").write_text(TEXTS[5])
    (first,) = transcribe(tmp_path, "--language", "English")

    def update(**options):
        assert ttsray.update(out, **options).rows_encoded == 0
        return [(row["text"], row["speaker"]) for row in rows_of(out)]

    (talks / "b.txt").write_text(f"{TEXTS[5]} {TEXTS[6]}")  # the rejected clip comes back
    (_, lj), (_, john) = both = update()
    assert both == [(TEXTS[5], first["speaker"]), (TEXTS[6], john)] and john != lj
    assert len({speaker for _, speaker in update(speakers=1)}) == 1
    assert update(settings=["audio.speakers=null"]) == both

    (out / "corrections.csv").write_text(f"id,text,speaker\n{first['id']},Other words.,\nb,,Anna\n")
    assert update() == [("Other words.", "Anna"), (TEXTS[6], "Anna")]
    (out / "corrections.csv").unlink()
    assert update() == both

    record(talks / "a.wav", "john_4")
    assert ttsray.update(out).rows_encoded == 1
    assert [row["speaker"] for row in rows_of(out)] == [john, lj, john]

    ttsray.prepare(out, tmp_path / "clips", "clips")
    spans = [
        [(r["id"], r["text"], r["speaker"], r["duration_s"]) for r in rows_of(at)] for at in (out, tmp_path / "clips")
    ]
    assert spans[0] == spans[1]


def test_counts_of_speakers_are_remembered_and_force_no_later_voice(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    out, talks = tmp_path / "out", tmp_path / "talks"
    record(talks / "one/a.wav", "lj_3", "john_4")

    def labels(**options):
        ttsray.update(out, **options)
        return [row["speaker"] for row in rows_of(out)]

    rows = transcribe(tmp_path, "--language", "en", "--speakers", "2")
    lj, john = (row["speaker"] for row in rows)
    assert all(0 <= row["second_voice"] < 0.2 for row in rows)
    record(talks / "two/b.wav", "cori_4")
    assert labels() == [lj, john, "two_3"]
    assert len(set(labels(speakers=["a.wav=1"])[:2])) == 1
    assert len(set(labels(speakers=["two/=1"])[:2])) == 1
    assert labels(speakers=["a.wav=null"], settings=["audio.speakers=null"]) == [lj, john, "two_3"]
    with pytest.raises(ttsray.UsageError, match=r"given for c\.wav, and no recording"):
        labels(speakers=["c.wav=2"])


def test_a_speaker_and_language_that_the_source_names_are_kept(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    record(tmp_path / "a.wav", "lj_6")
    (tmp_path / "talks").mkdir()
    row = {"audio": "../a.wav", "speaker": "Linda", "language": "en-GB"}
    (tmp_path / "talks/metadata.jsonl").write_text(json.dumps(row))
    assert [(row["speaker"], row["language"]) for row in transcribe(tmp_path)] == [("Linda", "en-GB")]


@pytest.mark.parametrize(
    ("arguments", "missing", "message"),
    [
        (["audio.language=elvish"], None, "elvish"),
        ([], "silero_vad", "pip install silero-vad"),
        ([], "onnxruntime", "pip install"),
    ],
)
def test_a_wrong_set_up_is_refused_before_ray(tmp_path, monkeypatch, arguments, missing, message):
    record(tmp_path / "talks/a.wav", "lj_2")
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ttsray.UsageError, match=message):
        ttsray.prepare(
            tmp_path / "talks", tmp_path / "out", "transcribe", settings=[*arguments, "asr.model=openai/whisper-tiny"]
        )


def test_prepare_names_the_way_for_long_rows(quick_project):
    quick_project.samples = 31 * 16_000
    id = quick_project.add()
    for dry_run in (True, False):
        assert re.search(
            rf"1 row is over 30 s, such as {id} .*ttsray transcribe", str(quick_project.prepare(dry_run=dry_run))
        )


def test_a_dataset_of_the_release_with_no_turns_keeps_its_clips(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    out = released.copy_with_corpus("transcribed", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = [(row["id"], row["text"], row["speaker"]) for row in rows_of(out)]
    released.corpus.prepare("transcribed")
    after = rows_of(out)
    assert [(row["id"], row["text"], row["speaker"]) for row in after] == before
    assert all(row["second_voice"] < 0.2 for row in after)
    cutting = open_dataset(out).info.recipe["audio"]
    assert (cutting["sentence_pause_s"], cutting["sentence_model"]) == (0.7, None)
