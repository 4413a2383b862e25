"""A Kaldi data folder: ``wav.scp``, ``text``, and perhaps ``segments``, ``utt2spk``, ``utt2lang``, ``spk2gender``."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.wording import shorten
from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.readers.lookup import Lookup
from ttsray.sources.tables.fields import set_span
from ttsray.sources.tables.lines import read_lines

KALDI_FILES = ("wav.scp", "segments", "text", "utt2spk", "utt2lang", "spk2gender")

_ARCHIVE = re.compile(r"\.ark:\d+(\[.*\])?$")

_Entry = tuple[int, str, str | None]  # line, key, value


def open_kaldi(request: Request) -> Listing:
    """``location`` is the folder or any file in it."""
    folder = request.location if storage.is_folder(request.location) else posixpath.dirname(request.location)
    present = [name for name in KALDI_FILES if storage.stat(f"{folder}/{name}")]
    for name in ("wav.scp", "text") if request.need_text else ("wav.scp",):
        if name not in present:
            raise NotAManifest(f"{folder} is read as a Kaldi folder, but it has no file called {name}.")
    main = "segments" if "segments" in present else "wav.scp"

    def entries(name: str) -> Iterator[_Entry]:
        if name not in present:
            return
        for number, line in read_lines(f"{folder}/{name}", request.options):
            key, value, *_ = *line.split(None, 1), ""
            yield number, key, value.strip() or None

    rows, records = functools.partial(_rows, entries, main), functools.partial(entries, main)
    return Listing(f"{folder}/{main}", "kaldi", ", ".join(present), rows, records=records)


def _rows(entries: Callable[[str], Iterator[_Entry]], main: str) -> Iterator[Row]:
    def values(name: str) -> Lookup:
        return Lookup((key, value) for _, key, value in entries(name))

    texts, speakers, languages, genders = map(values, ("text", "utt2spk", "utt2lang", "spk2gender"))
    recordings = values("wav.scp") if main == "segments" else None
    for number, key, value in entries(main):
        row = Row(number, value, texts.get(key), speakers.get(key), languages.get(key), key)
        row.carried = {"gender": row.speaker and genders.get(row.speaker)}
        if recordings:
            parts = (value or "").split()
            row.audio = recordings.get(parts[0]) if parts else None
            _read_segment(row, parts)
        yield _refuse_non_files(row)

    listed = Lookup((key, True) for _, key, _ in entries(main))
    for number, key, text in entries("text"):
        if not listed.get(key):
            detail = f"line {number} of text names an utterance that {main} lacks"
            yield Row(None, text=text, id=key).reject("audio_missing", detail)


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
