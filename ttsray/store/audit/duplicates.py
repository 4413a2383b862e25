"""Rows with the same samples. One copy stays unflagged: that with the fewest other flags, then the shortest id, then
the least."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.wording import shorten
from ttsray.store.audit.checks import UNMEASURED
from ttsray.store.audit.findings import Finding, find, unchecked
from ttsray.store.audit.rows import AuditRows, stream_rows
from ttsray.store.dataset import StoredDataset

_REPEATED = "SELECT audio_hash, count(*) AS copy_count FROM clips GROUP BY audio_hash HAVING copy_count > 1"
_COPIES = "SELECT row_index, id, audio_hash, copy_count FROM clips JOIN repeated USING (audio_hash)"
_FLAG_COUNTS = "SELECT row_index, count(*) AS flag_count FROM findings GROUP BY row_index"
_WITH_FLAGS = """
    SELECT copies.*, coalesce(flag_count, 0) AS flag_count FROM copies LEFT JOIN flag_counts USING (row_index)
"""
_WITH_ORIGINALS = """
    SELECT row_index, id, copy_count, first(row_index) OVER best AS original_row, first(id) OVER best AS original_id
    FROM copies WINDOW best AS (PARTITION BY audio_hash ORDER BY flag_count, strlen(id), id)
"""


def check_duplicates(dataset: StoredDataset, database: Database) -> Iterator[Finding]:
    """The table ``findings`` must hold all other flags."""
    if "audio_hash" not in dataset.schema().names:
        for rows in stream_rows(database, "SELECT row_index FROM clips"):
            yield unchecked("duplicate_audio", rows, UNMEASURED)
    elif database.create("repeated", _REPEATED):
        database.create("copies", _COPIES)
        database.create("flag_counts", _FLAG_COUNTS)
        database.create("copies", _WITH_FLAGS)
        yield from map(_duplicate_audio, stream_rows(database, _WITH_ORIGINALS))


def _duplicate_audio(rows: AuditRows) -> Finding:
    originals = pa.table({"row_index": rows.table["original_row"], "id": rows.table["original_id"]})
    original_ids = rows["original_id"]

    def describe(row: int) -> str:
        return f"The same audio as {shorten(original_ids[row], 200)}, which stays."

    is_copy = rows["row_index"] != rows["original_row"]
    return replace(find("duplicate_audio", rows, is_copy, rows["copy_count"], describe), others=originals.take)
