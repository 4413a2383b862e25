"""The few columns by which clips, held rows and rejections meet, and how each is sent to its partition."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.scratch import Parts, Scratch, addresses, partition_of
from ttsray.core.tables import Cells, is_null, with_columns
from ttsray.core.threads import in_threads
from ttsray.plan.inventory import VERDICT_SCHEMA, Held
from ttsray.plan.spec import Spec
from ttsray.plan.stamps import stamp
from ttsray.store import memos
from ttsray.store.dataset import damage_in
from ttsray.store.files import read_table

SENT_VERDICTS = VERDICT_SCHEMA.append(pa.field("remembered", pa.bool_()))
_FILES_PER_TASK = 500

Numbered = list[tuple[int, Held]]


def clip_keys(spec: Spec) -> pa.Schema:
    """``_hash`` is the audio's hash, where this run has decoded a clip to learn it."""
    return pa.schema(
        {"_at": pa.int64()} | dict.fromkeys(["audio_stamp", "row_stamp", "_hash", *spec.reads], pa.string())
    )


def held_keys(spec: Spec) -> pa.Schema:
    names = ["id", "recording", "audio", "audio_stamp", "row_stamp", "audio_hash", *spec.reads]
    return pa.schema({"_held": pa.int64(), "duration_s": pa.float64()} | dict.fromkeys(names, pa.string()))


def joined(table: pa.Table, columns: Sequence[str]) -> Cells:
    """One key from several stamps. It is null if any of them is."""
    return table[columns[0]] if len(columns) == 1 else pc.binary_join_element_wise(*table.select(columns), "")


def send_clips(scratch: Scratch, spec: Spec, partitions: int, number: int, block: str) -> Parts:
    clips = scratch.get(block, ["reason", *clip_keys(spec).names[1:]])
    keys = with_columns(clips, _at=pa.array(addresses(number, np.arange(len(clips)))))
    keys = keys.select(clip_keys(spec).names).filter(is_null(clips["reason"]))
    return scratch.scatter(keys, partition_of(keys["audio_stamp"], partitions))


def in_tasks(shards: Iterable[tuple[int, Held]], rows: int) -> Iterator[Numbered]:
    """Groups of about so many rows."""
    group: Numbered = []
    for shard in shards:
        group.append(shard)
        if len(group) == _FILES_PER_TASK or sum(held.shard.rows for _, held in group) >= rows:
            yield group
            group = []
    if group:
        yield group


def send_held(scratch: Scratch, out: str, spec: Spec, partitions: int, shards: Numbered) -> tuple[Parts, list[int]]:
    """Also returns the shards that are damaged or missing."""
    tables = in_threads(lambda shard: _sound_keys(out, spec, *shard), shards, out)
    keys = pa.concat_tables([held_keys(spec).empty_table(), *(table for table in tables if table is not None)])
    damaged = [number for (number, _), table in zip(shards, tables, strict=True) if table is None]
    return scratch.scatter(keys, partition_of(keys["audio_stamp"], partitions)), damaged


def read_keys(out: str, spec: Spec, number: int, held: Held) -> pa.Table:
    schema = held_keys(spec)
    read = {column for columns in spec.reads.values() for column in columns}
    table = read_table(f"{out}/{held.shard.name}", sorted({*schema.names, *read}))
    reads = {
        key: stamp(table, columns) if set(columns) <= set(table.column_names) else pa.nulls(len(table), pa.string())
        for key, columns in spec.reads.items()
    }
    recording = table["recording" if "recording" in table.column_names else "id"]
    table = with_columns(table, recording=recording, _held=pa.array(addresses(number, np.arange(len(table)))), **reads)
    return table.select(schema.names).cast(schema)


def send_remembered(scratch: Scratch, out: str, partitions: int, name: str) -> tuple[list[Parts], int]:
    """Also returns the number of verdicts in the file, or 1 for a damaged one."""
    table = memos.recall(out, name)
    if "stamp" not in table.column_names:
        return [], 1
    if "audio_stamp" not in table.column_names:
        table = with_columns(table, audio_stamp=pa.nulls(len(table), pa.string()))
    return _send_verdicts(scratch, partitions, table, remembered=True), len(table)


def send_new_verdicts(scratch: Scratch, partitions: int, table: str) -> tuple[list[Parts], int]:
    return _send_verdicts(scratch, partitions, scratch.get(table), remembered=False), 0


def _send_verdicts(scratch: Scratch, partitions: int, table: pa.Table, *, remembered: bool) -> list[Parts]:
    """One that does not name its audio goes to every partition, and is then remembered anew."""
    placed = ~is_null(table["audio_stamp"])
    table = with_columns(table, remembered=pa.array(placed & remembered)).select(SENT_VERDICTS.names)
    own, anywhere = table.filter(placed), table.filter(~placed)
    copies = (scratch.scatter(anywhere, np.full(len(anywhere), to)) for to in range(partitions if len(anywhere) else 0))
    return [scratch.scatter(own, partition_of(own["audio_stamp"], partitions)), *copies]


def _sound_keys(out: str, spec: Spec, number: int, held: Held) -> pa.Table | None:
    shard = held.shard
    stat = storage.stat(f"{out}/{shard.name}")
    if stat is None or stat.size != shard.bytes or not held.fingerprints:
        return None
    try:
        if not shard.sha256:
            read_table(f"{out}/{shard.name}")  # for its pages' checksums
        elif stat.mtime_ns > held.trusted_before_ns and damage_in(out, shard):
            return None
        return read_keys(out, spec, number, held)
    except (pa.ArrowInvalid, OSError):
        if damage_in(out, shard):
            return None
        raise
