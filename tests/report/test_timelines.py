"""Where each second of a recording went."""

import re
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import soundfile

from tests.datasets import write_dataset
from tests.report.corpus import store
from tests.report.test_page import Page
from ttsray.core.database import Database
from ttsray.report import excerpts, timelines, write_report
from ttsray.report.timelines import BINS, load_recordings
from ttsray.store.dataset import open_dataset
from ttsray.store.files import parquet_bytes, write_file


def spans_dataset(out, spans, **info):
    """Each span is a recording, its length, its start, its end, and the reason why it was rejected, if it was."""
    names = ("recording", "recording_s", "start_s", "end_s", "reason")
    rows = [dict(zip(names, span, strict=True)) for span in spans]
    for number, row in enumerate(rows):
        row |= {"id": f"{row['recording']}_{number}", "audio": f"{out}/{row['recording']}.wav", "detail": "why"}
        row |= {"source": "talks", "line": None}
    kept = [row | {"duration_s": row["end_s"] - row["start_s"]} for row in rows if not row["reason"]]
    rejected = [row for row in rows if row["reason"]]
    kept = [{name: row[name] for name in row if name not in ("reason", "detail")} for row in kept]
    info = store(out, kept, rejected=rejected, **info).info
    info.rejected = write_file(str(out), "rejected.parquet", parquet_bytes(pa.Table.from_pylist(rejected)))
    write_file(str(out), "dataset.json", info.model_dump_json().encode())
    return open_dataset(out)


def load_timelines(dataset):
    with Database() as database:
        return load_recordings(dataset, database).timelines


def drawn(steps):
    shares = np.zeros(BINS)
    for place, share in steps:
        shares[place:] = share
    return shares


def test_a_timeline_shows_every_second_and_rejected_spans_play(tmp_path):
    spans = [("a", 10.0, 6.0, 9.0, None), ("a", 10.0, 1.0, 3.0, None), ("a", 10.0, 4.0, 5.5, "low_confidence")]
    spans += [("hum", 4.0, 0.0, 4.0, "no_speech"), ("broken", None, None, None, "audio_unreadable")]
    spans += [("long", 36_000.0, 0.0, 18_000.0, None), ("long", 36_000.0, 27_001.0, 27_001.5, "too_short")]
    spans += [("part", 5.0, 100.0, 105.0, None)]
    dataset = spans_dataset(tmp_path, spans, shard_rows=1)
    hum, a, long, part = load_timelines(dataset)
    assert (a.kept_s, a.rejected_s, a.pause_s) == (5, {"low_confidence": 1.5}, 3.5)
    middles_s = (np.arange(BINS) + 0.5) / BINS * 10
    assert drawn(a.kept).tolist() == ((abs(middles_s - 2) < 1) | (abs(middles_s - 7.5) < 1.5)).tolist()
    assert drawn(a.rejected).tolist() == (abs(middles_s - 4.75) < 0.75).tolist()
    assert (hum.name, hum.kept, hum.rejected) == ("hum", [], [(0, 1)]) and part.kept == [(0, 1)]
    assert np.flatnonzero(drawn(long.rejected)).tolist() == [750]

    seconds = np.arange(160_000) / 16_000
    soundfile.write(tmp_path / "a.wav", 0.5 * np.sin(2 * np.pi * 200 * (1 + seconds // 2) * seconds), 16_000)
    page = Page(dataset)
    assert "a 10.0 s: 5.0 s kept, 3.5 s pause, 1.5 s low_confidence" in page.text and "0:04.0 to 0:05.5" in page.text
    assert f"a_2 {tmp_path}/a.wav" in page.text and "with 5.0 h of pauses" in page.text
    heard, rate = page.sound("a_2")
    assert len(heard) == 1.5 * rate and np.abs(np.fft.rfft(heard)).argmax() / 1.5 == 600


def test_of_many_recordings_those_that_lost_most_are_shown_however_they_are_stored(tmp_path):
    spans = [(f"r{n}", 9.0, at, at + 1, None) for at in (4.0, 6.0) for n in range(300)]
    spans += [(f"r{n}", 9.0, 0.0, (n + 1) / 100, "dropped" if n == 299 else "no_words") for n in range(300)]
    shown = load_timelines(spans_dataset(tmp_path / "a", spans, shard_rows=70))
    assert [(one.name, one.kept_s) for one in shown] == [(f"r{298 - n}", 2) for n in range(timelines.SHOWN)]
    assert load_timelines(spans_dataset(tmp_path / "b", spans[::-1], shard_rows=1000)) == shown


@pytest.mark.parametrize("recording_s", ["long", None])
def test_a_source_column_of_that_name_makes_no_timeline(tmp_path, recording_s):
    span = {"id": ["a"], "recording": ["a"], "start_s": [0.0], "end_s": [1.0], "duration_s": [1.0]}
    table = pa.table(span | {"recording_s": pa.array([recording_s], "string" if recording_s else "float64")})
    assert load_timelines(write_dataset(tmp_path, table)) == []


def test_a_dropped_clip_leaves_the_page_and_a_newly_shown_one_plays(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 80_000), 16_000)
    spans = [("a", 5.0, 0.0, 1.0, None), ("a", 5.0, 1.0, 2.0, None), ("a", 5.0, 2.0, 3.0, "no_words")]
    private = Page(spans_dataset(tmp_path, spans)).sounds["Play a_1"].partition(",")[2]
    spans = [spans[0], ("a", 5.0, 1.0, 2.0, "dropped"), spans[2], ("a", 5.0, 3.0, 4.0, None)]
    monkeypatch.setattr(excerpts, "_read", read := mock.Mock(wraps=excerpts._read))
    write_report(spans_dataset(tmp_path, spans), read_audio=False)
    assert [call.args[0].start_s for call in read.call_args_list] == [3.0]
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'aria-label="Play (\w+)"', page) == ["a_0", "a_3", "a_2"]
    assert private not in page + (tmp_path / ".ttsray/excerpts").read_text()
