"""A dataset that ttsray wrote, as the source of another: the rows of its committed shards, without their arrays."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ttsray.core import conventions, storage
from ttsray.core.let_in import is_let_in
from ttsray.core.rows import AUDIO_REF_COLUMNS, LABELS, ROW_COLUMNS
from ttsray.core.threads import in_threads
from ttsray.sources.listing import Listing, Row
from ttsray.sources.recordings import COLUMNS, RECORDING_STAMP, recording_stamp
from ttsray.sources.sharing import runs
from ttsray.store.corrections.pending import refuse_pending
from ttsray.store.dataset import INFO_NAME, Shard, StoredDataset, open_dataset
from ttsray.text.words import MOST_UNWRITTEN_S, SPOKEN_TEXT, UNWRITTEN_S, UNWRITTEN_SPEECH

DATASET_FORMAT = "ttsray dataset"
_OURS = re.compile(rb'\s*\{\s*"format"\s*:\s*"ttsray"')
_FIELDS = ("id", *AUDIO_REF_COLUMNS, *LABELS)
_LEFT_OUT = {*ROW_COLUMNS, *conventions.MEASURES, *conventions.PT_ORDER, *COLUMNS.names} - {"recording"}
_FAULT = "transcript_fault"
_COSTLY_MEASURES = {SPOKEN_TEXT, "cer", "asr_text", "quality", "background_quality"}
_WORKING = {"recording_s", "cue_speaker"}


def dataset_at(location: str, is_folder: bool) -> str | None:
    """The dataset's folder, if the location is one or is its ``dataset.json``."""
    folder, name = (location, INFO_NAME) if is_folder else posixpath.split(location)
    if name != INFO_NAME or not (stat := storage.stat(path := f"{folder}/{name}")):
        return None
    with storage.open_file(path) as file:
        return folder if _OURS.match(file.read(min(stat.size, 64))) else None


def open_as_source(location: str) -> Listing:
    dataset = open_dataset(location)
    refuse_pending(dataset)
    schema, shards = dataset.schema(), dataset.info.shards
    fields, carried = [name for name in _FIELDS if name in schema.names], _useful_columns(dataset, schema)
    read = fields + carried + [RECORDING_STAMP] * (RECORDING_STAMP in schema.names)
    read += [name for name in (_FAULT, UNWRITTEN_S) if dataset.info.section_of(name)]
    has_word_times = dataset.info.section_of(UNWRITTEN_S) is not None
    read += ["audio_stamp"] if has_word_times else []
    advice = f"Correct it in {location}, with ttsray review"

    def rows(part: Sequence[Shard] = shards) -> Iterator[Row]:
        stamp_now = functools.lru_cache(maxsize=1 << 16)(_stamp_now)
        for table in (table for shard in part for table in dataset.read_in_parts(shard, read)):
            if RECORDING_STAMP in read:
                files = table["audio"].unique().to_pylist()
                in_threads(stamp_now, files, files[0])
            for cells in table.to_pylist():
                row = Row(None, **{name: cells[name] for name in fields}, carried={n: cells[n] for n in carried})
                if (then := cells.get(RECORDING_STAMP)) and stamp_now(row.audio) not in (then, None):
                    row.reject("audio_changed", f"{row.audio} changed after {location} was made. Update that first")
                elif fault := cells.get(_FAULT):  # the new dataset would not know, and would give it to a trainer
                    row.reject("wrong_transcript", f"{fault}. {advice}")
                elif has_word_times and _lacks_words(cells):
                    row.reject(UNWRITTEN_SPEECH, f"no word covers {cells[UNWRITTEN_S]:.1f} s of speech. {advice}")
                yield row

    def parts(rows: int) -> list[tuple[list[Shard], int]]:
        return [(run, sum(shard.rows for shard in run)) for run in runs(shards, [s.rows for s in shards], rows)]

    kind, count = f"{DATASET_FORMAT} ({dataset.info.recipe['name']})", dataset.info.counts.rows_kept
    return Listing(location, kind, ", ".join(fields + carried), rows, least_rows=count, parts=parts)


def _lacks_words(cells: dict[str, Any]) -> bool:
    """As the audit judges it. The columns of a clip that the user let in may be null."""
    return not is_let_in(cells["audio_stamp"]) and (cells[UNWRITTEN_S] or 0) > MOST_UNWRITTEN_S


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
