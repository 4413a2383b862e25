"""The step ``match``, called as the engine calls it."""

from ttsray.core.rows import SCRIPT
from ttsray.steps import Rejection
from ttsray.steps.matching.match import Match
from ttsray.text.files import CLIP_START, TEXT_FILE, TEXT_STAMP, read_text_file


def batch_for(path, heard, language="en", starts_s=None, encoding="utf-8"):
    same = {"asr_language": language, "source_text": None, SCRIPT: None}
    same |= {TEXT_FILE: path and str(path), TEXT_STAMP: path and read_text_file(str(path), encoding).stamp}
    return {
        "asr_text": heard,
        "duration_s": [len(text) / 14 for text in heard],
        CLIP_START: starts_s or [0.0] * len(heard),
    } | {name: [value] * len(heard) for name, value in same.items()}


def rows_of(batch, **settings):
    """Each row's values by name, or its rejection."""
    made = Match(**settings).load({}, "cpu")(batch)
    rows = [dict(zip(made, row, strict=True)) for row in zip(*made.values(), strict=True)]
    return [row["text"] if isinstance(row["text"], Rejection) else row for row in rows]


def matched(path, content, *heard, column="text", **options):
    """A value for each clip, or the reason for which it was rejected."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = rows_of(batch_for(path, heard, **options))
    return [row.reason if isinstance(row, Rejection) else row[column] for row in rows]
