"""A written word as the parts that may be said in several ways, each with its rival readings."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ttsray.steps.words.expressions import AMOUNT, EXPRESSION, LETTER, SIGN, readings_of
from ttsray.steps.words.numerals import Numerals, distinct
from ttsray.text.wordmatch.splitting import roman_digits
from ttsray.text.words import FULL_STOPS

_LONGEST_ABBREVIATION = 4
_SHORT_FORM_BIAS = 9.0  # in log-probability: Whisper has learnt to write "Mr." for the sound of "mister"

# Whisper writes these short too, so its hearing does not give the long form.
_ABBREVIATIONS = {
    "en": "mr mister; mrs missus; ms miz/miss; messrs messieurs; dr doctor/drive; st saint/street; prof professor; "
    "rev reverend; hon honorable; capt captain; col colonel; gen general; lt lieutenant; maj major; sgt sergeant; "
    "gov governor; jr junior; sr senior; esq esquire; mt mount; ft fort; co company; ltd limited; vs versus; "
    "etc et cetera; no number; vol volume; e.g for example; i.e that is",
    "de": "dr Doktor; hr Herr; nr Nummer; st Sankt; str Straße; bzw beziehungsweise; usw und so weiter; ca circa; "
    "prof Professor; z.b zum Beispiel; d.h das heißt",
    "es": "sr señor; sra señora; srta señorita; dr doctor; dra doctora; d don; ud usted; uds ustedes; etc etcétera",
    "fr": "m monsieur; mm messieurs; mme madame; mlle mademoiselle; dr docteur; st saint; ste sainte; etc et cetera",
    "it": "sig signor/signore; dott dottor/dottore; prof professor/professore; ecc eccetera",
    "pt": "sr senhor; sra senhora; dr doutor; dra doutora; etc et cetera",
    "ru": "г года/году/год/город; ул улица/улице; руб рублей/рубля; т.е то есть; т.д так далее",
}
_LETTERS = re.compile(rf"(\W*)({LETTER}+(?:[./]{LETTER})?)(\.?)(\W*|['’]s\W*)")
_VOWEL = re.compile("[aeiouy]", re.IGNORECASE)


class Choice(NamedTuple):
    """A part of a word. With no rivals and nothing to hear, it is said as it is ``written``."""

    written: str
    rivals: Sequence[str] = ()
    handicap: float | None = None
    """If it may be said as it is written: by how much Whisper must prefer that to the rivals."""
    fits: Callable[[str], bool] | None = None
    """Which words it may stand for, should Whisper hear one here."""


def choices(words: Sequence[str], numerals: Numerals | None) -> list[list[Choice]]:
    """For each word. Without the language's ``numerals``, only an abbreviation that Whisper hears has rivals."""
    words = _with_signs_after_scales(words, numerals) if numerals else list(words)
    found = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if (letters := _LETTERS.fullmatch(word)) and not EXPRESSION.search(word):
            found.append(_of_letters(letters, before, after, numerals))
        elif numerals:
            found.append(list(_of_numbers(word, numerals, numerals.is_month(before) or numerals.is_month(after))))
        else:
            found.append([Choice(word)])
    return found


def _with_signs_after_scales(written: Sequence[str], numerals: Numerals) -> list[str]:
    """``$5 million`` is said as ``5 million $``."""
    words = list(written)
    for place in range(len(words) - 1):
        money = re.fullmatch(rf"(\W*?)({SIGN})\s?({AMOUNT})", words[place])
        scale = re.match(r"\w+", words[place + 1])
        if money and scale and scale[0].casefold() in numerals.scale_words:
            words[place] = money[1] + money[3]
            words[place + 1] = scale[0] + money[2] + words[place + 1][scale.end() :]
    return words


def _of_letters(word: re.Match[str], before: str, after: str, numerals: Numerals | None) -> list[Choice]:
    """The word may be an abbreviation, a unit or a Roman numeral."""
    opening, core, stop, closing = word.groups()
    rivals = _long_forms(core, stop, before, after, numerals) if numerals else []
    digits = _roman(core, before, is_last=bool(stop + closing))
    if numerals and digits and not rivals:
        return [Choice(opening), _of_roman(core, digits, numerals), Choice(stop + closing)]
    if numerals and not rivals and _may_be_heading(core, before, after) and (digits := roman_digits(core)):
        numeral = _of_roman(core, digits, numerals)._replace(handicap=0)  # or a pronoun, or an initial
        return [Choice(opening), numeral, Choice(stop + closing)]

    is_inside_sentence = bool(after) and (core[0].isupper() or not after[0].isupper())
    may_be_short = bool(stop) and is_inside_sentence and len(core) <= _LONGEST_ABBREVIATION
    if not (rivals or may_be_short):
        return [Choice(word[0])]
    # An abbreviation's stop goes with it, unless it also ends the sentence.
    written, rest = (core + stop, closing) if is_inside_sentence or closing else (core, stop)
    may_be_word = not stop and (len(core) == 1 or _VOWEL.search(core))  # the "mi" after a number
    fits = (lambda heard: _abbreviates(core, heard)) if may_be_short else None
    return [Choice(opening), Choice(written, rivals, 0 if may_be_word else _SHORT_FORM_BIAS, fits), Choice(rest)]


def _long_forms(core: str, stop: str, before: str, after: str, numerals: Numerals) -> list[str]:
    forms = []
    if before[-1:].isdecimal():
        forms += [template.replace("{}", "") for template in numerals.units.get(core, ())]
    looks_short = bool(stop) or (core.istitle() and not _VOWEL.search(core))
    if core.lower() == "no":  # which also ends many sentences
        looks_short = after[:1].isdecimal()
    if looks_short:
        forms += _listed_forms(core.lower(), numerals.code)
    return [form[0].upper() + form[1:] if core.istitle() else form for form in distinct(forms) if form]


def _listed_forms(abbreviation: str, code: str) -> list[str]:
    for entry in _ABBREVIATIONS.get(code, "").split("; "):
        short, _, long = entry.partition(" ")
        if short == abbreviation:
            return long.split("/")
    return []


def _abbreviates(short: str, long: str) -> bool:
    short, long = short.casefold(), long.casefold()
    letters = iter(long)
    return len(long) > len(short) and long[0] == short[0] and all(letter in letters for letter in short)


def _roman(core: str, before: str, is_last: bool) -> str | None:
    """A single letter may be a numeral only after a name. ``I`` is far more often a word, as in ``Then I went``."""
    if len(core) > 1:
        return roman_digits(core)
    follows_name = before.isalpha() and before[0].isupper()
    is_likely = core in "VX" or (core == "I" and (is_last or before == "War" or len(before) > _LONGEST_ABBREVIATION))
    return roman_digits(core) if follows_name and is_likely else None


def _may_be_heading(core: str, before: str, after: str) -> bool:
    """As the number of a poem is: between the end of one sentence and the start of another."""
    follows_a_sentence = not before or before.endswith(FULL_STOPS)
    return core in ("I", "V", "X") and follows_a_sentence and after != "I" and not after[:1].islower()


def _of_roman(written: str, digits: str, numerals: Numerals) -> Choice:
    ordinals = numerals.ordinals(digits)
    rivals = [numerals.counts(digits)[0], *ordinals]
    if numerals.code == "en":
        rivals += [f"the {form}" for form in ordinals]
    is_certain = len(written) > 1 and set(written) <= set("IVX") and written not in ("IV", "XX", "XXX")
    return Choice(written, distinct(rivals), None if is_certain else _SHORT_FORM_BIAS)


def _of_numbers(word: str, numerals: Numerals, is_day: bool) -> Iterator[Choice]:
    end = 0
    for match in EXPRESSION.finditer(word):
        yield Choice(word[end : match.start()])
        end = match.end()
        if match["dash"]:
            yield Choice(match[0], handicap=_SHORT_FORM_BIAS, fits=str.isalpha)
        elif match["symbol"]:
            yield Choice(match[0], [numerals.conjunction] if match[0] == "&" else [], fits=str.isalpha)
        else:
            yield Choice(match[0], readings_of(match, numerals, is_day=is_day))
    yield Choice(word[end:])
