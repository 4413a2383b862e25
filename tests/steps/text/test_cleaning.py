import random

import pyarrow as pa
import pytest

from tests import corpora
from tests.corpora import write
from tests.text_files import chatterbox_source
from ttsray.core.errors import UsageError
from ttsray.steps.text import TOKENIZERS
from ttsray.steps.text.cleaning import clean_table, clean_text, parse_steps


@pytest.mark.parametrize(("step", "file"), [("punctuation", "tts.py"), ("turbo_punctuation", "tts_turbo.py")])
def test_punctuation_equals_chatterbox(step, file):
    upstream = chatterbox_source(file, "punc_norm")
    pieces = [*"aßéǆZ1你。  \t\n\u00a0\u3000.,:;-—–…!?“”‘’\"'", "...", " - ", " ,"]
    draw = random.Random(0)
    for _ in range(5000):
        text = "".join(draw.choices(pieces, k=draw.randint(1, 10)))
        assert clean_text(text, [step]) == upstream(text), repr(text)


def test_empty_text_gets_no_canned_sentence():
    assert clean_text("", ["punctuation"]) == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你好，世界。", "ni3 hao3 ， shi4 jie4 。"),
        ("你好 世界", "ni3 hao3   shi4 jie4"),
        ("你好,世界!", "ni3 hao3 , shi4 jie4 !"),
        ("绿色", "lv4 se4"),
        ("2024年", "2024 nian2"),
        ("Hello world.", "Hello world."),
        ("我的银行", "wo3 de5 yin2 hang2"),
    ],
)
def test_pinyin(text, expected):
    assert clean_text(text, ["pinyin"]) == expected


def test_own_pinyin_is_used_where_a_row_has_it():
    rows = pa.table({"text": ["你好"] * 3, "pinyin": ["NI2  hao3", None, " "]})
    assert clean_table(rows, ["corpus_pinyin", "lower"]) == ["ni2 hao3", "ni3 hao3", "ni3 hao3"]
    assert clean_table(rows, ["pinyin"]) == ["ni3 hao3"] * 3


def test_own_pinyin_needs_its_column():
    part = TOKENIZERS["voice_bpe"](clean="corpus_pinyin")
    part.check_inputs(["text", "pinyin"])
    with pytest.raises(UsageError, match="column named pinyin"):
        part.check_inputs(["text"])


def test_steps_run_in_order():
    assert clean_text("ＡÉ\t b", ["nfkd", "lower", "collapse_spaces"]) == "ae\u0301 b"
    assert clean_text("ab", ["punctuation", "lower"]) == "ab."
    assert clean_text("ab", ["lower", "punctuation"]) == "Ab."


@pytest.mark.parametrize("value", ["nfkc,lower", "NFKC, lower", ["nfkc", "lower"], ["nfkc,lower"]])
def test_spellings_of_a_list(value):
    assert parse_steps(value) == ["nfkc", "lower"]


@pytest.mark.parametrize(("value", "message"), [("upper", "'upper'.*pinyin"), ("lower,corpus_pinyin", "first")])
def test_wrong_steps(value, message):
    with pytest.raises(UsageError, match=message):
        parse_steps(value)


def test_a_json_manifest_may_list_the_syllables(tmp_path):
    path = write(tmp_path, {"data.jsonl": '{"path": "a.wav", "text": "你好", "pinyin": ["ni2", "hao3"]}'})
    assert clean_table(corpora.table(path), ["corpus_pinyin"]) == ["ni2 hao3"]
