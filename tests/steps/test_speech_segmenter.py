"""Cutting in pauses, and telling voices apart."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recordings import heard_in, record
from tests.speech_models import speech
from ttsray.audio.decode import AudioRef, read_header
from ttsray.core.model_files import ModelFinder
from ttsray.nets.silero import SileroNet
from ttsray.steps.segmenters import scan
from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits, choose_spans, find_runs
from ttsray.steps.segmenters.speech import Speech

SETTINGS = Speech(language="en")
LIMITS = CutLimits(SETTINGS.min_duration_s, SETTINGS.max_duration_s, SETTINGS.sentence_pause_s)
UNHEARD = np.full(100_000, np.nan)

# In a process of its own: importing the package changes torch's threads.
_STOCK_SILERO = """
import sys, numpy, torch, silero_vad
wave = torch.from_numpy(numpy.load(sys.argv[1]))
numpy.save(sys.argv[1], silero_vad.load_silero_vad().audio_forward(wave[None], 16000)[0].numpy())
"""


@pytest.fixture(scope="module")
def files():
    return SETTINGS.find_files(ModelFinder(None))


def cut(files, path, settings=SETTINGS):
    ref = AudioRef(str(path))
    return settings.load(files, "cpu")(ref, read_header(ref))


@pytest.mark.download
def test_the_detector_gives_sileros_own_probabilities(files, tmp_path):
    (wave,) = speech(150_001)
    np.save(file := tmp_path / "wave.npy", wave)
    subprocess.run([sys.executable, "-c", _STOCK_SILERO, file], check=True, capture_output=True)
    np.testing.assert_allclose(SileroNet(str(files["pauses"])).speech(wave), np.load(file), atol=1e-4)


@pytest.mark.parametrize("part_frames", [scan.PART, 300])
@pytest.mark.download
def test_each_clip_holds_whole_sentences_of_one_voice(files, tmp_path, monkeypatch, part_frames):
    monkeypatch.setattr(scan, "PART", part_frames)
    names = ["lj_6", "lj_7", "john_4", "lj_3", "cori_8", "cori_2", "john_7", "john_6"]
    sentences = record(tmp_path / "talk.wav", *names, pause_s=0.5)
    cuts = cut(files, tmp_path / "talk.wav")
    heard = [heard_in(sentences, one.offset_s, one.offset_s + one.duration_s) for one in cuts]
    assert list(itertools.chain(*heard)) == sentences and not any(one.reason for one in cuts)
    assert all(len({each.voice for each in own}) == 1 for own in heard)


@pytest.mark.download
def test_speech_with_no_pause_is_rejected_with_its_span(files, tmp_path):
    (sentence,) = record(tmp_path / "long.wav", "lj_6")
    (only,) = cut(files, tmp_path / "long.wav", Speech(language="en", min_duration_s=0.5, max_duration_s=2))
    assert only.reason == "no_pause" and heard_in([sentence], only.offset_s, only.offset_s + only.duration_s)


@pytest.mark.parametrize("samples", [0, 160_000])
@pytest.mark.download
def test_a_recording_with_no_speech_says_so(files, tmp_path, samples):
    record(tmp_path / "hum.wav", 0.2 * np.sin(np.arange(samples) * 0.03))
    assert [one.reason for one in cut(files, tmp_path / "hum.wav")] == ["no_speech"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(3, 90), st.integers(8, 700), st.integers(-1, 1)), min_size=1, max_size=25))
def test_every_run_lies_whole_in_one_span(plan):
    lengths = [length for pause, run, _ in plan for length in (pause, run)]
    speech = np.repeat(np.arange(len(lengths)) % 2, lengths).astype(float)
    runs, voices = find_runs(speech), np.array([voice for *_, voice in plan])
    assert runs.ravel().tolist() == np.cumsum(lengths).tolist()
    spans = list(choose_spans(runs, voices, np.random.default_rng(0).normal(size=len(speech)), LIMITS, UNHEARD))
    held = [np.flatnonzero((span.speech[0] <= runs[:, 0]) & (runs[:, 1] <= span.speech[1])) for span in spans]
    assert np.concatenate(held).tolist() == list(range(len(runs)))
    assert all(left.end <= right.start for left, right in itertools.pairwise(spans))
    for span, own in zip(spans, held, strict=True):
        assert 0 <= span.start <= span.speech[0] < span.speech[1] <= span.end <= len(speech)
        if not span.fault:
            assert 2 <= (span.end - span.start) * FRAME_S <= 20 and set(voices[own]) in ({0}, {1})


def test_a_long_pause_is_preferred_to_a_short_one():
    runs = np.array([[10, 200], [206, 380], [410, 600], [606, 790]])
    spans = choose_spans(runs, np.zeros(4, int), np.zeros(800), LIMITS, UNHEARD)
    assert [span.speech for span in spans] == [(10, 380), (410, 790)]


def test_a_long_sentence_is_not_cut_at_a_comma_to_get_middling_lengths():
    runs = np.array([[10, 270], [286, 545], [595, 895]])  # pauses of 0.5 and 1.6 s
    spans = choose_spans(runs, np.zeros(3, int), np.zeros(905), LIMITS, UNHEARD)
    assert [span.speech for span in spans] == [(10, 545), (595, 895)]
