"""The steps that a recipe lists under ``text.clean``."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from ttsray.core.errors import Rejection, UsageError
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.steps.text import espeak
from ttsray.text.language_id import language_of
from ttsray.text.languages import code_or_label
from ttsray.text.words import SPOKEN_TEXT

CORPUS_PINYIN = "corpus_pinyin"
PINYIN_COLUMN = "pinyin"
ESPEAK = "espeak"
_NAME_A_VOICE = f"Name a voice, as in {ESPEAK}:en-us"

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
    """Of the step ``espeak:VOICE``. None for any other."""
    name, _, voice = step.partition(":")
    return voice.replace("_", "-") if name == ESPEAK and voice else None


def listed(value: object) -> list[str]:
    """The words of a setting that is a list, or one string with commas between them."""
    if value is None:
        return []
    parts = value if isinstance(value, list | tuple) else [value]
    return ",".join(map(str, parts)).replace(",", " ").split()


def _step_name(typed: str) -> str:
    name = re.sub(f"^{ESPEAK}_ng|^{ESPEAK}:$", ESPEAK, typed.lower().replace("-", "_"))
    voice = espeak_voice(name)
    return f"{ESPEAK}:{voice}" if voice else name


def parse_steps(value: object) -> list[str]:
    names = list(map(_step_name, listed(value)))
    for name in names:
        if name not in (*STEPS, ESPEAK) and not espeak_voice(name):
            known = ", ".join([*STEPS, ESPEAK, f"{ESPEAK}:VOICE"])
            raise UsageError(f"There is no cleaning step {name!r}. The steps are {known}.")
    if CORPUS_PINYIN in names[1:]:
        raise UsageError(f"{CORPUS_PINYIN} replaces the whole text, so it must be the first cleaning step.")
    return names


def clean_text(text: str, steps: Sequence[str], own_pinyin: str | None = None, language: str | None = None) -> str:
    return clean_rows({"text": [text], PINYIN_COLUMN: [own_pinyin], "language": [language]}, steps)[0]


def check_columns(names: Collection[str], steps: Sequence[str]) -> None:
    """Refuse steps that lack a column, or a program."""
    if ESPEAK in steps:
        espeak.program()
    for voice in filter(None, map(espeak_voice, steps)):
        if not espeak.has_voice(voice):
            raise UsageError(f"espeak-ng has no voice {voice!r}. Choose a language from: espeak-ng --voices")
    if CORPUS_PINYIN in steps and PINYIN_COLUMN not in names:
        raise UsageError(
            f"The cleaning step {CORPUS_PINYIN} needs a column named {PINYIN_COLUMN}, and the source has none. "
            f"Use the step pinyin to work it out from the characters."
        )


def clean_rows(batch: Mapping[str, Sequence[Any]], steps: Sequence[str]) -> list[str]:
    """A row's ``spoken_text`` takes the place of its ``text``, if the batch has it."""
    forms = zip(batch.get(SPOKEN_TEXT, batch["text"]), batch["text"], strict=True)
    texts = [spoken or written or "" for spoken, written in forms]
    for step in steps:
        if voice := espeak_voice(step):
            texts = espeak.phonemes(texts, voice)
        elif step == ESPEAK:
            texts = _phonemes(texts, _languages(batch))
        elif step == CORPUS_PINYIN and batch.get(PINYIN_COLUMN):
            own = (_collapse_spaces(_spelled(pinyin) or "") for pinyin in batch[PINYIN_COLUMN])
            texts = [pinyin or _pinyin(text) for text, pinyin in zip(texts, own, strict=True)]
        else:
            texts = list(map(STEPS[step], texts))
    return texts


def clean_table(rows: pa.Table, steps: Sequence[str]) -> list[str]:
    names = [name for name in ("text", SPOKEN_TEXT, "language", PINYIN_COLUMN) if name in rows.column_names]
    return clean_rows(rows.select(names).to_pydict(), steps)


def columns_read(steps: Sequence[str]) -> list[str]:
    pinyin = [PINYIN_COLUMN] if CORPUS_PINYIN in steps else []
    language = ["language", LANGUAGE_CODE] if ESPEAK in steps else []
    return ["text", *pinyin, *language]


def clean_or_reject(batch: Mapping[str, Sequence[Any]], steps: Sequence[str]) -> list[str | Rejection]:
    """For a step that reads ``columns_read``."""
    if ESPEAK not in steps:
        return list(clean_rows(batch, steps))
    batch = {LANGUAGE_CODE: batch["language"], **batch}  # a run gives no code where a step makes the language
    texts = clean_rows(batch, steps)
    return [_voice_fault(language) or text for text, language in zip(texts, _languages(batch), strict=True)]


def _voice_fault(language: str | None) -> Rejection | None:
    if not language:
        return Rejection("no_language", f"it names no language, and its text does not tell one. {_NAME_A_VOICE}")
    if not espeak.voice_for(language):
        return Rejection("unknown_language", f"espeak-ng has no voice for {language!r}")
    return None


def _languages(batch: Mapping[str, Sequence[Any]]) -> list[str | None]:
    """Each row's label, or else the language that a run found for it. Outside a run, these texts must tell it."""
    labels = [code_or_label(label) and label for label in batch.get("language") or [None] * len(batch["text"])]
    if all(labels) or LANGUAGE_CODE in batch:
        return [label or code for label, code in zip(labels, batch.get(LANGUAGE_CODE, labels), strict=True)]
    told = language_of(text or "" for text, label in zip(batch["text"], labels, strict=True) if not label)
    if not told:
        raise UsageError(f"The cleaning step {ESPEAK} cannot tell the language of the text. {_NAME_A_VOICE}")
    return [label or told for label in labels]


def _phonemes(texts: list[str], languages: list[str | None]) -> list[str]:
    """Empty for a text with no voice."""
    voices = [espeak.voice_for(language) if language else None for language in languages]
    spoken: dict[int, str] = {}
    for voice in filter(None, set(voices)):
        rows = [row for row, own in enumerate(voices) if own == voice]
        spoken |= dict(zip(rows, espeak.phonemes([texts[row] for row in rows], voice), strict=True))
    return [spoken.get(row, "") for row in range(len(texts))]


def _spelled(pinyin: object) -> str | None:
    """A JSON manifest may hold the syllables as a list, which is carried as JSON text."""
    if isinstance(pinyin, str) and pinyin.startswith('["'):
        with contextlib.suppress(ValueError):
            return " ".join(map(str, json.loads(pinyin)))
    return None if pinyin is None else str(pinyin)
