"""A Kaldi data folder: ``wav.scp``, ``text``, and perhaps ``segments``, ``utt2spk``, ``utt2lang``, ``spk2gender``."""

import itertools
import posixpath
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.manifests.listing import Listing, NotAManifest, Request, Row, shorten
from ttsray.manifests.tables.fields import set_span
from ttsray.manifests.tables.lines import read_lines

KALDI_FILES = ("wav.scp", "segments", "text", "utt2spk", "utt2lang", "spk2gender")

_ARCHIVE = re.compile(r"\.ark:\d+(\[.*\])?$")
_SCHEMA = pa.schema({"line": pa.int64(), "key": pa.string(), "value": pa.string()})


def open_kaldi(request: Request) -> Listing:
    """``location`` is the folder or any file in it."""
    folder = request.location if storage.is_folder(request.location) else posixpath.dirname(request.location)
    present = [name for name in KALDI_FILES if storage.stat(f"{folder}/{name}")]
    for name in ("wav.scp", "text") if request.need_text else ("wav.scp",):
        if name not in present:
            raise NotAManifest(f"{folder} is read as a Kaldi folder, but it has no file called {name}.")
    main = "segments" if "segments" in present else "wav.scp"

    def rows() -> Iterator[Row]:
        files = {name: _keyed(request, f"{folder}/{name}" if name in present else None) for name in KALDI_FILES}
        return _rows(files, main)

    return Listing(f"{folder}/{main}", "kaldi", ", ".join(present), rows)


def _keyed(request: Request, location: str | None) -> pa.Table:
    lines = read_lines(location, request.options) if location else iter(())
    batches = []
    while chunk := list(itertools.islice(lines, 8192)):
        pairs = [[*line.split(None, 1), ""] for _, line in chunk]
        columns = [[number for number, _ in chunk], [p[0] for p in pairs], [p[1].strip() or None for p in pairs]]
        batches.append(pa.record_batch(columns, _SCHEMA))
    return pa.Table.from_batches(batches, _SCHEMA)


def _look_up(keys: pa.ChunkedArray, file: pa.Table) -> pa.ChunkedArray:
    return file["value"].take(pc.index_in(keys, file["key"].combine_chunks()))


def _rows(files: dict[str, pa.Table], main: str) -> Iterator[Row]:
    keys, values = files[main]["key"], files[main]["value"]
    audio = values
    if main == "segments":
        audio = _look_up(pc.list_element(pc.utf8_split_whitespace(values, max_splits=1), 0), files["wav.scp"])
    text, speaker, language = (_look_up(keys, files[name]) for name in ("text", "utt2spk", "utt2lang"))
    columns = [
        files[main]["line"],
        audio,
        text,
        speaker,
        language,
        keys,
        _look_up(speaker, files["spk2gender"]),
        values,
    ]
    for batch in pa.table(columns, names=list("abcdefgh")).to_batches(8192):
        for *fields, gender, value in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            row = Row(*fields)
            row.carried = {"gender": gender}
            if main == "segments":
                _read_segment(row, (value or "").split())
            yield _refuse_non_files(row)

    unlisted = files["text"].filter(pc.invert(pc.is_in(files["text"]["key"], keys.combine_chunks())))
    for batch in unlisted.to_batches(8192):
        for entry in batch.to_pylist():
            detail = f"line {entry['line']} of text names an utterance that {main} lacks"
            yield Row(None, text=entry["value"], id=entry["key"]).reject("audio_missing", detail)


def _read_segment(row: Row, parts: list[str]) -> None:
    try:
        if len(parts) not in (3, 4) or not all(re.fullmatch("[0-9]{1,3}", channel) for channel in parts[3:]):
            raise Rejection("malformed_row", "a segment is: utterance, recording, start, end")
        set_span(row, parts[1], parts[2])
        row.channel = int(parts[3]) if parts[3:] else None
        if row.audio is None:
            raise Rejection("audio_missing", f"wav.scp has no recording {shorten(parts[0])!r}")
    except Rejection as rejection:
        row.reject(rejection.reason, rejection.detail)


def _refuse_non_files(row: Row) -> Row:
    if row.audio and row.audio.endswith("|"):
        row.reject("audio_command", f"wav.scp gives a command, which is never run: {shorten(row.audio)}")
    elif row.audio and _ARCHIVE.search(row.audio):
        row.reject("unsupported_audio", f"wav.scp gives an offset into a Kaldi archive: {shorten(row.audio)}")
    return row
