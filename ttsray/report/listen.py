"""The clips that the page shows, with their audio as MP3, which every browser plays."""

import base64
import io
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import soundfile

from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.audio.resample import resample
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS, RESERVED_COLUMNS
from ttsray.store.audit.findings import shorten
from ttsray.store.blocks import fetch
from ttsray.store.dataset import StoredDataset
from ttsray.store.workspace import STATE

_EXCERPT_S = 15
_BUDGET_BYTES = 7_000_000
_RATE = 22_050
_THREADS = 4
_VALUES_SHOWN = 12


@dataclass(frozen=True)
class Clip:
    id: str
    speaker: str
    text: str
    duration_s: float
    mp3_base64: str
    note: str
    values: list[tuple[str, str]]
    """What steps gave as single numbers and strings."""


def load_clips(dataset: StoredDataset, shown: Sequence[int], read_audio: bool) -> dict[int, Clip]:
    """``shown`` lists a row each time that the page embeds it, the most wanted first."""
    scalars = [name for name, column in dataset.columns.items() if not column.shape and name not in RESERVED_COLUMNS]
    wanted = ("id", "speaker", "text", "duration_s", "audio_stamp", *AUDIO_REF_COLUMNS, *scalars[:_VALUES_SHOWN])
    rows: dict[int, dict[str, Any]] = {}
    columns = [name for name in dataset.schema().names if name in wanted]
    for numbers, table in fetch(dataset, dataset.info.shards, np.array(shown, np.int64), columns):
        rows.update(zip(numbers.tolist(), table.to_pylist(), strict=True))
    memo = f"{dataset.location}/{STATE}/excerpts"
    if read_audio:
        with ThreadPoolExecutor(_THREADS) as pool:
            excerpts = dict(zip(rows, pool.map(_excerpt, rows.values()), strict=True))
        by_stamp = {row.get("audio_stamp"): excerpts[number] for number, row in rows.items()}
        storage.write_bytes(memo, json.dumps(by_stamp).encode())
    else:
        by_stamp = json.loads(storage.read_bytes(memo)) if storage.stat(memo) else {}
        unread = "", "The last run read no audio. To listen to this clip, run ttsray report."
        excerpts = {number: by_stamp.get(row.get("audio_stamp"), unread) for number, row in rows.items()}

    clips, room = {}, _BUDGET_BYTES
    for number in dict.fromkeys(shown):
        row, (mp3_base64, note) = rows[number], excerpts[number]
        if len(mp3_base64) * shown.count(number) > room:
            mp3_base64, note = "", "The page has no room for this audio."
        room -= len(mp3_base64) * shown.count(number)
        speaker, text = shorten(row.get("speaker") or ""), shorten(row.get("text") or "", 600)
        values = [(name, _value_text(row[name])) for name in scalars[:_VALUES_SHOWN] if row[name] is not None]
        clips[number] = Clip(shorten(row["id"], 200), speaker, text, row["duration_s"], mp3_base64, note, values)
    return clips


def _value_text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else shorten(value, 200)


def _excerpt(row: dict[str, Any]) -> tuple[str, str]:
    """The start of a clip at its own level, and a note for the listener."""
    if not row.get("audio"):
        return "", "The dataset does not say where the audio is."
    ref = AudioRef._make(row.get(column) for column in AUDIO_REF_COLUMNS)
    try:
        samples, rate = decode(ref, frames=_EXCERPT_S * read_header(ref).sample_rate)
    except Rejection as rejection:
        return "", f"The audio cannot be played: {shorten(rejection.detail, 300)}."
    if not len(samples):
        return "", "The audio cannot be played: the file is now empty."
    samples = resample(np.clip(np.nan_to_num(samples), -1, 1), rate, _RATE)
    file = io.BytesIO()
    soundfile.write(file, samples, _RATE, format="MP3", bitrate_mode="VARIABLE", compression_level=0.7)
    note = f"First {_EXCERPT_S} s." if row["duration_s"] > _EXCERPT_S else ""
    return base64.b64encode(file.getvalue()).decode(), note
