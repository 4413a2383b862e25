"""A text's words, and the text cut between them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ttsray.text.words import ends_clause, ends_sentence, excerpt, word_spans


def words_of(text):
    return [text[start:end] for start, end in word_spans(text)]


@pytest.mark.parametrize(
    "words",
    [
        ["“Well,", "I ", "don’t", "know —", "do", "you?”"],
        ["— Oui !", "« Non »,", "dit-il :", "10 000 €", "ou", "$ 5", "en", "1999", "200"],
        ["¿ Qué ?"],
        ["..."],
        [],
    ],
    ids=ascii,
)
def test_marks_and_groups_of_digits_go_with_their_word(words):
    assert words_of(" ".join(words)) == [word.strip() for word in words]


@pytest.mark.parametrize(
    "words", [["他", "说：", "“我", "是", "Tommy，", "今", "年", "21", "岁。”"], ["น้", "อ", "ง"]], ids=ascii
)
def test_a_script_without_spaces_has_a_word_for_each_character(words):
    assert words_of("".join(words)) == words


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab10 \n,“”($—我。้", max_size=24), st.integers(0, 24))
def test_a_text_that_is_cut_between_words_loses_only_white_space(text, place):
    words = words_of(text)
    place = min(place, len(words))
    parts = excerpt(text, words, 0, place), excerpt(text, words, place, len(words))
    assert "".join("".join(parts).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("word", "following", "is_sentence", "is_clause"),
    [
        ("gone.", "Then", True, True),
        ("gone!”", "“Who", True, True),
        ("2.", "Press", True, True),
        ("I.", "Then", True, True),
        ("John’s.", "Then", True, True),
        ("了。", "他", True, True),
        ("gone?”", "said", False, True),
        ("gone;", "I", False, True),
        ("Mr.", "Smith", False, False),
        ("D.", "Manuel", False, False),
        ("i.e.", "Latin", False, False),
        ("i.e.,", "Latin", False, True),
        ("28.8", "Kilobit", False, False),
    ],
)
def test_not_every_stop_ends_a_sentence(word, following, is_sentence, is_clause):
    assert (ends_sentence(word, following), ends_clause(word)) == (is_sentence, is_clause)
