"""A text's words as they sound, each with its place in the text."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from ttsray.text.languages import code_of
from ttsray.text.wordmatch import english
from ttsray.text.wordmatch.word import Word, digits_sound
from ttsray.text.words import HAN, KANA, UNSPACED

_SIGNS = "%$£€¥₽₹°"
_ALL_SIGNS = f"{_SIGNS}&+=@"
_DIGITS = re.compile(r"\d+")
_IS_HAN, _IS_KANA = re.compile(f"[{HAN}]"), re.compile(f"[{KANA}]")
# Accents, and the vowel points that Hebrew and Arabic mostly leave out. The marks of other scripts are letters.
_NOT_RECOGNISED = re.compile("['’ʼ`\u00ad\u200c\u200d\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f]")
_HIRAGANA = {code: code - 0x60 for code in range(0x30A1, 0x30F7)}
_ROMAN = re.compile("M{0,3}(CM|CD|D?C{0,3})(XC|XL|L?X{0,3})(IX|IV|V?I{0,3})")
_ROMAN_VALUES = dict(zip("IVXLCDM", (1, 5, 10, 50, 100, 500, 1000), strict=True))
_ROOM_OF_A_SIGN = 3  # as in 百分之
_LONGEST_ENDING = 3  # of 1er, 2ème or 5km

_ABBREVIATIONS = {
    "de": "dr doktor, hr herr, fr frau, nr nummer, st sankt, str strasse, bzw beziehungsweise, usw undsoweiter, "
    "ca circa, prof professor, km kilometer",
    "es": "sr senor, sra senora, srta senorita, dr doctor, dra doctora, ud usted, uds ustedes, etc etcetera, "
    "km kilometros",
    "fr": "m monsieur, mm messieurs, mme madame, mlle mademoiselle, dr docteur, st saint, ste sainte, etc etcetera, "
    "h heures heure, km kilometres",
    "it": "sig signor signore, dott dottor dottore, prof professor professore, ecc eccetera, km chilometri",
    "pt": "sr senhor, sra senhora, dr doutor, dra doutora, etc etcetera, km quilometros",
    "ru": "г год года году город, ул улица, руб рублеи рубля, км километров километра",
}


def comparable(text: str, language: str | None) -> list[Word]:
    """The words of ``text`` as they sound, in order. Punctuation, letter case and accents are left out."""
    code = code_of(language)
    as_pinyin = code in ("zh", "yue") or (code != "ja" and not _IS_KANA.search(text))
    words = list(_words(text, code, as_pinyin))
    if code in ("en", None):
        return english.as_spoken(words, text, is_certain=code == "en")
    return _with_signs(words, text)


@cache
def _pattern() -> re.Pattern[str]:
    marks = "".join(char for char in map(chr, range(0x300, 0xFE30)) if unicodedata.category(char)[0] == "M")
    letter = rf"[^\W\d_{UNSPACED}]"
    return re.compile(
        rf"(?P<number>\d+(?:[,.\u00a0\u202f]\d{{3}}(?!\d))*)|(?P<sign>[{_ALL_SIGNS}])"
        rf"|(?=\w)[{UNSPACED}][{marks}\uff9e\uff9f]*"
        rf"|{letter}(?:{letter}|[{marks}\u00ad\u200c\u200d]|['’`](?={letter}))*"
    )


def _words(text: str, code: str | None, as_pinyin: bool) -> Iterator[Word]:
    """Numbers sound as their digits, and signs as themselves, until the language's rules have seen them."""
    number_end = -1
    for match in _pattern().finditer(text.replace("％", "%")):
        written, (start, end) = match[0], match.span()
        if match["number"]:
            digits = "".join(str(int(char)) for char in written if char.isdecimal())
            yield Word(digits, start, end, room=_room(digits, code))
            number_end = end
        elif match["sign"]:
            yield Word(written, start, end)
        elif as_pinyin and _IS_HAN.match(written):
            sound, *others = _pinyin(written[0])
            yield Word(sound, start, end, tuple(others))
        elif sound := _plain(written):
            if number := roman_digits(written):
                yield _roman_word(Word(sound, start, end, room=_room(number, code)), written, number)
            else:
                is_ending = start == number_end and len(sound) <= _LONGEST_ENDING and written.islower()
                yield Word(sound, start, end, (*_abbreviations(code).get(sound, ()), *[""] * is_ending))


@lru_cache(1 << 16)
def _plain(written: str) -> str:
    letters = _NOT_RECOGNISED.sub("", unicodedata.normalize("NFKD", written).casefold())
    return unicodedata.normalize("NFC", letters).replace("œ", "oe").replace("æ", "ae").translate(_HIRAGANA)


@cache
def _pinyin(char: str) -> list[str]:
    """Its toneless readings, the commonest first. Context is left out, as it is known only for simplified script."""
    from pypinyin import Style, pinyin

    return pinyin(unicodedata.normalize("NFKC", char), style=Style.NORMAL, heteronym=True)[0]


@cache
def _abbreviations(code: str | None) -> dict[str, list[str]]:
    entries = [entry.split() for entry in _ABBREVIATIONS.get(code or "", "").split(",") if entry]
    return {short: long for short, *long in entries}


def _room(digits: str, code: str | None) -> int:
    """99 is four words in French. Where a word here is a letter or a syllable, a number takes more of them."""
    if code in ("ja", "th", "lo", "km", "my", "bo"):
        return 5 * len(digits)
    return 1 if len(digits) == 1 else 2 * len(digits)


def roman_digits(written: str) -> str | None:
    if not (written.isupper() or set(written) <= set("ivx")) or not _ROMAN.fullmatch(written.upper()):
        return None
    values = [_ROMAN_VALUES[char] for char in written.upper()]
    return str(sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)))


def _roman_word(word: Word, written: str, number: str) -> Word:
    """``XIV`` is a number, and ``I`` or ``MIX`` may be one."""
    if len(written) > 1 and set(written) <= set("IVXL"):
        return word._replace(sound=number, readings=(word.sound,))
    abbreviated = [long for code in _ABBREVIATIONS for long in _abbreviations(code).get(word.sound, ())]
    return word._replace(readings=(digits_sound(number), *abbreviated), room=word.room * (set(written) <= set("IVX")))


def _with_signs(words: list[Word], text: str) -> list[Word]:
    """Make one word of a number, its decimals and its sign, since languages differ in the order that they say them."""
    joined: list[Word] = []
    for word in words:
        if joined and (number := _joined(joined[-1], word, text[joined[-1].end : word.start].strip(" \u00a0\u202f"))):
            joined[-1] = number
        else:
            joined.append(word._replace(room=_ROOM_OF_A_SIGN) if word.sound in _ALL_SIGNS else word)
    return [word._replace(sound=_DIGITS.sub(_spelled, word.sound)) if word.room else word for word in joined]


def _joined(last: Word, word: Word, between: str) -> Word | None:
    number, other = (last, word) if last.sound[-1].isdecimal() else (word, last)
    if number.sound[-1].isdecimal() and other.sound in _SIGNS and not between:
        return Word(number.sound + other.sound, last.start, word.end, room=number.room + _ROOM_OF_A_SIGN)
    if last.sound.isdecimal() and word.sound.isdecimal() and word.start == last.end + 1 and between in (".", ",", ":"):
        return Word(last.sound + word.sound, last.start, word.end, room=last.room + 1 + word.room)
    return None


def _spelled(digits: re.Match[str]) -> str:
    return digits_sound(digits[0])
