import random

import pytest

from ttsray.text.languages import LANGUAGES, code_of
from ttsray.text.wordmatch import comparable, differences, judge

SAME = [
    ("en", "Printed about fourteen fifty-five.", "printed about 1455"),
    ("en", "one thousand, four hundred and fifty-five men", "1,455 men"),
    ("en", "in nineteen oh five, or two thousand and five", "In 1905 or 2005"),
    ("en", "a hundred years, the nineteen nineties", "100 years, the 1990s"),
    ("en", "Henry VIII and Charles I", "Henry the Eighth and Charles the 1st"),
    ("en", "CHAPTER XIV. On May 21", "Chapter fourteen, on May the twenty-first"),
    ("en", "It cost $5.50", "it cost five dollars and fifty cents"),
    ("en", "$1 or £20", "one dollar or twenty pounds"),
    ("en", "$1.5 million", "one point five million dollars"),
    ("en", "up 12% at 5:00", "up twelve per cent at five o'clock"),
    ("en", "Dr. Gray & Mrs. Lee of St. John St.", "Doctor Grey and Missus Lee of Saint John Street"),
    ("en", "No. 7 ran 10km", "number seven ran ten kilometres"),
    ("en", "The neighbour travelled to realise a defence", "the neighbor traveled to realize a defense"),
    ("en", "to-day the wood cutters (all of them) left the U.S.A.", "Today the woodcutters, all of them, left the USA"),
    ("English", "Um, don’t go to the café", "Don't go to the cafe."),
    (None, "twenty-five cats", "25 cats"),
    (None, "pulse veinticinco", "pulse 25"),
    ("es", "Sr. Pérez, marque treinta y uno", "señor Perez marque 31"),
    ("fr", "quatre-vingt-dix-neuf pour cent", "99 %"),
    ("fr", "M. Roux, le 1er mai, sous Louis XIV", "Monsieur Roux, le premier mai, sous Louis quatorze"),
    ("de", "es sind 5 Prozent", "es sind 5%"),
    ("de", "drei Komma fünf Liter", "3,5 Liter"),
    ("ru", "нажмите один или два, ещё раз", "Нажмите 1 или 2 еще раз"),
    ("ZH", "他在银行说话", "她再銀行說話。"),
    ("zh", "增长了百分之二十五", "增長了25%"),
    ("ja", "コーヒーを三杯", "こーひーを3杯"),
]


@pytest.mark.parametrize(("language", "text", "heard"), SAME)
def test_another_spelling_is_no_error(language, text, heard):
    for one, other in ((text, heard), (heard, text)):
        assert judge(one, other, language) == (0, None)
        assert differences(one, other, language) == []


@pytest.mark.parametrize(
    ("language", "text", "heard", "spans"),
    [
        ("en", "We saw 25 red birds.", "we saw thirty red birds", [("25", "thirty")]),
        ("en", "He left (or so they say) at once", "He left at once", [("or so they say", "")]),
        ("es", "marque 25 ahora", "marque 31 ahora", [("25", "31")]),
        ("hi", "वह काम है", "वह कम है", [("काम", "कम")]),
        ("th", "กินข้าว", "กันข้าว", [("กิ", "กั")]),
        ("zh", "我们去北京", "我們去南京", [("北", "南")]),
    ],
)
def test_differences_are_spans_of_the_originals(language, text, heard, spans):
    found = differences(text, heard, language)
    assert [(text[slice(*each.text)], heard[slice(*each.heard)]) for each in found] == spans
    assert judge(text, heard, language).cer > 0


@pytest.mark.parametrize(
    ("language", "whole", "first", "last"),
    [
        ("en", "The ferry left the harbour long before we woke up", 4, 3),
        ("es", "Para escuchar sus mensajes nuevos otra vez marque 1", 5, 2),
        ("zh", "今天下午我们一起去公园散步", 1, 1),
    ],
)
def test_one_word_at_either_end_is_a_fault(language, whole, first, last):
    assert judge(whole[first:], whole, language).fault == "the text lacks words at the start"
    assert judge(whole[:-last], whole, language).fault == "the text lacks words at the end"
    assert judge(whole, whole[first:], language).fault == "the text has unspoken words at the start"
    assert judge(whole, whole[:-last], language).fault == "the text has unspoken words at the end"


def test_a_misheard_word_is_no_fault_and_another_sentence_is():
    text = "Schoeffer printed it at the town of Maintz"
    assert judge(text, "Shefer printed it at the town of mines", "en").fault is None
    assert judge(text, "Nobody came to open the garden gate", "en").fault == "other words are spoken"
    assert judge(text, "...", "en") == (1, "no words were heard")


def test_digits_stand_for_a_bounded_run_of_words():
    assert judge("para salir marque 1", "para salir marque uno y espere el tono", "es").fault


def _in_words(number):
    small = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    small = ["", *small.split(), "seventeen", "eighteen", "nineteen"]
    for size, name in ((10**6, "million"), (1000, "thousand"), (100, "hundred and")):
        if number >= size:
            return f"{_in_words(number // size)} {name} {_in_words(number % size)}".strip().removesuffix(" and")
    tens = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
    return small[number] if number < 20 else f"{tens[number // 10 - 2]} {small[number % 10]}"


def test_any_number_equals_its_words_and_no_other():
    rng = random.Random(0)
    for _ in range(300):
        number = rng.randrange(1, 10 ** rng.randint(1, 9))
        assert judge(f"{number:,}", _in_words(number), "en").cer == 0
        assert judge(f"{number + 1}", _in_words(number), "en").cer > 0


def test_any_text_has_ordered_words_and_equals_itself():
    rng = random.Random(0)
    pieces = [
        *"$%&.,:-' ²½ﬁ中カก्\u0301",
        " ",
        "the ",
        "a ",
        "and ",
        "hundred ",
        "one ",
        "IV",
        "00",
        "7",
        "٣",
        "th",
        "um",
    ]
    for _ in range(1500):
        text, other = ("".join(rng.choices(pieces, k=rng.randint(0, 9))) for _ in range(2))
        language = rng.choice(["en", "fr", "zh", "ja", None])
        words = comparable(text, language)
        assert all(word.sound and 0 <= word.start < word.end <= len(text) for word in words)
        assert [word.start for word in words] == sorted(word.start for word in words)
        assert judge(text, text, language) == (0, None)
        assert (judge(text, other, language).cer == 0) <= (judge(text, other, language).fault is None)


def test_labels_of_languages():
    labels = ["en-US", " English", "ZH", "cmn_Hans_CN", "pt_BR", "Brazilian Portuguese", "deu", "xx-BR", "", None]
    assert [code_of(label) for label in labels] == ["en", "en", "zh", "zh", "pt", "pt", "de", None, None, None]
    assert len(LANGUAGES) == 100
