"""The ways to say what is written with digits: an amount, a date, a time, a fraction, a price."""

import itertools
import re

from ttsray.steps.words.numerals import CURRENCIES, Numerals, distinct
from ttsray.text.words import UNSPACED

LETTER = rf"[^\W\d_{UNSPACED}]"
AMOUNT = r"\d+(?:[,.\s]\d{3}(?!\d))*(?:[.,]\d+(?![.,]?\d))?"
SIGN = f"[{''.join(CURRENCIES)}]"

_ORDINAL_ENDINGS = "st|nd|rd|th|ers?|re|ère|èmes?|e|[.]?[ºª]|-[а-я]{1,3}"
EXPRESSION = re.compile(
    r"(?P<date>\d{1,2}([./-])\d{1,2}\2(?:\d{4}|\d\d)|\d{4}-\d\d-\d\d)(?!\d)"
    r"|(?P<time>\d{1,2}[:h]\d\d)(?![\d:])"
    r"|(?P<fraction>\d{1,2}/\d{1,2})(?![\d/])"
    r"|(?P<decade>\d{1,3}0)['’]?s\b"
    rf"|(?P<ordinal>\d+)(?:{_ORDINAL_ENDINGS})(?!\w)"
    r"|(?P<dotted>\d{1,2})\.$"  # an ordinal in German, or a sentence's end
    rf"|(?P<money>{SIGN}\s?{AMOUNT}|{AMOUNT}\s?{SIGN})"
    rf"|(?P<minus>(?<![\w%])[-−](?=\d))?(?P<amount>{AMOUNT})(?P<unit>\s?(?:%|°[CF]?)|{LETTER}+(?:/{LETTER})?)?"
    rf"|(?P<currency>{SIGN})"
    r"|(?P<symbol>[&+=@×§]|#(?=\d))"
    r"|(?<=\d)(?P<dash>[-–])(?=\d)"
)

_MOST_READINGS = 240
_CENTS = {"en": "cents cent pence", "de": "Cent", "es": "centavos céntimos", "fr": "centimes", "it": "centesimi"}
_CLOCK = {"en": "o'clock", "de": "Uhr", "nl": "uur", "zh": "点", "ja": "時"}
_ENGLISH_DAYS = ("{}", "the {}", "{} of", "the {} of")
_ENGLISH_PARTS = {"2": ["half"], "4": ["quarter"]}


def readings_of(match: re.Match[str], numerals: Numerals, *, is_day: bool) -> list[str]:
    """Of a match of ``EXPRESSION`` that has a number or a currency. ``is_day`` says that a month stands beside it."""
    digits = match["ordinal"] or match["dotted"] or match[0]
    if not digits.isdecimal():
        return _spelled_out(_templates(match, numerals), numerals, with_ordinals=bool(match["date"]))
    stop = "." if match["dotted"] else ""
    counts = [form + stop for form in numerals.counts(digits)]
    ordinals = numerals.ordinals(digits)
    if is_day and len(digits) <= 2 and numerals.code == "en":
        days = [frame.format(form) for frame in _ENGLISH_DAYS for form in ordinals]
        return [*days, *counts]
    return distinct([*ordinals, counts[0]] if match["ordinal"] else [*counts, *ordinals])


def _templates(match: re.Match[str], numerals: Numerals) -> list[str]:
    """The orders in which an expression may be said, with its numbers still in digits."""
    numbers = re.findall(r"\d+", match[0])
    if match["date"]:
        one, other, year = map(int, numbers[::-1] if len(numbers[0]) == 4 else numbers)
        return [*numerals.dates(year, one, other), *numerals.dates(year, other, one), " ".join(numbers)]
    if match["time"]:
        return _times(numbers[0], numbers[1], numerals)
    if match["fraction"]:
        return _fractions(numbers[0], numbers[1], numerals)
    if match["decade"] and numerals.code == "en":
        return [re.sub("y$", "ie", form) + "s" for form in numerals.counts(match["decade"])]
    if match["currency"]:
        return numerals.currency_names(match["currency"])
    if match["money"]:
        return _prices(match["money"], numerals)
    if match["decade"]:
        return _measures(match["decade"], "s", numerals, is_negative=False)
    return _measures(match["amount"], (match["unit"] or "").strip(), numerals, is_negative=bool(match["minus"]))


def _measures(amount: str, unit: str, numerals: Numerals, *, is_negative: bool) -> list[str]:
    frames = list(numerals.units.get(unit, ()))
    if not frames or (len(unit) == 1 and unit.isalpha()):  # the m of "5m" may be said as a letter
        frames.append("{} " + unit)
    signs = [f"{numerals.minus} ", ""] if is_negative else [""]
    ways = itertools.product(signs, frames, _amounts(amount, numerals))
    return [sign + frame.replace("{}", form) for sign, frame, form in ways]


def _amounts(written: str, numerals: Numerals) -> list[str]:
    """``1,500`` is a thousand and a half in one language, and one and a half in another."""
    groups = re.findall(r"\d+", written)
    *whole, last = groups
    if not whole:
        return [last]
    forms = ["".join(groups)] if len(last) == 3 else []
    if not written[-len(last) - 1].isspace():
        forms.append(f"{''.join(whole)} {numerals.point} {last}")
    return [*forms, " ".join(groups)]


def _prices(written: str, numerals: Numerals) -> list[str]:
    sign = next(char for char in written if char in CURRENCIES)
    amount, names = written.replace(sign, "").strip(), numerals.currency_names(sign)
    *whole, cents = re.findall(r"\d+", amount)
    usual = _amounts(amount, numerals)[0]
    forms = [f"{usual} {name}".strip() for name in [*names, ""]]
    if not (whole and len(cents) == 2):
        return forms
    large, cents = "".join(whole), str(int(cents))
    if cents == "0":
        return [f"{large} {name}" for name in names]
    smalls = [f"{cents} {name}" for name in _CENTS.get(numerals.code, "").split()] + [cents]
    ways = itertools.product(names, (numerals.conjunction, ""), smalls)
    in_full = [f"{large} {name} {joint} {small}" for name, joint, small in ways]
    cents_alone = [] if large.strip("0") else smalls
    return [*cents_alone, *in_full, f"{large} {cents}", *forms]


def _times(hour: str, minutes: str, numerals: Numerals) -> list[str]:
    names = [template.replace("{}", "") for template in numerals.units.get("h", ())]
    joints = ["", _CLOCK.get(numerals.code, ""), *names]
    if int(minutes) == 0:
        return [f"{hour} {joint}" for joint in joints]
    return [f"{hour} {joint} {minutes}" for joint in [*joints, numerals.conjunction]]


def _fractions(above: str, below: str, numerals: Numerals) -> list[str]:
    parts = numerals.ordinals(below)
    if numerals.code == "en":
        parts = [part + "s" * (above != "1") for part in [*_ENGLISH_PARTS.get(below, ()), *parts]]
    forms = [f"{above} {part}" for part in parts]
    if numerals.code == "en" and above == "1":
        forms += [f"{before} {part}" for part in parts for before in ("a", "and a")]
    if numerals.code == "zh":
        forms = [f"{below}分之{above}"]
    return [*forms, f"{above} {below}"]


def _spelled_out(templates: list[str], numerals: Numerals, *, with_ordinals: bool) -> list[str]:
    """Every template with every reading of its numbers. Where those are too many, the rarest forms are left out."""

    def forms(digits: str) -> list[str]:
        counts, ordinals = numerals.counts(digits), numerals.ordinals(digits) if with_ordinals else []
        return [form for pair in itertools.zip_longest(counts, ordinals) for form in pair if form]

    templates, readings = distinct(templates), []
    for template in templates:
        pieces = re.split(r"(\d+)", template)
        numbers = max(len(pieces) // 2, 1)
        fewest = 3 if numbers <= 3 else 1  # forms of each number
        each = max(int((_MOST_READINGS / len(templates)) ** (1 / numbers)), fewest)
        options = [forms(piece)[:each] if piece.isdecimal() else [piece] for piece in pieces]
        readings += ["".join(chosen).replace(" ", numerals.space) for chosen in itertools.product(*options)]
    return distinct(readings)
