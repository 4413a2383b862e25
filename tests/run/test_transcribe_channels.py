"""A call with a person on each channel, from the file to its clips, with the real segmenter."""

from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

import ttsray
from tests.in_process import run_in_process
from tests.recordings import RATE
from tests.speech_models import sample_clips
from ttsray.audio.stored import StoredClip
from ttsray.steps.segmenters import channels, scan
from ttsray.store.dataset import open_dataset


@pytest.mark.download
@pytest.mark.parametrize("part_frames", [scan.PART, 100], ids=["whole", "in-parts"])
def test_people_who_speak_at_once_each_get_a_clean_clip_and_a_label(tmp_path, monkeypatch, part_frames):
    run_in_process(monkeypatch)
    monkeypatch.setattr(scan, "PART", part_frames)
    monkeypatch.setattr(channels, "separate_channels", judge := Mock(wraps=channels.separate_channels))
    call = np.zeros((8 * RATE, 2), np.float32)
    for channel, name in enumerate([("lj", "4"), ("john", "5")]):
        speech = sample_clips()[name]
        call[RATE : RATE + len(speech), channel] = speech
    soundfile.write(tmp_path / "call.wav", call, RATE, "FLOAT")
    (tmp_path / "cut.yaml").write_text("audio: {kind: speech}")

    summary = ttsray.prepare(tmp_path / "call.wav", tmp_path / "out", tmp_path / "cut.yaml", progress=False)
    rows = sorted(open_dataset(tmp_path / "out").read().to_pylist(), key=lambda row: row["channel"])
    assert judge.call_count == 1, "it decodes minutes of the recording"
    assert "In 1 recording, each channel" in str(summary)
    assert [(row["id"][-4:], row["channel"]) for row in rows] == [("_ch0", 0), ("_ch1", 1)]
    assert rows[0]["voice"] != rows[1]["voice"]
    for row in rows:
        own = call[round(row["start_s"] * RATE) : round(row["end_s"] * RATE), row["channel"]]
        np.testing.assert_array_equal(StoredClip.of(row).read(), own)
