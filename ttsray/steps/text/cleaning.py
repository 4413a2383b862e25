"""The steps that a recipe lists under ``text.clean``."""

import contextlib
import json
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from ttsray.core.errors import UsageError
from ttsray.steps.text import espeak

CORPUS_PINYIN = "corpus_pinyin"
PINYIN_COLUMN = "pinyin"
_ESPEAK = "espeak"

# Order matters: the rule for " ," also sees the commas that the rules before it wrote.
_PUNCTUATION = {"...": ", ", "…": ", ", ":": ",", " - ": ", ", ";": ", ", "—": "-", "–": "-", " ,": ","}
_TURBO_PUNCTUATION = {old: new for old, new in _PUNCTUATION.items() if old not in ("...", " - ", ";")}
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")


def _collapse_spaces(text: str) -> str:
    return " ".join(text.split())


def _punctuation(rules: dict[str, str], text: str, endings: str = ".!?-,") -> str:
    if not text:
        return text  # Chatterbox puts a canned sentence here, which no clip says
    first = text[0].upper() if text[0].islower() else text[0]
    text = _collapse_spaces(first + text[1:])
    for old, new in rules.items():
        text = text.replace(old, new)
    text = text.translate(_STRAIGHT_QUOTES).rstrip(" ")
    return text if text.endswith(tuple(endings)) else f"{text}."


def _pinyin(text: str) -> str:
    from pypinyin import Style, lazy_pinyin

    return " ".join(lazy_pinyin(text, style=Style.TONE3, neutral_tone_with_five=True))


STEPS: dict[str, Callable[[str], str]] = {
    "punctuation": partial(_punctuation, _PUNCTUATION),
    "turbo_punctuation": partial(_punctuation, _TURBO_PUNCTUATION),
    "multilingual_punctuation": partial(_punctuation, _PUNCTUATION, endings=".!?-,、，。？！"),
    "lower": str.lower,
    "collapse_spaces": _collapse_spaces,
    "nfc": partial(unicodedata.normalize, "NFC"),
    "nfd": partial(unicodedata.normalize, "NFD"),
    "nfkc": partial(unicodedata.normalize, "NFKC"),
    "nfkd": partial(unicodedata.normalize, "NFKD"),
    "pinyin": _pinyin,
    CORPUS_PINYIN: _pinyin,  # for the rows that have none of their own
}


def espeak_voice(step: str) -> str | None:
    """Of the step ``espeak`` or ``espeak:VOICE``. None for any other."""
    name, _, voice = step.partition(":")
    return (voice.replace("_", "-") or "en-us") if name in (_ESPEAK, f"{_ESPEAK}_ng") else None


def parse_steps(value: object) -> list[str]:
    """Step names from a list, or from one string with commas between them."""
    parts = value if isinstance(value, list | tuple) else [] if value is None else [value]
    names = [name for part in parts for name in str(part).lower().replace("-", "_").replace(",", " ").split()]
    names = [f"{_ESPEAK}:{voice}" if (voice := espeak_voice(name)) else name for name in names]
    for name in names:
        if name not in STEPS and not espeak_voice(name):
            known = ", ".join([*STEPS, _ESPEAK, f"{_ESPEAK}:VOICE"])
            raise UsageError(f"There is no cleaning step {name!r}. The steps are {known}.")
    if CORPUS_PINYIN in names[1:]:
        raise UsageError(f"{CORPUS_PINYIN} replaces the whole text, so it must be the first cleaning step.")
    return names


def clean_text(text: str, steps: Sequence[str], own_pinyin: str | None = None) -> str:
    return clean_rows({"text": [text], PINYIN_COLUMN: [own_pinyin]}, steps)[0]


def check_columns(names: Collection[str], steps: Sequence[str]) -> None:
    """Refuse steps that lack a column, or a program."""
    for voice in filter(None, map(espeak_voice, steps)):
        if not espeak.has_voice(voice):
            raise UsageError(f"espeak-ng has no voice {voice!r}. Choose a language from: espeak-ng --voices")
    if CORPUS_PINYIN in steps and PINYIN_COLUMN not in names:
        raise UsageError(
            f"The cleaning step {CORPUS_PINYIN} needs a column named {PINYIN_COLUMN}, and the source has none. "
            f"Use the step pinyin to work it out from the characters."
        )


def clean_rows(batch: Mapping[str, Sequence[Any]], steps: Sequence[str]) -> list[str]:
    texts = [text or "" for text in batch["text"]]
    for step in steps:
        if voice := espeak_voice(step):
            texts = espeak.phonemes(texts, voice)
        elif step == CORPUS_PINYIN and batch.get(PINYIN_COLUMN):
            own = (_collapse_spaces(_spelled(pinyin) or "") for pinyin in batch[PINYIN_COLUMN])
            texts = [pinyin or _pinyin(text) for text, pinyin in zip(texts, own, strict=True)]
        else:
            texts = list(map(STEPS[step], texts))
    return texts


def clean_table(rows: pa.Table, steps: Sequence[str]) -> list[str]:
    return clean_rows(
        rows.select([name for name in ("text", PINYIN_COLUMN) if name in rows.column_names]).to_pydict(), steps
    )


def _spelled(pinyin: object) -> str | None:
    """A JSON manifest may hold the syllables as a list, which is carried as JSON text."""
    if isinstance(pinyin, str) and pinyin.startswith('["'):
        with contextlib.suppress(ValueError):
            return " ".join(map(str, json.loads(pinyin)))
    return None if pinyin is None else str(pinyin)
