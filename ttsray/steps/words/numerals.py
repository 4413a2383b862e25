"""The ways in which a language says a number, a currency or a unit, from Unicode's locale data."""

import contextlib
import datetime
import functools
import re
from collections.abc import Iterable
from typing import Literal

from babel import Locale, dates, lists, localedata, numbers, units
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from ttsray.text.chinese import script_of
from ttsray.text.languages import code_of
from ttsray.text.words import UNSPACED

CURRENCIES = {"$": "USD", "£": "GBP", "€": "EUR", "¥": "JPY", "₹": "INR", "₽": "RUB", "₩": "KRW"}

_LOCALES = {("tl", None): "fil", ("zh", "Hant"): "zh_Hant", ("yue", "Hans"): "yue_Hans"}
_UNITS = (
    *(f"length-{name}" for name in ("kilometer", "meter", "centimeter", "millimeter", "mile", "foot")),
    *(f"mass-{name}" for name in ("kilogram", "gram", "milligram", "pound", "ounce")),
    *(f"duration-{name}" for name in ("hour", "minute", "second")),
    *("volume-liter", "volume-milliliter", "speed-kilometer-per-hour", "speed-mile-per-hour", "concentr-percent"),
    *("angle-degree", "temperature-celsius", "temperature-fahrenheit", "digital-gigabyte", "digital-megabyte"),
)
_COUNTS = (2, 1, 5)  # between them, they take every plural form that a unit's name is likely to have
_MOST_DIGITS = 15  # a longer run is read digit by digit
_MOST_ORDINAL_DIGITS = 4
_PERCENT = {"en": "{} per cent", "zh": "百分之{}", "yue": "百分之{}", "ja": "{}パーセント", "ko": "{}퍼센트"}
_NOT_SPEECH = re.compile("financial|days|latn")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(" ".join(text.split()) for text in texts))


@functools.lru_cache(64)
def numerals_of(language: str) -> "Numerals | None":
    """None for a language whose number words the data lacks."""
    code = code_of(language) or ""
    name = _LOCALES.get((code, script_of(language)), code)
    return Numerals(name) if name in RbnfEngine.get_supported_languages() and localedata.exists(name) else None


class Numerals:
    """Each list has the usual form first. A template holds ``{}`` in the place of its number."""

    def __init__(self, name: str) -> None:
        self.code = name.partition("_")[0]
        self._engine, self._locale = RbnfEngine.for_language(name), Locale.parse(name)
        self._counting = self._rules("numbering", "cardinal")
        self._counting.sort(key=lambda name: name != "spellout-numbering")
        self._ordering = sorted(self._rules("ordinal"), key=lambda name: "plural" in name or "adjective" in name)
        self.space = "" if _UNSPACED.match(self._spelled(2)[0]) else " "
        if not self.space:  # their years go digit by digit, and the library drops the zeros
            self._counting = [name for name in self._counting if "year" not in name]

    def _rules(self, *kinds: str) -> list[str]:
        public = (name for name, rules in self._engine.rulesets.items() if not rules.is_private)
        beginnings = tuple(f"spellout-{kind}" for kind in kinds)
        return [name for name in public if name.startswith(beginnings) and not _NOT_SPEECH.search(name)]

    def counts(self, digits: str) -> list[str]:
        """As an amount or a year in every gender and case, digit by digit, and in pairs."""
        one_by_one = self.space.join(self._spelled(int(digit))[0] for digit in digits)
        forms = [one_by_one]
        if len(digits) <= _MOST_DIGITS:
            whole = self._spelled(int(digits))
            forms = [one_by_one, *whole] if digits.startswith("0") else [*whole, one_by_one]
        if 3 <= len(digits) <= 4 and self.space and int(digits[-2:]):
            forms += [f"{self._pair(digits[:-2])} {self._pair(digits[-2:])}"]
        return distinct([*forms, *(variant for form in forms for variant in self._variants(form))])

    def ordinals(self, digits: str) -> list[str]:
        return self._spelled(int(digits), self._ordering) if len(digits) <= _MOST_ORDINAL_DIGITS else []

    def _pair(self, digits: str) -> str:
        return " ".join(self._spelled(int(part))[0] for part in (digits if digits.startswith("0") else [digits]))

    def _variants(self, form: str) -> list[str]:
        """What people say, and the data leaves out."""
        if self.code == "en":
            hundreds = re.sub(r"^(\w+teen|eleven|twelve) (?=\w+ty\b)", r"\1 hundred and ", form)
            shortened = re.sub("^one (?=hundred|thousand|.illion)", "a ", form)
            return [form.replace("zero", "oh"), shortened, hundreds, hundreds.replace(" and ", " ")]
        return [form.removeprefix("одна ")] if self.code == "ru" else []

    def _spelled(self, number: int | str, rules: list[str] | None = None) -> list[str]:
        forms = []
        for name in self._counting if rules is None else rules:
            with contextlib.suppress(RbnfError, RecursionError):
                forms.append("".join(self._engine.iter_format_number(number, name)))
        forms = [re.sub("[\u00ad\u200b,]", "", form).replace("〇", "零") for form in forms]
        forms = distinct(form for form in forms if form and not re.search(r"[\d#]", form))
        return forms or ([str(number)] if rules is None else [])

    @functools.cached_property
    def point(self) -> str:
        """The word between a number and its decimals."""
        return self._spelled("3.7")[0].removeprefix(self._spelled(3)[0]).removesuffix(self._spelled(7)[0]).strip()

    @functools.cached_property
    def minus(self) -> str:
        return self._spelled(-7)[0].replace(self._spelled(7)[0], "").strip()

    @functools.cached_property
    def conjunction(self) -> str:
        return str(lists.format_list(["", ""], locale=self._locale)).strip(" ,、")

    @functools.cached_property
    def scale_words(self) -> set[str]:
        """Thousand, million and so on."""
        sizes = (count * 1000**power for count in _COUNTS for power in range(1, 5))
        return {self._spelled(size)[0].split()[-1].casefold() for size in sizes}

    def currency_names(self, sign: str) -> list[str]:
        """Such as ``dollars``, of the data's ``US dollars``. The sound picks the word that is said."""
        names = [numbers.get_currency_name(CURRENCIES[sign], count, self._locale) for count in _COUNTS]
        return distinct([*(word for name in names for word in name.split() if not word.isupper()), *names])

    @functools.cached_property
    def units(self) -> dict[str, list[str]]:
        """Templates by a unit's symbol: this language's, and the international one."""
        found: dict[str, list[str]] = {}
        for unit in _UNITS:
            templates = [_template(unit, count, "long", self._locale) for count in _COUNTS]
            templates += [_PERCENT[self.code]] if unit == "concentr-percent" and self.code in _PERCENT else []
            in_words = [template for template in templates if not re.search("[%°]", template)]
            for locale in (self._locale, Locale("en")):
                for length in ("short", "narrow"):
                    symbol = _template(unit, 2, length, locale).replace("{}", "").strip(" .")
                    found[symbol] = distinct([*found.get(symbol, ()), *in_words])
        return {symbol: templates for symbol, templates in found.items() if symbol and templates}

    def is_month(self, word: str) -> bool:
        return word.strip(".,") in dates.get_month_names(locale=self._locale).values()

    def dates(self, year: int, month: int, day: int) -> list[str]:
        """With the month's name, and the numbers still in digits. Nothing if there is no such day."""
        try:
            date = datetime.date(year, month, day)
        except ValueError:
            return []
        formats = ["long", "d MMMM y", "'the' d 'of' MMMM y", "MMMM 'the' d y"] if self.code == "en" else ["long"]
        return distinct(dates.format_date(date, format, self._locale) for format in formats)


def _template(unit: str, count: int, length: Literal["short", "long", "narrow"], locale: Locale) -> str:
    return " ".join(re.sub(r"\d", "{}", units.format_unit(count, unit, length, locale=locale), count=1).split())
