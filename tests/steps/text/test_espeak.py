import random
import subprocess

import pytest
from tokenizers import Tokenizer, models

from tests.espeak import needs_espeak
from tests.targets.clip_corpus import prepared
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.steps.text import espeak
from ttsray.steps.text.cleaning import check_columns, clean_rows, clean_text, parse_steps
from ttsray.steps.text.plain import Plain
from ttsray.store.dataset import open_dataset
from ttsray.text.stored import dataset_encoder


def spoken(phrase, voice="en-us"):
    return " ".join(subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", voice, phrase], text=True).split())


@needs_espeak
def test_phrases_are_the_programs_and_punctuation_stays():
    text = 'She said, "it costs 1,000.50 (or more)"… Really?'
    expected = f'{spoken("She said")}, "{spoken("it costs 1,000.50")} ({spoken("or more")})"… {spoken("Really")}?'
    assert clean_text(text, parse_steps("espeak"), language="en") == expected
    assert clean_text("Guten Tag", parse_steps("espeak:DE")) == spoken("Guten Tag", "de")
    assert clean_text("IT IS US", ["espeak:en-us"]) == spoken("it is us")
    assert "(" not in clean_text("le weekend", ["espeak:fr"])


@needs_espeak
def test_a_row_does_not_depend_on_its_batch():
    pieces = [
        "the",
        "weekend",
        "-",
        "--help",
        "3.5",
        "[[ptkpk]]",
        "<b>",
        "你好",
        "да",
        "\n",
        "\0",
        "\x01",
        ". ",
        "'",
        "|",
    ]
    draw = random.Random(0)
    texts = ["", "?!", "word " * 300, *(" ".join(draw.choices(pieces, k=draw.randint(1, 6))) for _ in range(12))]
    for steps in (["espeak:en-us"], ["espeak:fr"]):
        together = clean_rows({"text": texts}, steps)
        assert together == [clean_text(text, steps) for text in texts]
        assert together[:2] == ["", "?!"] and len(together[2].split()) == 300


@needs_espeak
def test_a_wrong_voice_is_refused_before_any_work():
    with pytest.raises(UsageError, match="no voice 'xx'"):
        Plain(clean="lower,espeak:xx").check_inputs(["text"])


def test_a_missing_program_is_named(monkeypatch):
    espeak.has_voice.cache_clear()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="espeak-ng, which is not on PATH"):
        check_columns(["text"], parse_steps("espeak-ng"))


@needs_espeak
def test_each_row_gets_the_phonemes_of_its_label_or_of_its_speakers_texts(tmp_path):
    german = ["Ja", "Guten Morgen wie geht es dir heute", "Der Zug fährt um halb acht ab"]
    rows = [{"text": text} for text in german]
    rows += [{"text": "Water", "language": "en-GB"}, {"text": "Добрий день", "language": "Ukrainian"}]
    dataset = open_dataset(prepared(tmp_path, [*rows, {"language": "tlh"}], settings=["text.clean=espeak"]))
    expected = [spoken(row["text"], voice) for row, voice in zip(rows, ["de", "de", "de", "en-gb", "uk"], strict=True)]
    assert dataset.read().sort_by("id")["clean_text"].to_pylist() == expected
    assert dataset.rejected()["reason"].to_pylist() == ["unknown_language"]


@needs_espeak
def test_a_language_that_the_text_does_not_tell_is_asked_for(tmp_path):
    with pytest.raises(TtsrayError, match="espeak:en-us"):
        prepared(tmp_path, [{"text": "Да"}], settings=["text.clean=espeak"])


@needs_espeak
def test_new_text_is_encoded_in_the_datasets_language(tmp_path):
    texts = ["Guten Morgen wie geht es dir heute", "Der Zug fährt um halb acht ab", "Ja"]
    letters = sorted(set(spoken(" ".join(texts), "de") + spoken("Ja", "de")))
    Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, [])).save(str(tmp_path / "ipa.json"))
    settings = ["text.kind=tokenizers", f"text.model={tmp_path / 'ipa.json'}", "text.clean=espeak"]
    out = prepared(tmp_path, [{"text": text} for text in texts], settings=settings)
    assert dataset_encoder(out)("Ja") == [letters.index(letter) for letter in spoken("Ja", "de")]
