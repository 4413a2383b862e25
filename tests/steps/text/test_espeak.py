import random
import subprocess

import pytest

from tests.espeak import needs_espeak
from ttsray.core.errors import UsageError
from ttsray.steps.text import espeak
from ttsray.steps.text.cleaning import check_columns, clean_rows, clean_text, parse_steps
from ttsray.steps.text.plain import Plain


def spoken(phrase, voice="en-us"):
    return " ".join(subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", voice, phrase], text=True).split())


@needs_espeak
def test_phrases_are_the_programs_and_punctuation_stays():
    text = 'She said, "it costs 1,000.50 (or more)"… Really?'
    expected = f'{spoken("She said")}, "{spoken("it costs 1,000.50")} ({spoken("or more")})"… {spoken("Really")}?'
    assert clean_text(text, parse_steps("espeak")) == expected
    assert clean_text("Guten Tag", parse_steps("espeak:DE")) == spoken("Guten Tag", "de")
    assert clean_text("IT IS US", ["espeak"]) == spoken("it is us")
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
    for steps in (["espeak"], ["espeak:fr"]):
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
