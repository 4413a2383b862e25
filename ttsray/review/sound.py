"""A clip's sound for the browser, and what lies around it."""

import io
import os
from typing import Any

import numpy as np
import pyarrow.compute as pc
import soundfile

from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS, VOICE
from ttsray.review.corrected import CorrectedRows

LONGEST_PLAYED_S = 600
MARGIN_S = 3.0
"""How much is played on either side of a clip whose cut is being moved."""


def has_sound(row: dict[str, Any]) -> bool:
    """A row without a length was rejected before its audio was opened, and may name anything."""
    if not row["audio"]:
        return False
    is_local_and_textless = row["reason"] == "empty_text" and not storage.is_remote(row["audio"])
    return bool(row["duration_s"] or (row["recording"] and row["end_s"]) or is_local_and_textless)


def audio_ref(rows: CorrectedRows, number: int) -> AudioRef:
    """With the ends that the corrections give it."""
    row, correction = rows.catalog.row(number), rows.correction(number)
    if not has_sound(row):
        raise UsageError("The dataset does not say where this clip's audio is.")
    ref = AudioRef._make(row[name] for name in AUDIO_REF_COLUMNS)
    if not storage.is_remote(ref.location):  # no run has looked for the audio of a row without a text
        ref = ref._replace(location=os.path.join(rows.catalog.audio_folder(number), ref.location))
    if correction.start_s or correction.end_s:
        start_s, end_s = rows.span_s(number)
        ref = ref._replace(start_s=start_s, end_s=end_s)
    return ref


def wav(ref: AudioRef, with_margins: bool) -> bytes:
    """At the clip's own rate and level. The page reads the samples from byte 44 on."""
    if with_margins:
        length_s = read_header(ref._replace(start_s=None, end_s=None)).duration_s
        end_s = min((ref.end_s or length_s) + MARGIN_S, length_s)
        ref = ref._replace(start_s=max((ref.start_s or 0) - MARGIN_S, 0), end_s=end_s)
    samples, rate = decode(ref, frames=LONGEST_PLAYED_S * read_header(ref).sample_rate)
    file = io.BytesIO()
    soundfile.write(file, np.clip(np.nan_to_num(samples), -1, 1), rate, format="WAV", subtype="PCM_16")
    return file.getvalue()


def surroundings(rows: CorrectedRows, number: int) -> dict[str, Any]:
    """Where the sound with margins starts, and the recording's other clips in it."""
    catalog, own = rows.catalog, rows.catalog.row(number)
    start_s, end_s = rows.span_s(number)
    neighbours = []
    if own["recording"]:
        in_recording = pc.equal(catalog.strings("recording"), own["recording"])
        is_near = (catalog.numbers("end_s") > start_s - MARGIN_S) & (catalog.numbers("start_s") < end_s + MARGIN_S)
        for other in np.flatnonzero(in_recording.fill_null(False).to_numpy() & is_near).tolist():
            row = catalog.row(other)
            if other != number and (None in (own["channel"], row["channel"]) or own["channel"] == row["channel"]):
                neighbours.append(_neighbour(rows, other, own))
    return {"from_s": max(start_s - MARGIN_S, 0), "neighbours": neighbours}


def _neighbour(rows: CorrectedRows, number: int, beside: dict[str, Any]) -> dict[str, Any]:
    row, (start_s, end_s) = rows.catalog.row(number), rows.span_s(number)
    is_other_voice = bool(row[VOICE] and beside[VOICE] and row[VOICE] != beside[VOICE])
    return {
        "start_s": start_s,
        "end_s": end_s,
        "name": rows.speaker_of(number) if rows.is_listed[number] else row["reason"],
        "has_other_voice": is_other_voice or row["reason"] == "two_voices",
    }
