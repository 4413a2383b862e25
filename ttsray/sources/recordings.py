"""Rows that are whole recordings: the stamps of their files, and the advice that leads users to ``transcribe``."""

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.core.tables import with_columns, with_rejections
from ttsray.core.threads import in_threads
from ttsray.core.wording import counted
from ttsray.sources.finding.texts import Texts
from ttsray.sources.options import SourceOptions
from ttsray.text.files import BOOKS, TEXT_FILE, TEXT_STAMP, read_text_file

RECORDING_STAMP = "recording_stamp"
COLUMNS = pa.schema(dict.fromkeys((TEXT_FILE, TEXT_STAMP, RECORDING_STAMP), pa.string()))
"""What every source of recordings gives, beside its own columns."""

LONG_ROW_S = 30.0
"""Trainers take about this much of a clip at most, and keep all of its text."""

_MOST_CHARACTERS = 20_000  # each clip of a recording holds a copy of its row
_PROBE_BYTES = 1 << 14
_Stamped = tuple[str | None, str | None, str | None]  # the stamp, or a reason and its detail


def is_overlong(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.greater(pc.utf8_length(texts), _MOST_CHARACTERS)


def with_stamps(rows: pa.Table, options: SourceOptions, unpaired: pa.Array) -> pa.Table:
    """Fill ``COLUMNS`` for located rows. ``unpaired`` marks those whose reader could not look beside the audio."""

    def text_stamp(location: str) -> _Stamped:
        try:
            return read_text_file(location, options.encoding).stamp, None, None
        except Rejection as rejection:
            return None, rejection.reason, rejection.detail

    def audio_stamp(location: str) -> _Stamped:
        try:
            return recording_stamp(location), None, None
        except OSError as error:
            return None, READ_ERROR, f"{location}: {error}"

    too_long = is_overlong(rows["text"])
    detail = (
        f"its text has over {_MOST_CHARACTERS:,} characters. Save it to a file, and name that in the column text_file"
    )
    rows = with_rejections(rows, pc.if_else(too_long, "text_unreadable", None), pc.if_else(too_long, detail, None))
    rows = with_columns(rows, text=pc.if_else(too_long, None, rows["text"]))
    rows = _with_text_files(rows, unpaired, options.language)
    rows = _with_stamp(rows, TEXT_FILE, TEXT_STAMP, text_stamp)
    return _with_stamp(rows, "audio", RECORDING_STAMP, audio_stamp)


def _with_text_files(rows: pa.Table, unpaired: pa.Array, language: str | None) -> pa.Table:
    """Name the book or subtitles beside each usable recording that has no text."""
    wanted = unpaired
    for name in ("reason", "text", TEXT_FILE):
        wanted = pc.and_(wanted, rows[name].is_null())
    audios = pc.if_else(wanted, rows["audio"], None).to_pylist()
    languages = dict(zip(audios, rows["language"].to_pylist(), strict=True))
    texts = Texts(language=language)
    beside = {audio: texts.of(audio, languages[audio]).text for audio in sorted(filter(None, languages))}
    found = pa.array(map(beside.get, audios), pa.string())
    return with_columns(rows, text_file=pc.coalesce(rows[TEXT_FILE], found))


def remarks_on_texts(located: pa.Table, language: str | None) -> Iterator[tuple[str, str]]:
    """What is passed over beside the recordings that have no text in their rows, by source."""
    texts = Texts(language=language)
    for row in located.select(["source", "audio", "language", "reason", "text", TEXT_FILE]).to_pylist():
        if not (row["reason"] or row["text"] or row[TEXT_FILE]):
            yield from ((row["source"], remark) for remark in texts.of(row["audio"], row["language"]).remarks)


def _with_stamp(rows: pa.Table, file_column: str, stamp_column: str, stamp: Callable[[str], _Stamped]) -> pa.Table:
    locations = pc.if_else(rows["reason"].is_null(), rows[file_column], None).to_pylist()
    files = sorted(set(filter(None, locations)))
    known = dict(zip(files, in_threads(stamp, files, files[-1] if files else ""), strict=True))
    found = [known.get(location, (None, None, None)) for location in locations]
    stamps, reasons, details = (pa.array([each[at] for each in found], pa.string()) for at in range(3))
    return with_columns(with_rejections(rows, reasons, details), **{stamp_column: stamps})


def recording_stamp(location: str) -> str:
    """The size and three samples of the bytes: cheap at any length, and the same after a copy."""
    with storage.open_file(location) as file:
        size = file.size()
        count = min(size, _PROBE_BYTES)
        probes = [file.read_at(count, (size - count) * quarter // 4) for quarter in (1, 2, 3)] if size else []
    return f"{size}:{xxhash.xxh3_64_hexdigest(b''.join(probes))}"


def transcribe_advice(sources: Sequence[str], options: SourceOptions) -> str:
    """A sentence with the whole command."""
    shown = [os.path.relpath(at, options.cwd) if at.startswith(options.cwd + "/") else at for at in sources]
    out = re.sub(r"[^\w-]+", "-", posixpath.basename(sources[0]).partition(".")[0]).strip("-") or "transcribed"
    words = ["ttsray", "transcribe", *(f"./{at}" if at.startswith("-") else at for at in shown)]
    named = [("--format", options.format), ("--columns", options.columns), ("--audio-root", options.audio_root)]
    named += [("--replace-prefix", prefix) for prefix in options.replace_prefix]
    named += [("--encoding", None if options.encoding == "utf-8" else options.encoding), ("--out", f"{out}-clips")]
    for flag, value in named:
        if value:
            words += [flag, value]
    return f"Make transcribed clips first, and then give {out}-clips as the SOURCE: {shlex.join(words)}"


def unread_text(recordings: Iterable[str], texts: Texts) -> str | None:
    """The first book or subtitles that ``transcribe`` would use."""
    return next(filter(None, (texts.of(audio).text for audio in recordings)), None)


def text_advice(text: str, sources: Sequence[str], options: SourceOptions) -> str:
    kind = "a book's text" if text.lower().endswith(BOOKS) else "subtitles"
    return f"{text} holds {kind}, which ttsray transcribe can follow. {transcribe_advice(sources, options)}"


def long_rows_advice(count: int, example: str, longest_s: float, advice: str) -> str:
    return (
        f"{counted(count, 'row')} {'is' if count == 1 else 'are'} over {LONG_ROW_S:g} s, such as {example} "
        f"({longest_s:,.0f} s). A trainer would cut the speech and keep all of the text. {advice}"
    )
