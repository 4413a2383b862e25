"""The rival readings of written words, and Chinese scripts. No model is needed for either."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ttsray.steps.words.numerals import numerals_of
from ttsray.steps.words.readings import choices
from ttsray.text.chinese import in_script, script_of, with_script
from ttsray.text.languages import LANGUAGES
from ttsray.text.words import word_spans


def parts_of(text, language):
    words = [text[start:end] for start, end in word_spans(text)]
    return [part for word in choices(words, numerals_of(language)) for part in word if part.written]


def readings(text, language):
    options = [part.rivals or [part.written] for part in parts_of(text, language)]
    return {"".join(chosen).replace(" ", "") for chosen in itertools.product(*options)}


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "1455,", "fourteen fifty-five,"),
        ("en", "1455", "one thousand four hundred and fifty-five"),
        ("en", "1455", "one four five five"),
        ("en", "905", "nine oh five"),
        ("en", "1,500", "fifteen hundred"),
        ("en", "-3.05", "minus three point oh five"),
        ("en", "$5.50.", "five dollars and fifty cents."),
        ("en", "$3 million,", "three million dollars,"),
        ("en", "50%", "fifty per cent"),
        ("en", "20 km", "twenty kilometers"),
        ("en", "3:00", "three o'clock"),
        ("en", "3/4", "three quarters"),
        ("en", "1990s", "nineteen nineties"),
        ("en", "5 May", "the fifth of May"),
        ("en", "12/05/1999", "December fifth, nineteen ninety-nine"),
        ("en", "1999-05-12", "the twelfth of May nineteen ninety-nine"),
        ("en", "Henry VIII.", "Henry the eighth."),
        ("en", "I From fairest", "one From fairest"),
        ("en", "Mrs. Grey", "Missus Grey"),
        ("en", "pens, etc.", "pens, et cetera."),
        ("de", "am 3. Mai", "am dritten Mai"),
        ("es", "D. Manuel, 1881", "Don Manuel, mil ochocientos ochenta y uno"),
        ("es", "3,5 €", "tres coma cinco euros"),
        ("fr", "10 000 €", "dix mille euros"),
        ("fr", "8h30", "huit heures trente"),
        ("ru", "в 1812 г.", "в одна тысяча восемьсот двенадцатом году."),
        ("zh", "2021年有2个", "二零二一年有两个"),
        ("zh", "50%", "百分之五十"),
        ("zh-TW", "20000", "兩萬"),
    ],
    ids=ascii,
)
def test_what_people_say_is_among_the_readings(language, written, said):
    assert said.replace(" ", "") in readings(written, language)


def test_plain_words_have_no_rivals():
    assert not any(part.rivals for part in parts_of("No. Then I went in, Tom.", "en"))


@pytest.mark.parametrize("language", ["en", "ru", "zh", "ar", "ko", "hu"])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(text=st.text("0019 ,.:/-$%hsXI²٣", max_size=14))
def test_any_text_is_covered_by_its_parts_and_has_few_readings(language, text):
    parts = parts_of(text, language)
    assert "".join(part.written for part in parts).replace(" ", "") == text.replace(" ", "")
    assert all(len(part.rivals) < 1000 and all(part.rivals) for part in parts)


def test_most_languages_have_number_words():
    spelled = [code for code in LANGUAGES if any(part.rivals for part in parts_of("21 $5.50 3:30", code))]
    assert len(spelled) >= 60


@pytest.mark.parametrize(
    ("tag", "text"),
    [
        ("zh", "该员国"),
        ("zh-CN", "该员国"),
        ("zh-Hans-TW", "该员国"),
        ("zh_TW", "該員國"),
        ("yue", "該員國"),
        ("ja", "該员国"),
    ],
    ids=ascii,
)
def test_the_tag_gives_the_script(tag, text):
    assert in_script("該员国", tag) == text
    assert in_script("該员国", with_script(tag[:3].strip("-_"), script_of(tag))) == text
