"""The words of an exported clip, with times that count from the start of its file."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.clips.splitting import WORD_COLUMNS
from ttsray.targets.clips.texts import SPOKEN_WORDS

COLUMNS = ("id", "text", SPOKEN_WORDS, *WORD_COLUMNS)


class TimedWord(NamedTuple):
    word: str
    start: float
    end: float


def timed_words(clip: ExportClip, row: Mapping[str, Any]) -> list[TimedWord]:
    """As they were said, from those of ``COLUMNS`` that the clip's row has. None if the times are of another text.

    Joined by spaces they give the text, so what is written without a space is one word.
    """
    written, starts_s, ends_s = (row[name] or [] for name in WORD_COLUMNS)
    text = row["text"] or ""
    if "".join(text.split()) != "".join("".join(written).split()):
        return []
    words: list[TimedWord] = []
    is_piece, place = clip.id != row["id"], 0
    for word, said, start_s, end_s in zip(written, row.get(SPOKEN_WORDS) or written, starts_s, ends_s, strict=True):
        is_joined = text.startswith(word, place)
        place = text.find(word, place) + len(word)
        start_s, end_s = start_s - clip.trim_start_s, end_s - clip.trim_start_s
        if is_piece and not 0 <= (start_s + end_s) / 2 <= clip.duration_s:
            continue
        if is_joined and words:
            before = words.pop()
            said, start_s = before.word + said, before.start
        words.append(TimedWord(said, _within(clip, start_s), _within(clip, end_s)))
    return words


def _within(clip: ExportClip, time_s: float) -> float:
    return min(max(round(time_s, 3), 0.0), clip.duration_s)
