"""Rows that an earlier release stored from audio that it misread. Its readers are today's, with their checks off."""

import subprocess

import numpy as np
import pytest

import ttsray
from tests.audio.signals import encoded, needs_ffmpeg, sweep
from tests.in_process import run_in_process
from ttsray.audio import tracks
from ttsray.store.dataset import open_dataset


def stored(out):
    rows = (row for table in open_dataset(out).tables(["id", "audio_hash"]) for row in table.to_pylist())
    return {row["id"]: row["audio_hash"] for row in rows}


@pytest.fixture
def earlier_release(monkeypatch):
    run_in_process(monkeypatch)
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr("ttsray.run.cuts.REVISION", 1)
        patches.setattr("ttsray.audio.streams.ends.fault_at_end", lambda *_, **__: None)
        patches.setattr("ttsray.audio.channels.Mixer.check", lambda *_: None)
        patches.setattr("ttsray.audio.tracks._gaps_s", lambda delays_s: {})
        yield patches


def test_cut_files_and_cancelled_channels_leave_and_stay_away(tmp_path, earlier_release):
    voice, corpus, out = sweep(3), tmp_path / "corpus", tmp_path / "out"
    corpus.mkdir()
    (corpus / "stereo.wav").write_bytes(encoded(np.stack([voice, voice / 2], axis=1), "WAV"))
    (corpus / "cancelled.wav").write_bytes(encoded(np.stack([voice, -0.9 * voice], axis=1), "WAV"))
    (corpus / "cut.aiff").write_bytes(encoded(voice, "AIFF")[:100_000])
    (corpus / "list.csv").write_text("audio|text\nstereo.wav|one\ncancelled.wav|two\ncut.aiff|three")
    assert ttsray.prepare(corpus / "list.csv", out, "clips", progress=False).rows_kept == 3
    earlier_release.undo()

    for settings in ([], [], ["audio.max_duration_s=50"]):
        assert ttsray.update(out, settings=settings, progress=False).rows_encoded == 0
        assert list(stored(out)) == ["stereo"]


@needs_ffmpeg
def test_only_the_spans_after_a_gap_are_read_again(tmp_path, earlier_release):
    (tmp_path / "in.wav").write_bytes(encoded(sweep(5), "WAV"))
    command = "ffmpeg -v error -i in.wav -af asetpts=PTS+gte(T\\,2)/TB -c:a flac talk.mkv"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    (tmp_path / "list.csv").write_text("id|audio|start_s|end_s|text\nearly|talk.mkv|0|1|one\nlate|talk.mkv|3.5|4.5|two")

    def prepare(name, **options):
        return ttsray.prepare(tmp_path / "list.csv", tmp_path / name, "clips", progress=False, **options)

    prepare("out")
    before = stored(tmp_path / "out")
    earlier_release.undo()
    tracks.find_track.cache_clear()

    assert "1 up to date" in str(prepare("out", dry_run=True))
    prepare("out")
    prepare("fresh")
    assert stored(tmp_path / "out") == stored(tmp_path / "fresh") != before
