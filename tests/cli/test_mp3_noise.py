"""The MP3 decoder complains of the frames before a span. That is no news to a user."""

import json

import numpy as np
import pytest
import soundfile

import ttsray
from tests import manual
from tests.in_process import run_in_process
from tests.speech_models import SAMPLE
from ttsray.audio.decode import AudioRef, decode
from ttsray.review.server import Server

STARTS_S = [0.3 + 0.5 * number for number in range(10)]


@pytest.mark.parametrize("command", ["report", "review"])
def test_spans_of_an_mp3_are_read_in_silence(command, tmp_path, monkeypatch, capfd):
    def play(*_):
        for start_s in STARTS_S:
            decode(AudioRef(str(tmp_path / "talk.mp3"), start_s=start_s, end_s=start_s + 1))

    speech, rate = soundfile.read(SAMPLE / "audio" / "lj_1.flac")
    soundfile.write(tmp_path / "talk.mp3", np.tile(speech, 4), rate)
    rows = [{"id": str(s), "audio": "talk.mp3", "text": "Words.", "offset": s, "duration": 1} for s in STARTS_S]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with monkeypatch.context() as patch:
        run_in_process(patch)
        ttsray.prepare(tmp_path / "list.jsonl", tmp_path / "out", "clips", progress=False)
    if "libmpg123" not in capfd.readouterr().err:
        pytest.skip("this build of the decoder is quiet")
    monkeypatch.setattr(Server, "run", play)
    manual.run_command(["ttsray", command, str(tmp_path / "out")])
    assert capfd.readouterr().err == ""
