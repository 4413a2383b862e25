"""GigaSpeech: one JSON object, whose ``audios`` are long recordings, each with its ``segments``."""

import re
from collections.abc import Iterator
from typing import Any

from ttsray.sources.listing import Request
from ttsray.sources.readers.json_records import array_items
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus

_MAX_RECORDING_CHARS = 16 << 20
_NO_SPEECH = re.compile(r" ?<(SIL|MUSIC|NOISE|OTHER)>")


def _entries(request: Request) -> Iterator[Entry]:
    for line, recording in array_items(request.location, request.options, "audios", _MAX_RECORDING_CHARS):
        if isinstance(recording, str) or not isinstance(recording.get("segments", []), list):
            yield line, None
            continue
        for segment in recording.get("segments", []):
            is_span = isinstance(segment, dict) and None not in (segment.get("begin_time"), segment.get("end_time"))
            yield line, _values(recording, segment) if is_span else None


def _values(recording: dict[str, Any], segment: dict[str, Any]) -> tuple[Any, ...]:
    text = segment.get("text_tn", segment.get("text"))
    return (
        segment.get("sid"),
        recording.get("path"),
        segment["begin_time"],
        segment["end_time"],
        _NO_SPEECH.sub("", text) if isinstance(text, str) else text,
        None if segment.get("speaker") == "N/A" else segment.get("speaker"),
        segment.get("text_raw"),
        segment.get("subsets"),
    )


CORPUS = KnownCorpus(
    name="gigaspeech",
    file_name=r"GigaSpeech\.json",
    start=re.compile(r'\{(\s*"\w+"\s*:\s*"[^"]*"\s*,)*\s*"audios"\s*:\s*\[\s*\{'),
    columns=("id", "audio", "start", "end", "text", "speaker", "text_raw", "subsets"),
    entries=_entries,
)
