"""What the columns of a table without a header are, judged from many rows. A real doubt is a refusal."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ttsray.core.errors import UsageError
from ttsray.core.wording import shorten
from ttsray.sources.listing import NotAManifest, Request
from ttsray.sources.names import is_media
from ttsray.sources.tables.columns import NUMBER, ColumnCells, is_prose, same_sentence, share
from ttsray.sources.tables.spare_columns import why_no_speaker, why_no_text

COLUMN_ORDERS = {
    "ljspeech": ["audio", "raw_text", "text"],
    "vits": ["audio", "speaker", "text"],
    "styletts2": ["audio", "text", "speaker"],
    "gpt-sovits": ["audio", "speaker", "language", "text"],
    "aishell3": ["audio", "text"],
}
AISHELL_LABELS = ["audio", "pinyin", "text"]

_LONGEST_SPEAKER = 130  # characters; Common Voice has hashes of 128
_DECIMAL = re.compile(r"\d+[.,](?!0$)\d+")
_LIST = re.compile(r"\[[\d\s,]*\]|\{.*\}")
_LANGUAGE = re.compile(r"(en|zh|ja|jp|ko|kr|yue|es|fr|de|it|pt|ru|nl|pl|ar|hi|tr|vi|th)([-_]\w{2,6})?", re.IGNORECASE)
_PINYIN = re.compile(r"[a-zü]+[1-5]")
_MARKED_PINYIN = re.compile(r"([a-zü]+[1-5] |[%$] )+\$")


def split_pinyin(text: str) -> tuple[str, str] | None:
    """AISHELL-3's ``你 ni2 好 hao3`` as characters and syllables; None for any other text."""
    tokens = text.split()
    if not tokens or len(tokens) % 2 or tokens[0].isascii() or not all(map(_PINYIN.fullmatch, tokens[1::2])):
        return None
    return "".join(tokens[::2]), " ".join(tokens[1::2])


@dataclass
class Guess:
    names: list[str]
    notes: list[str] = field(default_factory=list)
    lacks_text: str | None = None
    """What stands in the text's place."""


def guess_columns(rows: Sequence[Sequence[str]], request: Request, more: Callable[[int], ColumnCells]) -> Guess:
    """A name for each column of rows of equal width. ``more`` reads a column far beyond these rows."""
    columns = list(zip(*rows, strict=True))
    audio = next((index for index, column in enumerate(columns) if share(is_media, column) > 0.5), 0)
    names = {audio: "audio"}
    third_is_language = audio == 0 and len(columns) == 4 and share(_LANGUAGE.fullmatch, columns[2]) > 0.9
    if third_is_language and share(is_prose, columns[1]) <= share(is_prose, columns[3]):
        return Guess(COLUMN_ORDERS["gpt-sovits"])
    if audio == 0 and len(columns) == 3 and share(_MARKED_PINYIN.fullmatch, columns[1]) > 0.9:
        return Guess(AISHELL_LABELS)
    if len(set(columns[audio])) < len(rows):  # clips that share a recording
        first = next((i for i in range(len(columns) - 1) if _are_times(columns[i], columns[i + 1])), None)
        if first is not None and len(columns) >= 4:
            names |= {first: "start", first + 1: "end"}
    if audio and 0 not in names and len(columns) > 2 and _is_key(columns[0], columns[audio]):
        names[0] = "id"
    free = [index for index in range(len(columns)) if index not in names]
    if not free and request.need_text:
        raise NotAManifest(f"{request.location} lists audio but no text. That suits only --recipe rvc.")
    if free and (request.need_text or len(free) > 1 or not _is_label(columns[free[0]])):
        names |= _name_the_rest({index: columns[index] for index in free}, names, rows[0], request)
    guess = Guess([names.get(index, f"column_{index + 1}") for index in range(len(columns))])
    spare = [index for index in free if index not in names and any(columns[index])]
    if "text" in guess.names:
        spare += _vet_text(guess, columns)
    texts = columns[guess.names.index("text")] if "text" in guess.names else None
    for index in sorted(spare):
        if _mean_length(columns[index]) >= _LONGEST_SPEAKER:
            continue
        cause = why_no_speaker(columns[index], columns[audio], texts, functools.partial(more, index))
        if not cause:
            guess.names[index] = "speaker"
            break
        fix = _fix(guess, index, "speaker")
        guess.notes.append(f"column {index + 1} {cause}, so it is no speaker. If it is, {fix}")
    for index, name in enumerate(guess.names):
        if not name:
            fix = _fix(guess, index, "NAME")
            guess.notes.append(f"column {index + 1} holds lists and is left out. To carry it, {fix}")
    return guess


def _vet_text(guess: Guess, columns: Sequence[ColumnCells]) -> list[int]:
    """Take the role of text from a column that nobody would say, and return that column."""
    index = guess.names.index("text")
    if kind := why_no_text(columns[index]):
        guess.lacks_text = f"column {index + 1} seems to hold {kind}. If it is the text, {_fix(guess, index, 'text')}"
        guess.notes.append(guess.lacks_text)
        guess.names = [f"column_{n}" if name.endswith("text") else name for n, name in enumerate(guess.names, 1)]
        return [index] if "speaker" in kind else []
    if 2 * len(set(columns[index])) <= len(columns[index]) and share(is_prose, columns[index]) == 0:
        guess.notes.append(f"the text, column {index + 1}, repeats a few words: it may hold speakers or labels")
    return []


def _fix(guess: Guess, index: int, role: str) -> str:
    names = [role if place == index else name or "-" for place, name in enumerate(guess.names)]
    return f"add --columns {','.join(names)}"


def _name_the_rest(
    free: dict[int, ColumnCells], known: dict[int, str], first: ColumnCells, request: Request
) -> dict[int, str]:
    names = {}
    filled = [index for index in free if any(free[index])] or [min(free)]
    if len(free) == 2 and len(filled) == 1:  # id|text| and id||text
        return {index: "text" if index in filled else "raw_text" for index in free}
    for index in filled[:-1]:
        if index + 1 in filled and _are_twins(free[index], free[index + 1]):
            names = {index: "raw_text", index + 1: "text"}
            break
    for index in reversed(filled):
        column = free[index]
        if index in names or (not names and len(filled) == 1):
            continue
        if _is_duration(column, is_last=index == max(free)):
            names[index] = f"column_{index + 1}" if "duration" in names.values() else "duration"
        elif share(_LIST.fullmatch, column) > 0.9:
            names[index] = ""
    rest = [index for index in filled if index not in names] or [min(filled)]
    if "text" not in names.values():
        text = _text_column({index: free[index] for index in rest})
        if text is None:
            raise _ambiguous(rest, known | names, first, request)
        names[text] = "text"
    for index in rest:
        if index not in names and share(_LANGUAGE.fullmatch, free[index]) == 1:
            names[index] = "language"
            break
    return names


def _text_column(columns: dict[int, ColumnCells]) -> int | None:
    """The one column that reads as speech while the others read as labels."""
    best, *others = sorted(columns, key=lambda i: (share(is_prose, columns[i]), _mean_length(columns[i])), reverse=True)
    text = columns[best]

    def is_clearly_a_label(column: ColumnCells) -> bool:
        if share(is_prose, text) - share(is_prose, column) >= 0.5 and share(is_prose, column) < 0.3:
            return True
        if share(str.isdigit, column) == 1 and share(is_prose, text) > 0:
            return True
        repeats_more = len(set(column)) < len(set(text))
        is_much_shorter = _mean_length(text) > 2 * _mean_length(column)
        return repeats_more and is_much_shorter and _is_label(column) and share(is_prose, text) > 0.5

    if all(is_clearly_a_label(columns[index]) for index in others):
        return best
    # One-word texts, beside speaker numbers that repeat.
    words = [index for index in columns if share(str.isdigit, columns[index]) < 1]
    if len(words) == 1 and all(len(set(columns[i])) < len(set(columns[words[0]])) for i in columns if i != words[0]):
        return words[0]
    return None


def _are_twins(raw: ColumnCells, normalised: ColumnCells) -> bool:
    """Whether two columns are one transcript, as written and as spoken."""
    pairs = [pair for pair in zip(raw, normalised, strict=True) if all(pair)][:100]
    if not pairs:
        return min(share(is_prose, raw), share(is_prose, normalised)) >= 0.5
    return fmean(same_sentence(*pair) for pair in pairs) >= 0.5


def _is_duration(column: ColumnCells, is_last: bool) -> bool:
    """Before the text, ``4.0`` is a speaker's number as a spreadsheet saves it."""
    decimal = _DECIMAL.fullmatch if not is_last else re.compile("[.,]").search
    return share(NUMBER.fullmatch, column) > 0.9 and share(decimal, column) > 0.3


def _are_times(starts: ColumnCells, ends: ColumnCells) -> bool:
    if not all(map(NUMBER.fullmatch, (*starts, *ends))) or not any(map(_DECIMAL.fullmatch, starts)):
        return False
    return all(float(a.replace(",", ".")) < float(b.replace(",", ".")) for a, b in zip(starts, ends, strict=True))


def _is_label(column: ColumnCells) -> bool:
    return _mean_length(column) < 30 and (share(is_prose, column) == 0 or 2 * len(set(column)) <= len(column))


def _is_key(column: ColumnCells, audio: ColumnCells) -> bool:
    """Whether a column before the audio holds the clips' ids."""
    named = fmean(bool(cell) and cell in path for cell, path in zip(column, audio, strict=True)) > 0.9
    return len(set(column)) == len(column) and share(is_prose, column) == 0 and (named or len(column) >= 20)


def _mean_length(column: ColumnCells) -> float:
    return fmean(map(len, column))


def _ambiguous(doubtful: list[int], names: dict[int, str], first: ColumnCells, request: Request) -> UsageError:
    readings = []
    for text in reversed(doubtful[:4]):
        other = next(index for index in doubtful if index != text)
        reading = names | {text: "text", other: "-" if len(first[other].split()) > 3 else "speaker"}
        option = ",".join(reading.get(index) or "-" for index in range(len(first)))
        speaker = f", the speaker {shorten(first[other], 40)!r}" if reading[other] == "speaker" else ""
        readings.append(f"\n  --columns {option}   the first text is {shorten(first[text], 40)!r}{speaker}")
    return UsageError(
        f"The columns of {request.location} can be read in more than one way. Say which:{''.join(readings)}"
    )
