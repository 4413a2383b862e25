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
from ttsray.steps.segmenters.pauses import FRAME_S, choose_spans, find_runs
from ttsray.steps.segmenters.speech import Speech
from ttsray.steps.speaker.clustering import unit
from ttsray.steps.speaker.history import History, RecordingVoice

SETTINGS = Speech(language="en")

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


def test_the_detector_gives_sileros_own_probabilities(files, tmp_path):
    (wave,) = speech(150_001)
    np.save(file := tmp_path / "wave.npy", wave)
    subprocess.run([sys.executable, "-c", _STOCK_SILERO, file], check=True, capture_output=True)
    np.testing.assert_allclose(SileroNet(str(files["pauses"])).speech(wave), np.load(file), atol=1e-4)


@pytest.mark.parametrize("part_frames", [scan.PART, 300])
def test_each_clip_holds_whole_sentences_of_one_voice(files, tmp_path, monkeypatch, part_frames):
    monkeypatch.setattr(scan, "PART", part_frames)
    names = ["lj_6", "lj_7", "john_4", "lj_3", "cori_8", "cori_2", "john_7", "john_6"]
    sentences = record(tmp_path / "talk.wav", *names, pause_s=0.5)
    cuts = cut(files, tmp_path / "talk.wav")
    heard = [heard_in(sentences, one.offset_s, one.offset_s + one.duration_s) for one in cuts]
    assert list(itertools.chain(*heard)) == sentences and not any(one.reason for one in cuts)
    assert all(len({each.voice for each in own}) == 1 for own in heard)


def test_speech_with_no_pause_is_rejected_with_its_span(files, tmp_path):
    (sentence,) = record(tmp_path / "long.wav", "lj_6")
    (only,) = cut(files, tmp_path / "long.wav", Speech(language="en", min_duration_s=0.5, max_duration_s=2))
    assert only.reason == "no_pause" and heard_in([sentence], only.offset_s, only.offset_s + only.duration_s)


@pytest.mark.parametrize("samples", [0, 160_000])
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
    spans = list(choose_spans(runs, voices, np.random.default_rng(0).normal(size=len(speech)), 2, 20))
    assert [run for span in spans for run in span.runs] == list(range(len(runs)))
    assert all(left.end <= right.start for left, right in itertools.pairwise(spans))
    for span in spans:
        assert 0 <= span.start <= runs[span.runs[0], 0] and runs[span.runs[-1], 1] <= span.end <= len(speech)
        if not span.fault:
            assert 2 <= (span.end - span.start) * FRAME_S <= 20 and set(voices[list(span.runs)]) in ({0}, {1})


def test_a_long_pause_is_preferred_to_a_short_one():
    runs = np.array([[10, 200], [206, 380], [410, 600], [606, 790]])
    spans = choose_spans(runs, np.zeros(4, int), np.zeros(800), 2, 20)
    assert [span.runs for span in spans] == [range(2), range(2, 4)]


def voice(person, take, folder="/show"):
    """Two takes of a person have a mean cosine of 0.78, and two people about 0.45."""
    shared, own, chance = (unit(np.random.default_rng(s).normal(size=256)) for s in (0, [1, person], [2, person, take]))
    return RecordingVoice(folder, (0.67 * shared + 0.575 * own + 0.1 * chance).astype(np.float16), 100.0 - person)


def test_labels_keep_their_history():
    history, people = History([]), {}
    for take, cast in enumerate([[3, 4], [1, 4, 1], [2, 3], [1, 2, 3, 4]]):
        voices = [voice(person, 10 * take + number) for number, person in enumerate(cast)]
        history.add(voices)
        history = History.from_bytes(history.to_bytes())
        for person, one in zip(cast, voices, strict=True):
            assert people.setdefault(person, history.names()[one.key]) == history.names()[one.key]
    assert people == {3: "show_1", 4: "show_2", 1: "show_3", 2: "show_4"}


def test_a_voice_keeps_its_label_in_another_folder_and_many_voices_stay_apart():
    voices = [voice(person, take, f"/book{person}{take}") for person in range(60) for take in range(2)]
    history = History([])
    history.add(voices)
    names = [history.names()[one.key] for one in voices]
    assert names[::2] == names[1::2] and len(set(names)) == 60


@pytest.mark.parametrize("folder", ["/show", "/other"])
@pytest.mark.parametrize(("likeness", "labels"), [(0.645, 2), (0.665, 1)], ids=["two women", "two languages"])
def test_like_voices_over_the_telephone(folder, likeness, labels):
    first, second = np.linalg.cholesky([[0.78, likeness], [likeness, 0.78]])
    history = History([])
    history.add([RecordingVoice("/show", first, 60.0), RecordingVoice(folder, second, 60.0)])
    assert len(history.labels) == labels


def test_a_fixed_count_regroups_and_keeps_the_names_that_it_can():
    voices, history = [voice(person, take) for person in (1, 2, 3) for take in range(3)], History([])
    history.add(voices)
    before = history.names()
    history.regroup(voices, 3)
    assert history.names() == before
    history.regroup(voices, 1)
    assert len(set(history.names().values())) == 1 and set(history.names().values()) < set(before.values())
