"""Exports of rows with word times."""

import itertools
import random

import numpy as np
import pytest
import soundfile

from tests.espeak import needs_espeak
from tests.targets.clip_corpus import export, noted, prepared
from tests.targets.clip_readers import READERS, split
from tests.targets.timed_corpus import RATE, timed, with_words, words_in
from ttsray.targets.clips.splitting import TimedWords, split_words

STORY = (
    "The book was printed in 1455 at Mainz, and few are left. "
    "Those that we have are kept in libraries, behind thick glass."
)


@pytest.mark.parametrize("layout", ["xtts", pytest.param("vits", marks=needs_espeak)])
def test_a_long_clip_is_split_at_a_sentences_end_with_its_text(tmp_path, layout):
    row, words = timed(STORY, [0.25])
    data, to = with_words(tmp_path, [(row, words), timed("A short one.", [0.1])]), tmp_path / "to"
    assert "Cut 1 long clip" in export(data, layout, to)
    *pieces, short = sorted(READERS[layout](to))
    assert [words_in(piece.path) for piece in pieces] == [list(range(12)), list(range(12, 23))]
    assert [piece.text for piece in pieces] == [" ".join(words["spoken_words"][part]) for part in np.s_[:12, 12:]]
    assert short.text == "A short one." and len({piece.side for piece in pieces}) == 1
    assert "Files: 0 written" in export(data, layout, to)


@needs_espeak
def test_a_text_of_too_many_phonemes_is_split_though_its_sound_is_short(tmp_path):
    data = with_words(tmp_path, [timed("internationalisation, " * 16, [0.1])])
    export(data, "vits", to := tmp_path / "to", "--valid-fraction", 0)
    phonemes = [line[1] for line in split(to / "train.txt.cleaned")]
    assert max(map(len, phonemes)) <= 190 and sum(line.count(",") for line in phonemes) == 16


def test_speech_with_no_pause_is_left_out_and_the_rest_of_its_clip_stays(tmp_path):
    data = with_words(tmp_path, [timed("so " * 27, [0.3, 0.3, *[0] * 24, 0.3])])
    export(data, "xtts", to := tmp_path / "to")
    assert [words_in(entry.path) for entry in READERS["xtts"](to)] == [[0, 1]]
    assert noted(to, "Left out", "longer") == ["c0~2"]


def test_without_word_times_a_long_clip_is_left_out_with_advice(tmp_path):
    data = prepared(tmp_path, [timed(STORY, [0.25])[0]])
    assert "--word-times" in export(data, "xtts", tmp_path / "to", status=2)


def test_trimming_ends_a_clip_shortly_after_its_last_word(tmp_path):
    breath = np.random.default_rng(0).normal(0, 0.02, 2 * RATE)
    export(with_words(tmp_path, [timed("Two words.", [0.1], breath)]), "ljspeech", tmp_path / "to", "--trim")
    assert soundfile.info(tmp_path / "to/wavs/c0.wav").duration == pytest.approx(1.3, abs=0.01)


def test_lists_have_the_words_as_said_and_plain_marks(tmp_path):
    text = "The world’s “first” book—in 1455"
    data = with_words(tmp_path, [timed(text, [0.1])], settings=["text.clean=lower"])
    export(data, "ljspeech", tmp_path / "lj")
    assert split(tmp_path / "lj/metadata.csv") == [["c0", text, 'the world\'s "first" book - in fourteen fifty-five']]
    export(data, "nemo", tmp_path / "nemo")
    assert next(READERS["nemo"](tmp_path / "nemo")).text == "the world’s “first” book—in fourteen fifty-five"


@pytest.mark.parametrize("seed", range(20))
def test_pieces_hold_every_word_once_and_fit_wherever_pauses_allow(seed):
    draw = random.Random(seed)
    count = draw.randint(1, 120)
    steps_s = [(draw.uniform(0.1, 0.6), draw.choice([0, 0, 0, 0.06, 0.3, 1.5])) for _ in range(count)]
    edges_s = [0.0, *itertools.accumulate(itertools.chain.from_iterable(steps_s))]
    words = TimedWords(draw.choices(["word", "word,", "word."], k=count), edges_s[:-1:2], edges_s[1::2])
    pieces = split_words(words, edges_s[-1], (0, 4), 0)
    assert [number for piece in pieces for number in range(piece.first, piece.stop)] == list(range(count))
    for piece in pieces:
        assert piece.start_s <= words.starts_s[piece.first] and words.ends_s[piece.stop - 1] <= piece.end_s
        assert piece.end_s - piece.start_s <= 4 or not any(pause for _, pause in steps_s[piece.first : piece.stop - 1])
    for one, other in itertools.pairwise(pieces):
        assert steps_s[one.stop - 1][1] > 0 and one.end_s <= other.start_s + 1e-9
