"""Rows with the same samples. One copy stays unflagged: that with the fewest other flags, then the shortest id, then
the least. A block sends only its best copy of each audio, so a partition stays small though all rows be copies."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.scratch import Parts, Scratch, partition_of
from ttsray.core.tasks import Tasks
from ttsray.store.audit.findings import Run, find, record, shorten
from ttsray.store.audit.rows import Notes, numbered
from ttsray.store.audit.stages import unzipped

_BEST = {"id": pa.large_string(), "row": pa.int64(), "copies": pa.int64()}
_SENT = pa.schema({"audio": pa.large_string(), "block": "int32", "faults": "uint8", **_BEST})
_ANSWERS = pa.schema({"audio": pa.large_string(), **_BEST})


def send(scratch: Scratch, partitions: int, notes: Notes) -> Parts | None:
    if "audio_hash" not in notes.columns:
        return None
    rows = notes.read(scratch, "audio_hash", "flags", "id")
    columns = [rows.table["audio_hash"], np.full(len(rows), notes.block.number), np.bitwise_count(rows["flags"])]
    columns += [rows.table["id"], rows.numbers(np.arange(len(rows))), np.ones(len(rows), int)]
    best, _ = _best(pa.table(columns, schema=_SENT))
    return scratch.scatter(best, partition_of(best["audio"], partitions))


def flag(tasks: Tasks, notes: list[Notes], sent: list[Parts]) -> tuple[list[Notes], list[Run]]:
    if not sent:
        return notes, []
    partitions = np.unique(np.concatenate([parts.receivers for parts in sent])).tolist()
    answers = list(tasks.map(functools.partial(_answer, tasks.scratch, sent), partitions))
    tasks.scratch.drop(sent)
    if not any(len(parts.receivers) for parts in answers):
        return notes, []
    notes, runs = unzipped(tasks, functools.partial(_flag_copies, tasks.scratch, answers, tasks.block_rows), notes)
    tasks.scratch.drop(answers)
    return notes, runs


def _best(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The best row for each audio, with all its copies counted, and where each row's audio is in that table."""
    audio = numbered(table["audio"]).numbers
    entries = np.bincount(audio)
    if len(entries) == len(table):
        return table, audio
    contested = np.flatnonzero(entries[audio] > 1)
    ids = table["id"].take(contested)
    ranking = pa.table({"faults": table["faults"].take(contested), "length": pc.binary_length(ids), "id": ids})
    order = contested[pc.sort_indices(ranking, [(name, "ascending") for name in ranking.column_names]).to_numpy()]
    best = np.empty(len(entries), np.int64)
    best[audio] = np.arange(len(table))
    repeated, first = np.unique(audio[order], return_index=True)
    best[repeated] = order[first]
    copies = pa.array(np.bincount(audio, table["copies"].to_numpy()).astype(np.int64))
    return table.take(best).drop_columns("copies").append_column("copies", copies), audio


def _answer(scratch: Scratch, sent: Sequence[Parts], partition: int) -> Parts:
    table = scratch.gather(sent, partition, _SENT)
    best, audio = _best(table)
    repeated = best["copies"].to_numpy()[audio] > 1
    return scratch.scatter(best.select(_ANSWERS.names).take(audio[repeated]), table["block"].to_numpy()[repeated])


def _flag_copies(scratch: Scratch, answers: Sequence[Parts], block_rows: int, notes: Notes) -> tuple[Notes, Run]:
    rows, best = notes.read(scratch, "audio_hash"), scratch.gather(answers, notes.block.number, _ANSWERS)
    original = best.select(list(_BEST)).take(pc.index_in(rows.table["audio_hash"], best["audio"].combine_chunks()))
    copies, ids = original["copies"].fill_null(1).to_numpy(), original["id"]

    def describe(row: int) -> str:
        return f"The same audio as {shorten(ids[row].as_py(), 200)}, which stays."

    flagged = (copies > 1) & (original["row"].fill_null(-1).to_numpy() != rows.numbers(np.arange(len(rows))))
    return record(scratch, notes, [find("duplicate_audio", flagged, copies, describe, original.take)], block_rows)
