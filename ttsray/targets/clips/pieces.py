"""Replace the rows of the table ``clips`` that are too long for their trainer with their pieces."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from ttsray.core.errors import UsageError
from ttsray.core.wording import printable
from ttsray.targets.clips.rows import ClipList, ExportClip, audio_key, clips_in
from ttsray.targets.clips.splitting import WORD_COLUMNS, TimedWords, split_words
from ttsray.targets.clips.texts import SPOKEN_WORDS, ClipTexts
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.rows import with_stored
from ttsray.targets.export.spool import load_rows
from ttsray.text.words import SPOKEN_TEXT, excerpt

Limits = tuple[tuple[float, float], float]
"""The seconds that a trainer keeps, and how many times over a clip's text fills its limit."""

_OWN = pa.schema(
    {
        **dict.fromkeys(["id", "name", "text", "transcript", "phonemes", "key"], pa.string()),
        **{"frames": pa.int64(), "trim_start_s": pa.float64(), "trim_end_s": pa.float64()},
    }
)
"""What a piece does not share with its clip."""


def split_long_clips(request: ExportRequest, texts: ClipTexts, limits: Callable[[ExportClip], Limits]) -> int:
    """The dataset must have word times. Returns how many clips were split, or had their ends cut to their words."""
    database, stored = request.database, request.dataset.schema().names
    columns = [name for name in ("text", SPOKEN_TEXT, SPOKEN_WORDS, *WORD_COLUMNS) if name in stored]

    def pieces() -> Iterator[tuple[Any, ...]]:
        for table in clips.tables():
            is_long = pa.array([is_too_long(clip, limits(clip)) for clip in clips_in(table)], pa.bool_())
            for long_clips, rows in with_stored(request.dataset, table.filter(is_long), columns):
                for clip, row in zip(clips_in(long_clips), rows.to_pylist(), strict=True):
                    yield from _pieces_of(clip, row, texts, limits(clip), request.loudness)

    clips = ClipList(database, "shard, row")
    if not load_rows(database, "pieces", _OWN.insert(0, pa.field("whole_id", pa.string())), pieces()):
        return 0
    database.create("whole", "FROM clips ANTI JOIN pieces ON clips.id = whole_id")
    if taken := database.value("SELECT min(id) FROM whole SEMI JOIN pieces USING (id)"):
        raise UsageError(f"The piece of a long clip needs the id {printable(taken)}. Leave out the row that has it.")
    own = ", ".join(f"pieces.{name} AS {name}" for name in _OWN.names)
    database.create("split", f"SELECT clips.* REPLACE ({own}) FROM clips JOIN pieces ON clips.id = whole_id")
    database.create("clips", "FROM whole UNION ALL FROM split")
    return int(database.value("SELECT count(DISTINCT whole_id) FROM pieces"))


def is_too_long(clip: ExportClip, limits: Limits) -> bool:
    (_, longest_s), text_fill = limits
    return clip.duration_s > longest_s or text_fill > 1


def _pieces_of(
    clip: ExportClip, row: dict[str, Any], texts: ClipTexts, limits: Limits, loudness: float | None
) -> Iterator[tuple[Any, ...]]:
    words, starts_s, ends_s = (row[name] for name in WORD_COLUMNS)
    said, said_words = row.get(SPOKEN_TEXT) or row["text"], row.get(SPOKEN_WORDS) or words
    if not words or (said != row["text"] and not row.get(SPOKEN_WORDS)):
        return
    pieces = split_words(TimedWords(said_words, starts_s, ends_s), clip.source_duration_s, *limits)
    for number, (first, stop, start_s, end_s) in enumerate(pieces, start=1):
        suffix = f"~{number}" if len(pieces) > 1 else ""  # no other name ends so, since an id's ~ is escaped
        text = texts.of_words(excerpt(row["text"], words, first, stop), excerpt(said, said_words, first, stop))
        trim_s = start_s, clip.source_duration_s - end_s
        key, frames = audio_key(clip.audio_hash, clip.rate, loudness, trim_s), round((end_s - start_s) * clip.rate)
        yield clip.id, clip.id + suffix, clip.name + suffix, *text, key, frames, *trim_s
