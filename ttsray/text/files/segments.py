"""Transcripts in JSON: those of recognisers, of YouTube and of podcast feeds."""

import json
from typing import Any

from ttsray.text.files.cue import BadFormatError, Cue

_SEGMENT_LISTS = ("segments", "chunks", "transcription", "utterances", "events")


def read_segments(text: str) -> str | list[Cue]:
    try:
        content = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise BadFormatError(f"is not valid JSON ({error})") from None
    top = content if isinstance(content, dict) else {"segments": content}
    for name in _SEGMENT_LISTS:
        cues = [_cue(segment) for segment in _objects(top.get(name))]
        if any(cues):
            return list(filter(None, cues))
    if isinstance(whole := top.get("text"), str):
        return whole
    raise BadFormatError("holds no segments of a transcript, each with a text, as Whisper writes them")


def _objects(items: Any) -> list[dict[str, Any]]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _cue(segment: dict[str, Any]) -> Cue | None:
    words = segment.get("text", segment.get("body"))
    if pieces := _objects(segment.get("segs")):
        words = "".join(str(piece.get("utf8") or "") for piece in pieces)
    speaker = segment.get("speaker")
    if not isinstance(words, str):
        return None
    return Cue(*_times_s(segment), words, str(speaker) if isinstance(speaker, str | int) else None)


def _times_s(segment: dict[str, Any]) -> tuple[float, float]:
    """They may be absent."""
    if isinstance(times := segment.get("timestamp"), list) and len(times) == 2:  # transformers
        return _number(times[0]), _number(times[1])
    if isinstance(times := segment.get("offsets"), dict):  # whisper.cpp
        return _number(times.get("from")) / 1000, _number(times.get("to")) / 1000
    if "tStartMs" in segment:  # YouTube's json3
        start_s = _number(segment["tStartMs"]) / 1000
        return start_s, start_s + _number(segment.get("dDurationMs")) / 1000
    start_s = _number(segment.get("start", segment.get("startTime")))
    end_s = _number(segment.get("end", segment.get("endTime")))
    return start_s, end_s or start_s + _number(segment.get("duration"))


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return number if 0 <= number < 1e12 else 0.0
