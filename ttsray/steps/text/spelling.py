"""How Chatterbox Multilingual respells four languages, each with a package that the user installs.

Where one is missing, Chatterbox only logs a warning and gives other ids. Here that is refused.
"""

import functools
import importlib.util
import json
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ttsray.core.errors import UsageError
from ttsray.text.languages import LANGUAGES

Respell = Callable[[str], str]


def _chinese_words() -> Respell:
    from spacy_pkuseg import pkuseg

    segmenter = pkuseg()
    return lambda text: " ".join(segmenter.cut(text))


def _japanese_readings() -> Respell:
    import pykakasi

    converter = pykakasi.kakasi()

    def read(written: str, hiragana: str) -> str:
        if not any("\u4e00" <= char <= "\u9fff" for char in written):
            return written
        return f" {hiragana}" if hiragana.startswith(("は", "へ")) else hiragana  # or it would pass for a particle

    def respell(text: str) -> str:
        readings = (read(part["orig"], part["hira"]) for part in converter.convert(text))
        return unicodedata.normalize("NFKD", "".join(readings))

    return respell


def _hebrew_vowels() -> Respell:
    from dicta_onnx import Dicta

    return Dicta().add_diacritics


def _russian_stress() -> Respell:
    from russian_text_stresser.text_stresser import RussianTextStresser

    return RussianTextStresser().stress_text


class _Helper(NamedTuple):
    module: str
    install: str
    start: Callable[[], Respell]


HELPERS = {
    "he": _Helper("dicta_onnx", "pip install dicta-onnx", _hebrew_vowels),
    "ja": _Helper("pykakasi", "pip install pykakasi (it is under the GPL)", _japanese_readings),
    "ru": _Helper("russian_text_stresser", "the instructions of the project russian-text-stresser", _russian_stress),
    "zh": _Helper("spacy_pkuseg", "pip install spacy-pkuseg", _chinese_words),
}


def require_helper(tag: str) -> None:
    if tag in HELPERS and importlib.util.find_spec(HELPERS[tag].module) is None:
        raise _refusal(tag, f"is not installed. Install it on every node, with {HELPERS[tag].install}")


@functools.cache
def helper(tag: str) -> Respell:
    require_helper(tag)
    try:
        return HELPERS[tag].start()
    except (ImportError, OSError, TypeError) as error:  # some releases of dicta_onnx want a path that is not given
        raise _refusal(tag, f"does not start as Chatterbox calls it ({error})") from error


def _refusal(tag: str, problem: str) -> UsageError:
    return UsageError(
        f"Chatterbox Multilingual spells {LANGUAGES[tag]} with the package {HELPERS[tag].module}, which {problem}. "
        f"Without it Chatterbox gives other ids. If it will run that way, add --set text.without_helper={tag}."
    )


def read_cangjie(data: bytes, name: str) -> dict[str, str]:
    """Each character's tokens: one for each letter of its code, then for each digit of its rank among that code's."""
    sharing: Counter[str] = Counter()
    ranks: dict[tuple[str, str], int] = {}
    tokens = {}
    try:
        for entry in json.loads(data):
            char, code, *_ = entry.split("\t")
            rank = ranks.setdefault((char, code), sharing[code])
            sharing[code] += 1
            if len(char) == 1 and unicodedata.category(char) == "Lo":
                tokens[char] = "".join(f"[cj_{letter}]" for letter in f"{code}{rank or ''}.")
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"{name} is no JSON list of a character, a tab and its Cangjie code ({error}).") from error
    return tokens
