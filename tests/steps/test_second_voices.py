"""Cutting around other people, and labelling what is left."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recordings import RATE, record
from tests.speech_models import sample_clips
from ttsray.audio.decode import AudioRef, read_header
from ttsray.core.model_files import ModelFinder
from ttsray.steps.segmenters import people, scan
from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits, FrameSpan, find_runs
from ttsray.steps.segmenters.scan import Scan
from ttsray.steps.segmenters.spans import find_spans
from ttsray.steps.segmenters.speech import Speech
from ttsray.steps.segmenters.turns import NOBODY, WINDOW, Turns, second_voice
from ttsray.steps.speaker.clustering import unit

FRAMES = 1500
RUNS = [(10, 200), (206, 400), (440, 700), (706, 900), (940, 1200), (1206, 1490)]
WORD = 20


def made_up(overlaps=(), changes=(), pause_db=-70.0, likeness=0.75):
    """One voice to the embeddings, with a dip between its words. The signs are ``(frame, probability)``."""
    speech, levels = np.zeros(FRAMES), np.full(FRAMES, pause_db)
    for start, end in RUNS:
        speech[start:end], levels[start:end] = 1, -20
    levels[np.arange(FRAMES) % WORD < 2] = pause_db
    overlap, change = np.zeros((2, FRAMES))
    for signs, curve in ((overlaps, overlap), (changes, change)):
        for frame, probability in signs:
            curve[max(frame - 4, 0) : frame + 5] = probability
    embeddings = np.linalg.cholesky(np.where(np.eye(len(RUNS)), 1, likeness))
    turns = Turns(overlap, change, np.zeros(0, int), np.zeros((0, 0)))
    return Scan(speech, levels, np.array(RUNS), embeddings, np.full(FRAMES, np.nan), turns)


def spans_of(heard):
    return find_spans(heard, FRAMES * FRAME_S, CutLimits(2, 20, 0.9))


def span_at(heard, frame):
    return next(span for span in spans_of(heard) if span.start <= frame < span.end)


def test_an_overlap_is_cut_out_between_words_and_the_other_clips_stay():
    before, heard = spans_of(made_up()), made_up(overlaps=[(570, 0.9)])
    after = spans_of(heard)
    (lost,) = (span for span in after if span.fault)
    assert (lost.fault, lost.start // WORD, lost.end // WORD) == ("two_voices", 28, 29)
    assert max(lost.start % WORD, lost.end % WORD) < 2
    assert (after[0], after[-1]) == (before[0], before[-1])
    assert [second_voice(heard.turns, *span.speech) for span in after] == [0.9 * (span == lost) for span in after]


def test_an_overlap_with_no_dip_beside_it_costs_its_whole_run():
    assert span_at(made_up(overlaps=[(570, 0.9)], pause_db=-30), 570)[2:] == ((440, 700), "two_voices")


def test_a_change_near_a_pause_is_cut_there_and_loses_nothing():
    spans = spans_of(made_up(changes=[(198, 0.9)]))
    assert [span.speech for span in spans[:2]] == RUNS[:2]
    assert not any(span.fault for span in spans)


def test_a_change_with_no_pause_is_cut_out():
    assert span_at(made_up(changes=[(570, 0.9)]), 570).fault == "two_voices"


@pytest.mark.parametrize(
    ("heard", "fault"),
    [
        (made_up(overlaps=[(570, 0.1)]), None),
        (made_up(overlaps=[(570, 0.1), (1300, 0.9)]), "two_voices"),
        (made_up(overlaps=[(570, 0.3)]), "two_voices"),
        (made_up(overlaps=[(570, 0.3)], pause_db=-35), None),
    ],
    ids=["faint and alone", "faint in company", "likely in a quiet room", "likely over music"],
)
def test_a_sign_of_overlap_is_weighed_by_its_surroundings(heard, fault):
    assert span_at(heard, 570).fault == fault


@pytest.mark.parametrize(("likeness", "is_cut"), [(0.65, True), (0.75, False)])
def test_like_embeddings_outweigh_a_faint_change_in_company(likeness, is_cut):
    heard = made_up(overlaps=[(1300, 0.9)], changes=[(203, 0.1)], likeness=likeness)
    assert (span_at(heard, 100) != span_at(heard, 300)) == is_cut


SIGNS = st.lists(st.tuples(st.integers(0, FRAMES - 1), st.sampled_from([0.03, 0.1, 0.3, 0.9])), max_size=12)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(SIGNS, SIGNS)
def test_spans_hold_all_speech_once_and_no_clip_holds_a_sure_overlap(overlaps, changes):
    heard = made_up(overlaps, changes)
    spans, covered = spans_of(heard), np.zeros(FRAMES, int)
    for span in spans:
        covered[span.start : span.end] += 1
        if not span.fault:
            assert 2 <= (span.end - span.start) * FRAME_S <= 20
            assert heard.turns.overlap[slice(*span.speech)].max() < 0.5
    assert covered.max() == 1
    assert all(covered[start:end].all() for start, end in find_runs(heard.speech))


def people_of(speakers, within, between, heard_as, rejected=()):
    """Clips of 3 s in a row. The model hears the people ``heard_as``, or None where it has no say."""
    speakers, length = np.array(speakers), 100
    likeness = np.where(speakers[:, None] == speakers, within, between) + 0.05 * np.eye(len(speakers))
    spans = [FrameSpan(start, start + length, (start, start + length)) for start in np.arange(len(speakers)) * length]
    for number in rejected:
        spans[number] = spans[number]._replace(fault="two_voices")
    by_frame = np.repeat(heard_as or [NOBODY] * len(speakers), length)
    starts = np.arange(0, len(by_frame) - WINDOW, length)
    turns = Turns(None, None, starts, np.array([by_frame[start : start + WINDOW] for start in starts]))
    return people.people_of_spans(spans, np.linalg.cholesky(likeness), turns).tolist()


def test_the_turns_part_like_voices():
    call = [0, 1] * 4
    assert people_of(call, 0.76, 0.68, None) == [0] * 8
    assert people_of(call, 0.76, 0.68, call) == call


def test_a_turn_within_rejected_speech_parts_like_voices_too():
    call = [0, 0, 0, 1, 1, 1, 1]
    assert people_of(call, 0.76, 0.66, None, rejected=range(1, 6)) == [0] * 7
    assert people_of(call, 0.76, 0.66, call, rejected=range(1, 6)) == call


def test_a_rejected_stranger_does_not_part_one_voice():
    talk = [0, 1, 0, 0, 1, 0]
    assert people_of(talk, 0.66, 0.5, talk, rejected=[1, 3, 4]) == [0] * 6


def test_the_turns_join_a_voice_that_varies():
    moods = [0, 0, 0, 1, 1, 1]
    assert people_of(moods, 0.76, 0.6, None) == moods
    assert people_of(moods, 0.76, 0.6, [0] * 6) == [0] * 6


def test_unlike_voices_stay_apart_where_the_model_misses_the_change():
    assert people_of([0, 1] * 4, 0.76, 0.5, [0] * 8) == [0, 1] * 4


def test_a_long_recording_is_grouped_in_parts(monkeypatch):
    monkeypatch.setattr(people, "_AT_ONCE", 10)
    talk = [0, 1, 2] * 15
    assert people_of(talk, 0.76, 0.5, talk) == talk


@pytest.fixture(scope="module")
def cut():
    segmenter = Speech()
    scanner = segmenter.load(segmenter.find_files(ModelFinder(None)), "cpu")
    return lambda path: scanner(ref := AudioRef(str(path)), read_header(ref))


@pytest.mark.download
@pytest.mark.parametrize("part_frames", [scan.PART, 200])
def test_a_person_who_talks_over_another_is_cut_out(cut, tmp_path, monkeypatch, part_frames):
    monkeypatch.setattr(scan, "PART", part_frames)
    clips = sample_clips()
    talk, words = np.concatenate([clips["lj", "8"], clips["lj", "7"]]), clips["john", "6"][RATE : 2 * RATE]
    talk[6 * RATE : 7 * RATE] += words * (talk.std() / words.std())
    record(tmp_path / "talk.wav", 0.6 * talk)  # after half a second
    cuts = cut(tmp_path / "talk.wav")
    assert {one.reason for one in cuts if one.offset_s < 7.3 and one.offset_s + one.duration_s > 6.7} == {"two_voices"}
    assert sum(one.duration_s for one in cuts if not one.reason) > 0.6 * len(talk) / RATE


@pytest.mark.download
def test_a_lone_reader_over_music_loses_nothing(cut, tmp_path):
    talk = np.concatenate([sample_clips()["cori", number] for number in "78"])
    notes = 220 * 2 ** (np.random.default_rng(0).integers(0, 12, 99) / 12)
    phase = 2 * np.pi * np.cumsum(np.repeat(notes, RATE // 3)[: len(talk)]) / RATE
    music = unit(sum(np.sin(pitch * phase) / pitch for pitch in (1, 1.5, 2, 3)))
    record(tmp_path / "bed.wav", 0.7 * (talk + 0.18 * np.linalg.norm(talk) * music))
    assert {one.reason for one in cut(tmp_path / "bed.wav")} == {None}
