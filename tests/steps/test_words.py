"""The step ``words`` on the demo's clips, with whisper-tiny."""

import numpy as np
import pytest

from tests.recordings import RATE, TEXTS
from tests.speech_models import sample_clips
from ttsray.core.errors import Rejection
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LANGUAGE_CODE, SCRIPT
from ttsray.nets.whisper_layers import Encoder
from ttsray.steps.recognition import Whisper
from ttsray.steps.words import Words
from ttsray.steps.words.parts import WordPart
from ttsray.steps.words.timing import place_parts
from ttsray.steps.words.tokens import TokenCoder
from ttsray.steps.words.unwritten import longest_unwritten
from ttsray.text.words import MOST_UNWRITTEN_S, excerpt

TINY = "openai/whisper-tiny"
needs_model = pytest.mark.download


def loaded(step):
    return step.load(step.find_files(ModelFinder()), "cpu")


@pytest.fixture(scope="module")
def words():
    return loaded(Words(model=TINY))


def align(run, wave, text, language="en", script=None):
    columns = run({"audio": [wave], "text": [text], LANGUAGE_CODE: [language], SCRIPT: [script]})
    return {name: values[0] for name, values in columns.items()}


def joined(*names, pause_s=0.5):
    """The clips without their own silence, and where each lies."""
    waves, spans = [pause := np.zeros(round(pause_s * RATE), np.float32)], []
    for name in names:
        wave = sample_clips()[tuple(name.split("_"))]
        loud = np.flatnonzero(np.abs(wave) > 0.02 * np.abs(wave).max())
        spans.append((sum(map(len, waves)) + np.array([0, loud[-1] - loud[0]])) / RATE)
        waves += [wave[loud[0] : loud[-1]], pause]
    return np.concatenate(waves), np.array(spans)


@needs_model
@pytest.mark.parametrize(
    "names", [["lj_3", "cori_4"], ["lj_8", "john_7", "cori_8", "lj_6", "john_3"]], ids=["one window", "over 30 s"]
)
def test_sentences_begin_and_end_at_their_pauses(words, names):
    wave, spans = joined(*names, pause_s=0.5 if len(names) == 2 else 1.5)
    texts = [TEXTS[int(name[-1]) - 1] for name in names]
    row = align(words, wave, " ".join(texts), language=None)
    stops = np.cumsum([len(text.split()) for text in texts])
    assert row["words"] == " ".join(texts).split() and (len(wave) > 30 * RATE) == (len(names) > 2)
    np.testing.assert_allclose(row["word_starts_s"][[0, *stops[:-1]]], spans[:, 0], atol=0.1)
    np.testing.assert_allclose(row["word_ends_s"][stops - 1], spans[:, 1], atol=0.12)
    assert row["unwritten_s"] <= MOST_UNWRITTEN_S


@needs_model
def test_a_false_start_is_unwritten_until_it_is_written(words):
    wave, _ = joined("lj_3")
    wave = np.concatenate([wave[: round(1.05 * RATE)], wave])
    assert align(words, wave, TEXTS[2])["unwritten_s"] > MOST_UNWRITTEN_S
    assert align(words, wave, f"Nobody... {TEXTS[2]}")["unwritten_s"] <= MOST_UNWRITTEN_S


@needs_model
def test_a_word_said_twice_with_no_pause_is_unwritten_until_it_is_written(words):
    wave, _ = joined("john_7")
    start, end = (align(words, wave, TEXTS[6])["word_starts_s"][2:4] * RATE).round().astype(int)
    wave = np.insert(wave, start, wave[start:end])
    assert align(words, wave, TEXTS[6])["unwritten_s"] > MOST_UNWRITTEN_S
    assert align(words, wave, TEXTS[6].replace("foxes", "foxes foxes"))["unwritten_s"] <= MOST_UNWRITTEN_S


@needs_model
def test_a_word_that_the_text_lacks_inside_running_speech_is_unwritten(words):
    assert align(words, joined("john_3")[0], TEXTS[2].replace("explain ", ""))["unwritten_s"] > MOST_UNWRITTEN_S


@needs_model
def test_the_recognisers_encoder_pass_is_shared_and_changes_no_value(words, monkeypatch):
    wave, _ = joined("john_3")
    alone, passes, encode = align(words, wave, TEXTS[2]), [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda self, waves: passes.append(len(waves)) or encode(self, waves))
    loaded(Whisper(model=TINY))({"audio": [wave], LANGUAGE_CODE: ["en"]})
    np.testing.assert_equal(align(words, wave, TEXTS[2]), alone)
    assert passes == [1]


@needs_model
@pytest.mark.parametrize(
    "text", ["...", "我有2個 iPhone。", "<|endoftext|> 1,5 -3° $ \u0301", "ab " * 180], ids=lambda t: ascii(t[:9])
)
def test_any_text_gets_times_in_order_within_the_clip(words, text):
    row = align(words, wave := joined("lj_1")[0], text, "zh")
    edges = np.stack([row["word_starts_s"], row["word_ends_s"]], 1).ravel()
    assert len(edges) == 2 * len(row["words"]) and (np.diff([0, *edges, len(wave) / RATE]) >= 0).all()
    assert excerpt(row["spoken_text"], row["spoken_words"], 0, len(row["words"])) == row["spoken_text"]
    assert "個" not in row["spoken_text"]


@needs_model
def test_a_text_that_nobody_could_say_in_the_time_is_rejected(words):
    rejection = align(words, joined("lj_1")[0], "word " * 20_000)["words"]
    assert isinstance(rejection, Rejection) and rejection.reason == "text_too_long"


@needs_model
def test_tokens_are_those_of_whispers_own_tokenizer():
    from tokenizers import Tokenizer

    from ttsray.steps.recognition.model import WhisperModel

    files = Whisper(model=TINY).find_files(ModelFinder())
    text = " Forty-two señoras don't, пожалуйста, 你好!"
    expected = Tokenizer.from_file(str(files["vocabulary"].path())).encode(text, add_special_tokens=False).ids
    assert TokenCoder(WhisperModel(files).pieces()).encode(text) == expected


@pytest.mark.parametrize(("in_capitals", "fits"), [([], False), ([3], True), (range(7), False)])
def test_a_short_word_may_last_a_second_only_if_its_capitals_stand_out(in_capitals, fits):
    parts = [WordPart(1, 3, may_be_spelled=number in in_capitals) for number in range(7)]
    attention = np.eye(140)[[3, 18, 33, 48, 98, 113, 128]]
    unwritten = longest_unwritten(parts, place_parts(attention, parts, np.array([[0, 0], [140, 140]])))
    assert (unwritten == 0) == fits


@pytest.mark.parametrize("seed", range(40))
def test_no_edge_goes_back_and_no_word_begins_in_a_pause(seed):
    random = np.random.default_rng(seed)
    parts = [WordPart(random.integers(1, 4), 5, random.random() < 0.2) for _ in range(random.integers(1, 30))]
    inner = np.sort(random.choice(np.arange(1, 100), 2 * random.integers(1, 6), replace=False))
    pauses = np.array([0, *inner, 100]).reshape(-1, 2)
    attention = random.random((sum(part.tokens for part in parts), 100)) ** 20
    starts, ends, *_ = place_parts(attention, parts, pauses)
    assert (np.diff([0, *np.stack([starts, ends], 1).ravel(), 100]) >= 0).all()
    assert not any(first <= start < end for start in starts for first, end in pauses[:-1])
