"""The clips that the page shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttsray.core.rows import AUDIO_REF_COLUMNS, RESERVED_COLUMNS
from ttsray.core.wording import counted, printable, shorten
from ttsray.report.excerpts import Excerpt, Excerpts
from ttsray.steps.speech.playback import players
from ttsray.store.audit.rows import BANDWIDTH, SNR
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import fetch
from ttsray.text.wordmatch import differences

_VALUES_SHOWN = 12
_TEXT_SHOWN = 600
_HEARD = ("transcript_fault", "asr_text", "asr_language")
_SHOWN_ELSEWHERE = {*RESERVED_COLUMNS, *_HEARD, "cer", SNR, BANDWIDTH}

Marked = list[tuple[str, bool]]
"""A text in pieces. Those that differ from another text are marked, and an empty one stands for words that it lacks."""


@dataclass(frozen=True)
class ShownClip:
    id: str
    speaker: str
    text: Marked
    heard: Marked
    """By the recogniser, where the transcript is wrong."""
    duration_s: float
    sound: Excerpt
    values: list[tuple[str, str]]
    """What steps gave as single numbers and strings."""


def load_clips(
    dataset: StoredDataset, shown: Sequence[int], excerpts: Excerpts
) -> tuple[dict[int, ShownClip], list[str]]:
    """``shown`` lists a row each time that the page embeds it, the most wanted first. Also gives warnings."""
    made = (name for name, column in dataset.columns.items() if not column.shape and column.dtype != "strings")
    scalars = [name for name in made if name not in _SHOWN_ELSEWHERE and not name.startswith("asr_")][:_VALUES_SHOWN]
    heard = [name for name in _HEARD if name in dataset.columns]
    wanted = ("id", "speaker", "text", "duration_s", "audio_stamp", *AUDIO_REF_COLUMNS, *scalars, *heard)
    rows = _rows(dataset, shown, [name for name in dataset.schema().names if name in wanted])
    sounds = dict(zip(rows, excerpts.of_rows(list(rows.values())), strict=True))
    clips = {}
    for number in dict.fromkeys(shown):
        row = rows[number]
        sound = excerpts.fitted(sounds[number], shown.count(number))
        values = [(name, _value_text(row[name])) for name in scalars if row[name] is not None]
        speaker = shorten(row.get("speaker") or "")
        clips[number] = ShownClip(shorten(row["id"], 200), speaker, *_texts(row), row["duration_s"], sound, values)
    faults = [sound.note for sound in sounds.values() if not sound.mp3_base64]
    if not faults:
        return clips, []
    warning = f"{len(faults)} of the page's {counted(len(clips), 'clip')} had no audio to read. {printable(faults[0])}"
    return clips, [warning]


def decode_clips(
    dataset: StoredDataset, rows: Sequence[int], excerpts: Excerpts
) -> dict[int, list[tuple[str, Excerpt]]]:
    """For each row, each codec's title and what it makes of the stored codes."""
    decoded: dict[int, list[tuple[str, Excerpt]]] = {}
    for player in players(dataset.info):
        for number, row in _rows(dataset, rows, [player.column]).items():
            sound = excerpts.fitted(excerpts.of_codes(player, np.array(row[player.column])))
            decoded.setdefault(number, []).append((player.title, sound))
    return decoded


def _rows(dataset: StoredDataset, numbers: Sequence[int], columns: list[str]) -> dict[int, dict[str, Any]]:
    rows: dict[int, dict[str, Any]] = {}
    for found, table in fetch(dataset, dataset.info.shards, np.array(numbers, np.int64), columns):
        rows.update(zip(found.tolist(), table.to_pylist(), strict=True))
    return rows


def _texts(row: dict[str, Any]) -> tuple[Marked, Marked]:
    text, heard = row.get("text") or "", row.get("asr_text") or ""
    if not (row.get("transcript_fault") and heard):
        return _marked(text, []), []
    found = differences(text, heard, row.get("asr_language"))
    return _marked(text, (one.text for one in found)), _marked(heard, (one.heard for one in found))


def _marked(text: str, spans: Iterable[tuple[int, int]]) -> Marked:
    text = shorten(text, _TEXT_SHOWN)
    pieces: Marked = []
    at = 0
    for start, end in spans:
        if at <= start <= len(text):
            pieces += [(text[at:start], False), (text[start:end], True)]
            at = end
    return [*pieces, (text[at:], False)] if text else []


def _value_text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else shorten(value, 200)
