"""English as it is read aloud: numbers in digits or words, signs, abbreviations, and either side's spelling."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ttsray.text.wordmatch.word import DIGIT_NAMES, Word, digits_sound


def _listed(entries: str) -> dict[str, list[str]]:
    return {first: others for first, *others in map(str.split, entries.split(","))}


_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_CARDINALS = {
    **{name: value for value, name in enumerate([*DIGIT_NAMES, *_TEENS.split()])},
    **{name: 10 * value for value, name in enumerate(_TENS.split(), 2)},
    **{"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12},
}
_ORDINALS = {
    **{re.sub("y$", "ie", name) + "th": value for name, value in _CARDINALS.items() if value > 3},
    **{"first": 1, "second": 2, "third": 3, "fifth": 5, "eighth": 8, "ninth": 9, "twelfth": 12},
}
_DECADES = {name[:-1] + "ies": _CARDINALS[name] for name in _TENS.split()}
_VALUES = {**_CARDINALS, **_ORDINALS, **_DECADES}
_MOST_DIGITS = 15  # longer runs of digits are labels, and take no part in sums

_MONEY = _listed("$ dollar cent, £ pound pence, € euro cent, ¥ yen sen, ₹ rupee paise, ₽ ruble kopeck")
_SHORT = _listed(
    "mr mister, mrs missus misses missis, ms miss miz, messrs messieurs, dr doctor drive, st saint street, "
    "prof professor, rev reverend, hon honorable, capt captain, col colonel, gen general, lt lieutenant, maj major, "
    "sgt sergeant, gov governor, sen senator, pres president, jr junior, sr senior, esq esquire, mme madame, "
    "mt mount, ave avenue, rd road, blvd boulevard, co company, corp corporation, inc incorporated, ltd limited, "
    "dept department, vs versus, etc etcetera, vol volume, approx approximately, ok okay, alright allright, "
    "feb february, aug august, sept september, oct october, nov november, dec december, ft feet foot fort, "
    "km kilometers kilometer, cm centimeters centimeter, mm millimeters millimeter, kg kilograms kilogram kilos, "
    "lb pounds pound, lbs pounds, oz ounces ounce, mph milesperhour milesanhour, hr hour, hrs hours, "
    "% percent, & and, + plus, = equals, @ at, ° degrees degree"
)
_MAYBE = {
    **_listed(
        "no number, nos numbers, jan january, mar march, apr april, fig figure, p page pence, pp pages, ch chapter, "
        "min minutes minute, sec seconds, m meters million, g grams, v versus, oh zero, o zero oh, nought zero, "
        "half onetwo, quarter onefour, quarters four, thirds three, dot point, till until"
    ),
    **{filler: [""] for filler in ("uh", "um", "er", "erm", "hmm", "mhm")},  # a recogniser leaves them out
}
_RESPELLED = _listed(
    "grey gray, cheque check, cheques checks, tyre tire, tyres tires, plough plow, ploughed plowed, gaol jail, "
    "draught draft, kerb curb, storey story, storeys stories, pyjamas pajamas, aluminium aluminum, whisky whiskey, "
    "aeroplane airplane, moustache mustache, sulphur sulfur, judgement judgment, ageing aging, mum mom, "
    "manoeuvre maneuver, sceptical skeptical, practise practice, practised practiced, jewellery jewelry"
)
# Both texts go through these, so a rule that fits more words than it should does little harm.
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\w\w)our", "or"),
        (r"(?<=[iy])z(?=[eai])", "s"),
        (r"(?<=\w[tbg])re(?=s?$)", "er"),
        (r"(?<=\w[tbg])red$", "ered"),
        (r"(?<=\w)[ao]e(?=\w\w)", "e"),
        (r"(?<=\w\w)ogue", "og"),
        (r"(?<=[fct]en)c(?=e)", "s"),
        (r"(?<=gram)me", ""),
        (r"(?<=[ms]o)u(?=ld)", ""),
        (r"ll", "l"),
    ]
]


def as_spoken(words: list[Word], text: str, is_certain: bool) -> list[Word]:
    """Unless the text ``is_certain`` to be English, its numbers may still stand for words of another language."""
    spoken = list(_spoken(words, text))
    return [word._replace(room=0) if word.room else word for word in spoken] if is_certain else spoken


def _spoken(words: list[Word], text: str) -> Iterator[Word]:
    at = 0
    while at < len(words):
        word = words[at]
        is_money = word.sound in _MONEY
        if found := _amount(words, at + is_money, text):
            parts, at = found
            yield from _money(word, parts, text) if is_money else parts
        else:
            yield _word(word)
            at += 1


def _word(word: Word) -> Word:
    sound, *others = _SHORT.get(word.sound, [word.sound])
    others = [*others, *_MAYBE.get(word.sound, ())]
    if sound != word.sound:
        others.append(word.sound)
    return Word(_respelled(sound), word.start, word.end, (*word.readings, *map(_respelled, others)), word.room)


@lru_cache(1 << 16)
def _respelled(sound: str) -> str:
    sound = _RESPELLED.get(sound, [sound])[0]
    for pattern, replacement in _SPELLINGS:
        sound = pattern.sub(replacement, sound)
    return sound


def _money(sign: Word, parts: list[Word], text: str) -> list[Word]:
    """``$5.50`` is five dollars and fifty cents, or five fifty."""
    unit, small = _MONEY[sign.sound]
    parts[0] = parts[0]._replace(start=sign.start)

    def after(word: Word, name: str) -> Word:
        plural = name if name in ("pence", "yen", "sen", "paise") else f"{name}s"
        return Word(_respelled(plural), word.start, word.end, (_respelled(name), ""))

    if len(parts) == 3 and len(cents := text[parts[2].start : parts[2].end]) == 2:
        whole, point, rest = parts
        if not int(cents):
            return [whole, after(whole._replace(end=rest.end), unit)]
        rest = rest._replace(sound=digits_sound(str(int(cents))), readings=(rest.sound,))
        return [whole, after(whole, unit), point._replace(sound="and"), rest, after(rest, small)]
    return [*parts, after(parts[-1], unit)]


def _amount(words: list[Word], at: int, text: str) -> tuple[list[Word], int] | None:
    """A number with its decimals or its minutes, and the index of the word after it."""
    if not (found := _number(words, at, text)):
        return None
    number, at = found
    if at < len(words) and words[at].sound.isdecimal() and text[number.end - 1].isdecimal():
        between = text[number.end : words[at].start]
        if between == "." and (decimals := _number(words, at, text)):
            return [number, Word("point", number.end, number.end + 1, ("",)), decimals[0]], decimals[1]
        if between == ":" and words[at].sound == "00":
            return [number, words[at]._replace(sound="oclock", readings=("", "zerozero"))], at + 1
    return [number], at


def _number(words: list[Word], at: int, text: str) -> tuple[Word, int] | None:
    """The longest number that starts here. A year read in pairs is two of them."""

    def sound(index: int) -> str:
        """Nothing, past punctuation: ``twenty, one`` is two numbers."""
        if index >= len(words):
            return ""
        between = text[words[index - 1].end : words[index].start].strip(" \t\r\n\u00a0-‐‑") if index > at else ""
        return words[index].sound if not between or (between == "," and last >= 1000) else ""

    total = group = last = 0
    first = sound(at)
    has_article = first == "the" or (first == "a" and _CARDINALS.get(sound(at + 1), 0) >= 100)
    start = at + has_article
    end, digits = start, sound(start)
    if digits.isdecimal():
        end += 1
        group = int(digits) if len(digits) <= _MOST_DIGITS else 0
    elif digits not in _VALUES:
        return None
    while True:
        has_and = last >= 100 and sound(end) == "and"
        name = sound(end + has_and)
        if name not in _VALUES:
            break
        value = _VALUES[name]
        multiplies = value >= 100 and not has_and and (end == start or 0 < group < 10 * value)
        has_place = last >= 100 or (last >= 20 and value < 10)  # as five has after twenty
        if multiplies and value == 100:
            group = (group or 1) * 100
        elif multiplies:
            total, group = total + (group or 1) * value, 0
        elif value < 100 and (end == start or (value and has_place)):
            group += value
        else:
            break
        end += has_and + 1
        last, digits = value, str(total + group)
        if name not in _CARDINALS:  # an ordinal or a decade is a number's last word
            break
    if sound(end) in ("st", "nd", "rd", "th", "s") and text[words[end - 1].end : words[end].start] in ("", "'", "’"):
        end += 1
    if first == "the" and sound(end - 1) not in (*_ORDINALS, "st", "nd", "rd", "th"):
        # It is a part of an ordinal only, as VIII is read "the eighth".
        return None
    written = words[start]
    readings = written.readings if end == start + 1 else ()
    return Word(digits_sound(digits), words[at].start, words[end - 1].end, readings, written.room), end
