"""Tables that runs leave for later runs. Any task may add a file to a memo; only the driver deletes one."""

import uuid
from collections.abc import Iterable, Iterator

import pyarrow as pa

from ttsray.core import storage
from ttsray.store.files import parquet_bytes, read_table

CUTS = ".ttsray/cuts"
"""What the audio files' headers or silences gave, so that a rerun opens none of them."""
VERDICTS = ".ttsray/verdicts"
"""Rejections that only decoding or a model could find."""
LANGUAGES = ".ttsray/languages"
"""The recogniser's guesses at the language of the clips that were rejected, and so are in no shard."""
GONE = ".ttsray/gone"
"""Recordings that left the dataset because their audio went missing, since the last ``--allow-shrink``."""


def names(out: str, memo: str) -> list[str]:
    return sorted(f"{memo}/{name}" for name in storage.list_names(f"{out}/{memo}"))


def recall(out: str, name: str) -> pa.Table:
    """A damaged file is passed over, as a table with no columns."""
    try:
        return read_table(f"{out}/{name}")
    except (pa.ArrowInvalid, OSError):
        return pa.table({})


def sound_tables(out: str, files: Iterable[str], schema: pa.Schema) -> Iterator[pa.Table]:
    """Passes over the files that are damaged, or that another release wrote with other columns."""
    for name in files:
        table = recall(out, name)
        if table.schema == schema:
            yield table


def note(out: str, memo: str, table: pa.Table) -> None:
    if len(table):
        storage.write_bytes(f"{out}/{memo}/{uuid.uuid4().hex}", parquet_bytes(table))
