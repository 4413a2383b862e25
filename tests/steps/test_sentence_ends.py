"""Clips end where sentences end, also where the pauses do not show that."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recordings import record
from ttsray.audio.decode import AudioRef, read_header
from ttsray.core.model_files import ModelFinder
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe
from ttsray.steps.segmenters import scan
from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits, find_runs
from ttsray.steps.segmenters.scan import Scan
from ttsray.steps.segmenters.sentences import PunctuationMark, hear_sentence_ends
from ttsray.steps.segmenters.spans import find_spans
from ttsray.steps.segmenters.speech import Speech
from ttsray.steps.segmenters.turns import Turns

FRAMES = 1000
LIMITS = CutLimits(2, 20, 0.9)


class Reading:
    """One voice, for 32 s. ``marks`` has the chance that a sentence ends, by the next word's first frame."""

    def __init__(self, pauses, marks, dips=()):
        self.speech, self.levels, self.marks, self.windows = np.ones(FRAMES), np.full(FRAMES, -20.0), marks, []
        for start, end in pauses:
            self.speech[start:end], self.levels[start:end] = 0, -70
        for frame in dips:
            self.levels[frame - 2 : frame] = -60

    def punctuate(self, waves):
        """Each sample is the number of its frame."""
        self.windows += waves
        return [list(self._marks_in(wave[0], wave[-1])) for wave in waves]

    def _marks_in(self, first, last):
        for frame, chance in self.marks.items():
            if first + 25 < frame < last:
                yield PunctuationMark((frame - 25 - first) * FRAME_S, (frame + 2 - first) * FRAME_S, chance)

    def sentence_ends(self, own=slice(0, FRAMES)):
        by_frame = np.arange(FRAMES)[:, None]
        return hear_sentence_ends(by_frame, self.levels, find_runs(self.speech), own, LIMITS, self.punctuate)

    def spans(self, change_at=None):
        runs, change = find_runs(self.speech), np.where(np.arange(FRAMES) == change_at, 0.9, 0)
        turns = Turns(np.zeros(FRAMES), change, np.zeros(0, int), np.zeros((0, 0)))
        heard = Scan(self.speech, self.levels, runs, np.ones((len(runs), 1)), self.sentence_ends(), turns)
        return find_spans(heard, FRAMES * FRAME_S, LIMITS)

    def starts(self, **options):
        return [span.speech[0] for span in self.spans(**options) if not span.fault]


def test_a_short_pause_after_a_sentence_is_preferred_to_a_long_one_at_a_comma():
    assert Reading([(400, 404), (500, 515)], {404: 0.9, 515: 0.1}).starts() == [0, 404]


def test_the_surer_of_two_full_stops_is_taken():
    assert Reading([(400, 408), (500, 512)], {408: 0.95, 512: 0.55}).starts() == [0, 408]


def test_a_sentence_that_is_too_long_is_cut_at_its_punctuation():
    assert Reading([(400, 408), (500, 510)], {408: 0.01}).starts() == [0, 408]


def test_with_no_punctuation_the_longest_pause_is_taken():
    assert Reading([(400, 404), (500, 515)], {}).starts() == [0, 515]


@pytest.mark.parametrize(
    ("chance", "dips", "starts"), [(0.9, [450], [0, 450]), (0.9, [430], [0, 515]), (0.3, [450], [0, 515])]
)
def test_with_no_pause_a_cut_needs_a_likely_end_and_a_dip_just_there(chance, dips, starts):
    assert Reading([(500, 515)], {450: chance}, dips).starts() == starts


def test_speech_with_no_pause_at_all_is_saved_by_its_sentences():
    assert Reading([], {450: 0.9}, [450]).starts() == [0, 450]


def test_speech_that_fits_between_clear_pauses_is_not_listened_to():
    reading = Reading([(280, 299), (600, 630)], {})
    assert (reading.starts(), reading.windows) == ([0, 299, 630], [])


def test_only_the_speech_that_does_not_fit_is_listened_to():
    reading = Reading([(200, 220), (500, 504), (600, 615)], {504: 0.9})
    assert reading.starts() == [0, 220, 504]
    assert reading.windows[0][0] > 200


def test_a_change_of_speaker_within_a_sentence_still_ends_the_clip():
    assert 210 in Reading([(200, 210), (450, 460)], {460: 0.9}).starts(change_at=205)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sets(st.integers(1, 32)), st.sets(st.integers(1, 32)), st.integers(1, FRAMES - 1))
def test_any_marks_keep_the_limits_and_do_not_depend_on_the_parts(paused, marked, border):
    frames = [30 * number for number in marked]
    reading = Reading([(30 * number - 5, 30 * number) for number in paused], dict.fromkeys(frames, 0.8), frames)
    by_part = [reading.sentence_ends(part)[part] for part in (slice(0, border), slice(border, FRAMES))]
    np.testing.assert_array_equal(np.concatenate(by_part), reading.sentence_ends())
    assert all(len(window) * FRAME_S <= 30 for window in reading.windows)
    spans = reading.spans()
    assert all(left.end <= right.start for left, right in itertools.pairwise(spans))
    assert all(span.fault or 2 <= (span.end - span.start) * FRAME_S <= 20 for span in spans)


def test_without_the_model_the_cuts_that_were_remembered_before_it_still_hold():
    segmenter = Graph.of(load_recipe("transcribe", ["audio.sentence_model=null"])).segmenter
    assert segmenter.settings_digest() == segmenter.settings_digest(leave_out=["sentence_model"])


@pytest.mark.download
@pytest.mark.parametrize(("changes", "is_whole"), [({}, True), ({"sentence_model": None}, False)])
def test_whisper_finds_sentences_with_no_pause_between_them(tmp_path, monkeypatch, changes, is_whole):
    monkeypatch.setattr(scan, "PART", 200)
    sentences = record(tmp_path / "talk.wav", "lj_6", "lj_4", "lj_7", pause_s=0)  # only the comma has a pause
    segmenter, ref = Speech(max_duration_s=11, **changes), AudioRef(str(tmp_path / "talk.wav"))
    first, second = segmenter.load(segmenter.find_files(ModelFinder(None)), "cpu")(ref, read_header(ref))
    assert not (first.reason or second.reason)
    assert any(one.start_s < second.offset_s < one.end_s for one in sentences) != is_whole
