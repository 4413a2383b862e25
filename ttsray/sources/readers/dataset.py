"""A dataset that ttsray wrote, as the source of another: the rows of its committed shards, without their arrays."""

import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ttsray.core import conventions, storage
from ttsray.core.batching import runs
from ttsray.core.rows import AUDIO_REF_COLUMNS, LABELS, ROW_COLUMNS
from ttsray.core.threads import in_threads
from ttsray.sources.listing import Listing, Row
from ttsray.sources.recordings import COLUMNS, RECORDING_STAMP, recording_stamp
from ttsray.store.audit.checks import can_have_wrong_texts, wrong_texts
from ttsray.store.audit.rows import audited_columns
from ttsray.store.corrections.pending import refuse_pending
from ttsray.store.dataset import INFO_NAME, Shard, StoredDataset, open_dataset
from ttsray.store.row_order import count_rows
from ttsray.text.words import SPOKEN_TEXT

DATASET_FORMAT = "ttsray dataset"
_OURS = re.compile(rb'\s*\{\s*"format"\s*:\s*"ttsray"')
_FIELDS = ("id", *AUDIO_REF_COLUMNS, *LABELS)
_LEFT_OUT = {*ROW_COLUMNS, *conventions.MEASURES, *conventions.PT_ORDER, *COLUMNS.names} - {"recording"}
_COSTLY_MEASURES = {SPOKEN_TEXT, "cer", "asr_text", "quality", "background_quality"}
_WORKING = {"recording_s", "cue_speaker"}


def dataset_at(location: str, is_folder: bool) -> str | None:
    """The dataset's folder, if the location is one or is its ``dataset.json``."""
    folder, name = (location, INFO_NAME) if is_folder else posixpath.split(location)
    if name != INFO_NAME or not storage.stat(f"{folder}/{name}"):
        return None
    with storage.open_file(f"{folder}/{name}") as file:
        return folder if _OURS.match(file.read(min(file.size(), 64))) else None


def open_as_source(location: str) -> Listing:
    dataset = open_dataset(location)
    refuse_pending(dataset)
    schema = dataset.schema()
    fields = [name for name in _FIELDS if name in schema.names]
    carried = _useful_columns(dataset, schema)
    audited = audited_columns(dataset) if can_have_wrong_texts(dataset) else []

    def rows(part: Sequence[Shard] = dataset.info.shards) -> Iterator[Row]:
        return _rows(dataset, part, fields, carried, audited)

    def parts(rows: int) -> list[tuple[list[Shard], int]]:
        return [(run, count_rows(run)) for run in runs(dataset.info.shards, lambda shard: shard.rows, rows)]

    kind = f"{DATASET_FORMAT} ({dataset.info.recipe['name']})"
    count = dataset.info.counts.rows_kept
    return Listing(location, kind, ", ".join(fields + carried), rows, least_rows=count, parts=parts)


def _rows(
    dataset: StoredDataset, shards: Sequence[Shard], fields: list[str], carried: list[str], audited: list[str]
) -> Iterator[Row]:
    """A row with a wrong text is rejected: the new dataset would not know, and would give it to a trainer."""
    location = dataset.location
    stamps = [RECORDING_STAMP] if RECORDING_STAMP in dataset.schema().names else []
    columns = list(dict.fromkeys([*fields, *carried, *stamps, *audited]))
    stamp_now = functools.lru_cache(maxsize=1 << 16)(_stamp_now)
    parts = (dataset.read_in_parts(shard, columns) for shard in shards)
    for table in itertools.chain.from_iterable(parts):
        if stamps:
            files = table["audio"].unique().to_pylist()
            in_threads(stamp_now, files, files[0])  # fills the cache
        wrong = wrong_texts(dataset, table.select(audited)) if audited else {}
        for number, cells in enumerate(table.to_pylist()):
            row = Row(None, **{name: cells[name] for name in fields})
            row.carried = {name: cells[name] for name in carried}
            stamp_then = cells.get(RECORDING_STAMP)
            if stamp_then and stamp_now(row.audio) not in (stamp_then, None):
                row.reject("audio_changed", f"{row.audio} changed after {location} was made. Update that first")
            elif number in wrong:
                flag, why = wrong[number]
                row.reject(flag, f"{why} Correct it in {location}, with ttsray review")
            yield row


def _useful_columns(dataset: StoredDataset, schema: pa.Schema) -> list[str]:
    """Plain values, but for measures, which are taken again, and the labels that a step has replaced."""
    made = dataset.columns
    measures = {name for name, column in made.items() if column.role == "measure"} - _COSTLY_MEASURES
    unwanted = _LEFT_OUT | _WORKING | measures | {f"source_{name}" for name in LABELS if name in made}
    plain = (field.name for field in schema if not pa.types.is_nested(field.type))
    return [name for name in plain if name not in unwanted and not name.startswith("_")]


def _stamp_now(audio: str) -> str | None:
    """None for a file that has moved or is out of reach: the path rules look for it, and say what is wrong."""
    try:
        return recording_stamp(audio)
    except OSError:
        return None
