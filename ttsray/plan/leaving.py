"""Before shards are deleted, copy to the attic what models computed and the new dataset does not hold."""

import functools
import time
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Parts, Scratch, partition_of, row_of, table_of
from ttsray.core.tables import positions_in
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.plan.inventory import Held
from ttsray.plan.keys import Numbered, in_tasks, joined, read_keys
from ttsray.plan.spec import Spec
from ttsray.store import attic
from ttsray.store.files import read_stored

_KEYS = pa.schema({"_held": pa.int64(), "key": pa.string()})
_ADDRESSES = pa.schema({"_held": pa.int64()})


def fill_attic(
    out: str, spec: Spec, held: Sequence[Held], kept: Collection[int], leaving: Collection[int], tasks: Tasks
) -> list[str]:
    """``kept`` are the new dataset's shards. Returns the attic's files that are needed no longer."""
    scratch, leavers = tasks.scratch, [(n, held[n]) for n in sorted(leaving) if spec.paid(held[n].fingerprints)]
    if not leavers:
        return []
    shards = [*((number, held[number]) for number in sorted(kept)), *leavers]
    partitions = tasks.partitions(sum(one.shard.rows for _, one in shards))
    send = functools.partial(_send, scratch, out, spec, partitions)
    sent = list(tasks.map(send, in_tasks(shards, tasks.partition_rows // 2)))
    is_kept = np.isin(np.arange(len(held)), list(kept))
    uncovered = list(tasks.map(functools.partial(_uncovered, scratch, sent, is_kept), range(partitions)))
    scratch.drop(sent)

    losing = {int(number) for parts in uncovered for number in parts.receivers}
    work = [(number, one) for number, one in leavers if number in losing or _foreign(one, spec)]
    store = functools.partial(_store, scratch, out, spec, uncovered, int(time.time()))
    groups = in_tasks(work, 1 if spec.is_heavy else tasks.block_rows)
    written = {name for names in tasks.map(store, groups) for name in names}
    return [one.shard.name for _, one in leavers if one.place == "attic" and one.shard.name not in written]


def _send(scratch: Scratch, out: str, spec: Spec, partitions: int, shards: Numbered) -> Parts:
    rows = pa.concat_tables(in_threads(lambda shard: read_keys(out, spec, *shard), shards, out))
    keys = pa.table([rows["_held"], joined(rows, ["audio_hash", *spec.reads])], schema=_KEYS)
    return scratch.scatter(keys, partition_of(rows["audio_hash"], partitions))


def _uncovered(scratch: Scratch, sent: list[Parts], is_kept: np.ndarray, partition: int) -> Parts:
    keys = scratch.gather(sent, partition, _KEYS)
    kept = is_kept[table_of(keys["_held"].to_numpy())]
    leaving = keys.filter(~kept)
    leaving = leaving.filter(positions_in(leaving["key"], keys["key"].filter(kept)) < 0).select(["_held"])
    return scratch.scatter(leaving, table_of(leaving["_held"].to_numpy()))


def _foreign(held: Held, spec: Spec) -> bool:
    """Whether it has paid columns that the recipe does not make."""
    return not set(spec.paid(held.fingerprints).values()) <= set(spec.fingerprints.values())


def _store(scratch: Scratch, out: str, spec: Spec, uncovered: list[Parts], now_s: int, shards: Numbered) -> list[str]:
    """Of a row that the new dataset has, only the columns that it lacks are kept."""
    written, graph = [], spec.graph
    for number, held in shards:
        table, since_s = read_stored(out, held.shard.name), held.since_s or now_s
        whole = np.zeros(len(table), bool)
        whole[row_of(scratch.gather(uncovered, number, _ADDRESSES)["_held"].to_numpy())] = True
        if whole.any():
            written.append(attic.put(out, table.filter(whole), held.fingerprints, since_s))
        if _foreign(held, spec) and not whole.all():
            same = spec.computed - spec.missing(held.fingerprints)
            copied = [c for c in graph.columns if graph.makers[c] in same and c not in ("duration_s", "audio_hash")]
            others = {
                name: value for name, value in held.fingerprints.items() if value not in spec.fingerprints.values()
            }
            written.append(attic.put(out, table.drop_columns(copied).filter(~whole), others, since_s))
    return written
