"""Lhotse cuts, or recordings with their supervisions. Each supervision is a clip."""

import functools
import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.wording import shorten
from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.readers.json_records import read_records, record_boundary, record_lines
from ttsray.sources.readers.lookup import Lookup
from ttsray.sources.tables.fields import Fields, seconds, set_span
from ttsray.sources.tables.lines import ByteSpan

_FIELDS = Fields(["id", "audio", "text", "speaker", "language", "gender"], {})
_COLUMNS = "each supervision's id, span, channel, text, speaker, language"


class _Source(NamedTuple):
    kind: str
    value: str
    channels: tuple[int, ...]

    def has(self, channels: list[Any]) -> bool:
        return not self.channels or all(channel in self.channels for channel in channels)


def is_lhotse(record: dict[str, Any]) -> bool:
    keys = record.keys()
    supervision = {"recording_id", "start", "duration"} <= keys and not {"path", "audio", "audio_filepath"} & keys
    return supervision or "supervisions" in keys or "tracks" in keys or {"sources", "sampling_rate"} <= keys


def open_lhotse(request: Request) -> Listing:
    location = request.location
    first = next((r for _, r in read_records(location, request.options) if isinstance(r, dict)), {})
    if not is_lhotse(first):
        raise NotAManifest(f"{location} holds no Lhotse cuts, recordings or supervisions.")
    if "sources" in first:
        recordings, location = location, _twin(location, "recordings", "supervisions")
    elif "recording_id" in first:
        recordings = _twin(location, "supervisions", "recordings")
    else:
        rows = functools.partial(_cut_rows, request)
        boundary = record_boundary(location, request.options)
        return Listing(location, "lhotse (cuts)", _COLUMNS, rows, ids_are_keys=False, boundary=boundary)
    joined = request._replace(location=location)
    rows = functools.partial(_supervision_rows, joined, recordings)
    records = functools.partial(record_lines, location, request.options)
    return Listing(location, "lhotse (supervisions)", _COLUMNS, rows, records=records)


def _twin(location: str, kind: str, other: str) -> str:
    folder, name = posixpath.split(location)
    twin = posixpath.join(folder, name.replace(kind, other))
    for candidate in (twin, twin + ".gz", twin.removesuffix(".gz")):
        if kind in name and storage.stat(candidate):
            return candidate
    raise NotAManifest(f"{location} holds Lhotse {kind}. Put the {other} beside it, named alike but for that word.")


def _cut_rows(request: Request, span: ByteSpan | None = None) -> Iterator[Row]:
    for line, cut in read_records(request.location, request.options, span):
        if isinstance(cut, str):
            yield Row(line).reject("malformed_row", cut)
            continue
        listed = cut.get("supervisions")
        supervisions = [s for s in listed if isinstance(s, dict)] if isinstance(listed, list) else []
        whole = {"id": cut.get("id"), "start": 0, "duration": cut.get("duration")}
        for supervision in supervisions or [whole]:
            row = _row(line, supervision)
            if not isinstance(cut.get("recording"), dict):
                yield row.reject("unsupported_audio", f"a {cut.get('type', 'cut')} with no recording of its own")
            else:
                supervision = {"channel": cut.get("channel"), **supervision}
                yield _place(row, supervision, _sources(cut["recording"]), cut.get("start"))


def _supervision_rows(request: Request, recordings: str) -> Iterator[Row]:
    records = read_records(recordings, request.options)
    pairs = ((str(record.get("id")), _sources(record)) for _, record in records if isinstance(record, dict))
    by_recording = Lookup(pairs, last_counts=True)
    for line, record in read_records(request.location, request.options):
        if isinstance(record, str):
            yield Row(line).reject("malformed_row", record)
            continue
        name = str(record.get("recording_id"))
        sources = by_recording.get(name)
        if sources is None:
            yield _row(line, record).reject("audio_missing", f"{recordings} has no recording {shorten(name)!r}")
        else:
            yield _place(_row(line, record), record, sources, 0)


def _row(line: int, supervision: dict[str, Any]) -> Row:
    row = _FIELDS.row(line, [supervision.get(name) for name in _FIELDS.names])
    if isinstance(custom := supervision.get("custom"), dict) and row.carried is not None:
        row.carried |= custom
    return row


def _sources(recording: dict[str, Any]) -> tuple[_Source, ...]:
    if recording.get("transforms"):
        return (_Source("transformed", str(recording.get("id")), ()),)
    try:
        return tuple(_Source(s["type"], str(s["source"]), tuple(s.get("channels", ()))) for s in recording["sources"])
    except (KeyError, TypeError):
        return ()


def _place(row: Row, supervision: dict[str, Any], sources: tuple[_Source, ...], offset: Any) -> Row:
    wanted = supervision.get("channel")
    channels = wanted if isinstance(wanted, list) else [wanted]
    if wanted is None:
        channels = []
    source = next((source for source in sources if source.has(channels)), None)
    if not sources:
        return row.reject("malformed_row", "the recording has no sources")
    if source is None:
        return row.reject("unsupported_audio", f"no single file of the recording holds channel {wanted}")
    row.audio = shorten(source.value, 4096)
    if source.kind == "command":
        return row.reject("audio_command", f"a command, which is never run: {shorten(source.value)}")
    if source.kind not in ("file", "url"):
        return row.reject("unsupported_audio", f"a {source.kind} recording is not a span of a file")
    if len(channels) == 1 and len(source.channels) > 1:
        row.channel = source.channels.index(channels[0])
    try:
        start_s = round((seconds(offset) or 0) + (seconds(supervision.get("start")) or 0), 9)
        set_span(row, start_s, duration=supervision.get("duration"))
    except Rejection as rejection:
        row.reject(rejection.reason, rejection.detail)
    return row
