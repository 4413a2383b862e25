import pytest

from ttsray.text.language_id import language_of

GERMAN = ["Ja.", "Guten Morgen, wie geht es dir heute?", "Der Zug fährt um halb acht ab.", "Na gut."]
ENGLISH = ["Did you water the tomatoes?", "The ferry leaves at a quarter past six."]


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (GERMAN, "de"),
        (GERMAN * 500, "de"),
        ([text.upper() for text in ENGLISH], "en"),
        (["Доброго ранку, як справи?", "Потяг вирушає о пів на восьму."], "uk"),
        (["Доброе утро, как у тебя дела?", "Поезд отправляется в половине восьмого."], "ru"),
        (["今天的天气很好，我们去公园散步吧。", "火车七点半出发。"], "zh"),
        (["こんにちは世界"], "ja"),
    ],
)
def test_a_speakers_texts_tell_the_language(texts, language):
    assert language_of(texts) == language


@pytest.mark.parametrize("texts", [[], [""], ["Ja."], ["12", "34 56"], GERMAN + ENGLISH])
def test_too_little_text_or_two_languages_tell_none(texts):
    assert language_of(texts) is None
