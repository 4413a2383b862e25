"""Named fields to a row: the one mapping behind headers, JSON keys and Parquet columns."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ttsray.core.errors import Rejection, UsageError
from ttsray.core.wording import shorten
from ttsray.sources.listing import NotAManifest, Request, Row
from ttsray.sources.recordings import transcribe_advice

ROLES = {
    "audio": (
        *("audio_filepath", "audio_filename", "audio_file", "audio_path", "file_name", "filename", "wav_filename"),
        *("wav_path", "wav_file", "file_path", "filepath", "wav_name", "audio_name", "audio", "wav", "path", "file"),
    ),
    "id": ("id", "key", "utt_id", "utterance_id", "audio_id", "clip_id", "file_id", "utt"),
    "text": (
        *("text", "transcription", "transcript", "sentence", "txt", "raw_text", "normalized_text", "normalised_text"),
        *("text_normalized", "normalized_transcription", "normalized_transcript", "normalized", "normalised"),
        *("raw_transcription", "text_original", "original_text", "raw"),
    ),
    "speaker": ("speaker", "speaker_name", "speaker_id", "client_id", "spk", "spk_id"),
    "language": ("language", "lang", "locale"),
    "start": ("offset", "start", "start_s"),
    "end": ("end", "end_s"),
    "duration": ("duration",),
    "channel": (),  # only on request: as often it tells where a mono clip came from, or who published it
}
"""For each role, the names that fill it, best first. The text is the first of its fields that is not empty."""

_TIMES = ("start_time", "begin_time", "begin"), ("end_time",)
_ROLE_OF = {name.replace("_", ""): (role, rank) for role, names in ROLES.items() for rank, name in enumerate(names)}


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().strip('"#').strip().lower()).strip("_") if name[:1] != "_" else name


def role_of(name: str) -> tuple[str, int] | None:
    """The role that a plain name fills, and its rank there."""
    return _ROLE_OF.get(name.replace("_", "")) or (("audio", 99) if name.endswith("_file_name") else None)


class Fields:
    """Which of a record's values plays which role. The others are carried; an empty name drops its value."""

    def __init__(self, names: Sequence[str], choices: Mapping[str, str]) -> None:
        self.names = [plain_name(name) for name in names]
        places = _places(self.names, choices)
        self.texts = places["text"]
        self.at = {role: indices[0] for role, indices in places.items() if indices}
        used = {index for role, index in self.at.items() if role != "duration"}
        self._carried = [(name, index) for index, name in enumerate(self.names) if name and index not in used]
        self.audio = self.at.get("audio", self.at.get("id"))
        self._id = self.at.get("id") if "audio" in self.at else None

    def require(self, request: Request, has_text: bool = False) -> None:
        """Refuse a file that lacks a field that every row needs, or that ``--columns`` names."""
        known = shorten(", ".join(filter(None, self.names)), 300)
        for role, name in request.options.column_choices().items():
            if role not in ROLES:
                raise UsageError(f"--columns {role}={name}: the roles are {', '.join(ROLES)}. Write ROLE=COLUMN.")
            if name and role not in self.at:
                raise NotAManifest(f"--columns {role}={name}: {request.location} has no such column. It has: {known}.")
        if self.audio is None:
            raise NotAManifest(_lacking("audio", known, request))
        if request.need_text and not (self.texts or has_text):
            advice = transcribe_advice([request.location], request.options)
            raise NotAManifest(f"{_lacking('text', known, request)} Has it no text? {advice}")

    def describe(self) -> str:
        roles = {index: role for role, index in self.at.items() if role != "duration"}
        return ", ".join(
            f"{name} (as {roles[index]})" if roles.get(index, name) != name else name or "-"
            for index, name in enumerate(self.names)
        )

    def row(self, line: int | None, values: Sequence[Any]) -> Row:
        row, at = Row(line), self.at
        try:
            if self._id is not None:
                row.id = _string(values[self._id], "id")
            if self.audio is not None:
                audio = values[self.audio]
                row.audio = _string(audio.get("path") if isinstance(audio, dict) else audio, "audio")
            for index in self.texts:
                row.text = row.text or _string(values[index], "text")
            if "speaker" in at:
                row.speaker = _speaker(values[at["speaker"]])
            if "language" in at:
                row.language = _string(values[at["language"]], "language")
            if "channel" in at:
                row.channel = _channel(values[at["channel"]])
            if self._carried:
                row.carried = {name: values[index] for name, index in self._carried}
            if "start" in at or "end" in at:
                start, end, duration = (values[at[r]] if r in at else None for r in ("start", "end", "duration"))
                set_span(row, start, end, duration)
        except Rejection as rejection:
            row.reject(rejection.reason, rejection.detail)
        return row


def _places(names: Sequence[str], choices: Mapping[str, str]) -> dict[str, list[int]]:
    """For each role, the fields that can fill it, the best first. The user's choice takes the place of all."""
    chosen = {}
    for role, wanted in choices.items():
        chosen[role] = [index for index, name in enumerate(names) if name and name == plain_name(wanted)]
    taken = {index for indices in chosen.values() for index in indices}
    ranked = sorted((found, index) for index, found in enumerate(map(role_of, names)) if found and index not in taken)
    places: dict[str, list[int]] = {role: [] for role in ROLES}
    for (role, _), index in ranked:
        places[role].append(index)
    return places | chosen


def _lacking(role: str, known: str, request: Request) -> str:
    fix = f"Name one of them {role}" if request.options.column_order() else f"Name it with --columns {role}=NAME"
    return f"{request.location} has no {role} column among: {known}. {fix}."


def choices_by_name(request: Request) -> dict[str, str]:
    """``--columns`` for a format whose fields have names and no order."""
    if request.options.column_order():
        raise UsageError(
            f"The fields of {request.location} go by name. In place of --columns {request.options.columns}, "
            "write --columns audio=NAME,text=NAME."
        )
    return request.options.column_choices()


def span_choices(sample: Sequence[Mapping[str, Any]], choices: dict[str, str]) -> dict[str, str]:
    """``start_time`` and its like often tell where a clip was cut from. They are spans if rows share a recording."""
    keys = list({key: None for record in sample for key in record})
    fields = Fields(keys, choices)
    start, end = (next((name for name in fields.names if name in names), None) for names in _TIMES)
    if not start or fields.audio is None or {"start", "end"} & {*fields.at, *choices}:
        return choices
    audio_key, start_key = keys[fields.audio], keys[fields.names.index(start)]
    clips = {(str(record.get(audio_key)), str(record.get(start_key))) for record in sample}
    if len({audio for audio, _ in clips}) == len(clips):
        return choices
    return choices | {"start": start} | ({"end": end} if end else {})


def set_span(row: Row, start: Any, end: Any = None, duration: Any = None) -> None:
    """An end of -1 is the end of the file. A duration counts only beside a start. Raises ``Rejection``."""
    start_s, end_s = seconds(start), seconds(end)
    if end_s is None and start_s is not None and (duration_s := seconds(duration)) is not None:
        end_s = round(start_s + duration_s, 9)
    elif end_s == -1:
        end_s = None
    row.start_s, row.end_s = start_s, end_s
    if (start_s or 0) < 0 or (end_s is not None and end_s <= (start_s or 0)):
        raise Rejection("malformed_row", f"a span cannot run from {start_s or 0} s to {end_s or 'the end'}")


def seconds(value: Any) -> float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e9:
        raise Rejection("malformed_row", f"{shorten(repr(value))} is not a time in seconds")
    return number


def _speaker(value: Any) -> str | None:
    """A script writes a missing label as None, and beside an empty cell pandas writes 19 as 19.0."""
    label = _string(value, "speaker")
    if label and label.endswith(".0") and label[:-2].isdigit():
        return label[:-2]
    return None if label == "None" else label


def _channel(value: Any) -> int | None:
    written = _string(value, "channel")
    if written and not re.fullmatch(r"[0-9]{1,3}(\.0)?", written):
        raise Rejection("malformed_row", f"the channel is {shorten(repr(value))}, which is not a number from 0")
    return int(float(written)) if written else None


def _string(value: Any, role: str) -> str | None:
    if isinstance(value, str):
        return value.strip() or None
    if value is None or value != value:  # pandas writes NaN for a missing value
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    raise Rejection("malformed_row", f"the {role} is {shorten(repr(value))}, which is not a string")
