"""What is said of a dataset that `transcribe` made."""

import os
import re

import pyarrow.parquet as pq
import pytest

import ttsray
from tests.in_process import run_in_process
from tests.recordings import TEXTS, record
from ttsray.audio import decode


@pytest.mark.download
def test_the_summary_is_true_to_what_happened(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    out, talks = tmp_path / "out", tmp_path / "talks"
    record(talks / "a.wav", "lj_6", "john_7")
    (talks / "a.txt").write_text(TEXTS[5])
    settings = ["asr.model=openai/whisper-tiny", "audio.language=en"]
    first = str(ttsray.prepare(talks, out, "transcribe", settings=settings, progress=False))
    assert re.search(r"Reading the sources took \d+ s, and cutting the recordings \d+ s\. Workers", first)
    with pytest.raises(ttsray.UsageError, match="To proofread them: ttsray review"):
        ttsray.update(out, check_transcripts=True)

    (unwritten,) = pq.read_table(out / "rejected.parquet")["id"].to_pylist()
    for drop, is_warned in (("no", False), ("", True), ("yes", False)):
        (out / "corrections.csv").write_text(f"id,text,drop\n{unwritten},Foxes.,{drop}\n")
        warning = re.search(f"corrected text stayed out.* {unwritten}: text_mismatch", str(ttsray.update(out)))
        assert bool(warning) == is_warned
        assert ("Foxes." in pq.read_table(out / "data")["text"].to_pylist()) == (drop == "no")

    def fail(*_):
        raise OSError(5, "Input/output error")

    os.utime(talks / "a.wav", (10**9, 10**9))
    monkeypatch.setattr(decode, "reader_of", fail)
    last, accounted = str(ttsray.update(out)), r"Of \d+ s of recordings: \d+ s kept \(\d+%\)"
    assert "stayed as published" in last and re.findall(accounted, last) == re.findall(accounted, first) != []
