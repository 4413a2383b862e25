"""`--check-quality`, from the step to the flag and the filter, with the real model."""

import numpy as np
import soundfile

import ttsray
from tests.datasets import selected_ids
from tests.in_process import run_in_process
from tests.report.corpus import SAMPLE, read_clip
from ttsray.store.dataset import open_dataset
from ttsray.store.select import Selection


def selected(out, **selection):
    return selected_ids(open_dataset(out), Selection(**selection)).to_pylist()


def test_a_dataset_gains_the_scores_with_nothing_encoded_and_passes_them_on(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    speech = read_clip(SAMPLE / "audio" / "lj_6.flac", "", "")["samples"]
    time_s = np.arange(len(speech)) / 16_000
    chords = sum(np.sin(2 * np.pi * hertz * (1 + time_s // 0.7 % 2 / 3) * time_s) for hertz in (262, 330, 392, 523))
    soundfile.write(tmp_path / "clean.wav", speech / 2, 16_000)
    soundfile.write(tmp_path / "music.wav", (speech + 0.3 * speech.std() * chords / chords.std()) / 2, 16_000)
    (tmp_path / "list.csv").write_text("audio|text\nclean.wav|one\nmusic.wav|two")
    ttsray.prepare(tmp_path / "list.csv", tmp_path / "out", "clips", progress=False)

    assert ttsray.update(tmp_path / "out", check_quality=True, progress=False).rows_encoded == 0
    ttsray.prepare(tmp_path / "out", tmp_path / "next", "clips", progress=False)
    for out in (tmp_path / "out", tmp_path / "next"):
        assert selected(out, without_flags="background") == ["clean"]
        assert selected(out, where="quality>=p15") == ["clean"]
