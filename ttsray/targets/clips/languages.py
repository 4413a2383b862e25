"""From a corpus's label for a language, or from the script of a text, to the code that trainers take."""

import functools
import re
import unicodedata
from collections import Counter

HAN = re.compile("[\u3400-\u9fff]")

_NAMES = {
    "ar": "arabic ara",
    "cs": "czech ces cze",
    "de": "german deutsch deu ger",
    "en": "english eng",
    "es": "spanish español spa",
    "fr": "french français fra fre",
    "hi": "hindi hin",
    "hu": "hungarian hun",
    "it": "italian italiano ita",
    "ja": "japanese 日本語 jpn jp",
    "ko": "korean 한국어 kor kr",
    "nl": "dutch nld dut",
    "pl": "polish pol",
    "pt": "portuguese português por",
    "ru": "russian русский rus",
    "tr": "turkish tur",
    "yue": "cantonese 粤语 zh-yue zh-hk",
    "zh": "chinese mandarin 中文 zho chi cmn",
}
_CODES = {name: code for code, names in _NAMES.items() for name in names.split()}
_SCRIPTS = {
    "CJK": "zh",
    "CYRILLIC": "ru",
    "GREEK": "el",
    "ARABIC": "ar",
    "HEBREW": "he",
    "DEVANAGARI": "hi",
    "THAI": "th",
}
_OWN_SCRIPTS = {"HIRAGANA": "ja", "KATAKANA": "ja", "HANGUL": "ko"}


@functools.cache
def tag(label: str) -> str:
    """``en_US`` gives ``en-us``, and ``English`` gives ``en``."""
    label = re.sub(r"[\W_]+", "-", label.lower()).strip("-")
    first, dash, rest = label.partition("-")
    return _CODES.get(label) or _CODES.get(first, first) + dash + rest


def guess(text: str) -> str:
    """The most spoken language of the text's script. A Chinese character weighs as much as a short word."""
    if text.isascii():
        return "en"
    scripts = Counter(unicodedata.name(char, "").partition(" ")[0] for char in text if char.isalpha())
    scripts["CJK"] *= 8
    own = [code for script, code in _OWN_SCRIPTS.items() if scripts[script]]
    return own[0] if own else _SCRIPTS.get(max(["LATIN", *scripts], key=scripts.__getitem__), "en")
