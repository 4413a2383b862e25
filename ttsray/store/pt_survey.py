"""Bring together, a partition of the names at a time, what ``pt/`` should hold, what it holds, and the memo."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.scratch import Parts, Scratch, addresses, partition_of
from ttsray.core.tables import is_null, positions_in, take_or_null, with_columns
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.store import pt, pt_memo
from ttsray.store.dataset import Shard, StoredDataset

_IDS = pa.schema({"id": pa.string(), "row_stamp": pa.string(), "place": pa.int64()})
_WANTED = pa.schema({"name": pa.string(), "row_stamp": pa.string(), "place": pa.int64()})
_NOTED = pt_memo.SCHEMA.append(pa.field("noted_at", pa.int64()))
_ELSEWHERE = -1


@dataclass(frozen=True)
class Survey:
    folder: str
    scratch: Scratch
    partitions: int
    memos: list[str]
    memo_is_whole: bool
    wanted: list[Parts]
    noted: list[Parts]
    listed: list[Parts]

    def files(self, partition: int) -> pa.Table:
        """A row for each name that is wanted or there. Where one of the three knows nothing, its columns are null.

        ``place`` is the address of the row in its shard, and ``noted_at`` that of the entry in a current shard's memo.
        """
        wanted = self.scratch.gather(self.wanted, partition, _WANTED)
        listed = self.scratch.gather(self.listed, partition, pt_memo.LISTED)
        noted = self.scratch.gather(self.noted, partition, _NOTED)
        # After a crash a name has several entries. A current shard's counts, else one that vouches for least.
        rank = 2 * (noted["noted_at"].to_numpy() == _ELSEWHERE) + ~is_null(noted["stamp"])
        noted = noted.take(np.argsort(rank, kind="stable"))
        others = listed.select(["name"]).filter(positions_in(listed["name"], wanted["name"]) < 0)
        files = pa.concat_tables([wanted, others], promote_options="default")
        if not storage.is_remote(self.folder):
            looks = pt_memo.looks_on_disk(self.folder, listed["name"].to_pylist())
            listed = pa.table([listed["name"], *([look[i] for look in looks] for i in range(2))], schema=pt_memo.LISTED)
        for table in (noted, listed):
            at = positions_in(files["name"], table["name"])
            files = with_columns(files, **{name: take_or_null(table[name], at) for name in table.column_names[1:]})
        return files

    def drop(self) -> None:
        self.scratch.drop([*self.wanted, *self.noted, *self.listed])


def survey(dataset: StoredDataset, tasks: Tasks, shards: Sequence[Shard]) -> Survey:
    """An address counts in ``shards``: the dataset's, or those of them that can be read."""
    out, scratch, rows = dataset.location, tasks.scratch, sum(shard.rows for shard in dataset.info.shards)
    tasks.expect(rows)
    folder, partitions, numbered = f"{out}/{pt.FOLDERS['clips']}", tasks.partitions(rows), list(enumerate(shards))
    current = {pt_memo.memo_name(shard): (number, shard.rows) for number, shard in numbered}
    memos = sorted(storage.list_names(f"{out}/{pt_memo.CLIPS}"))
    places = [(name, current.get(name)) for name in memos if not name.endswith(storage.TEMPORARY_SUFFIX)]
    read_ids = functools.partial(_read_ids, dataset, scratch, partitions)
    ids = list(tasks.map(read_ids, [numbered[i::partitions] for i in range(min(partitions, len(shards)))]))
    wanted = list(tasks.map(functools.partial(_name, scratch, partitions, ids), range(partitions)))
    scratch.drop(ids)
    calls: list[Callable[[], tuple[list[Parts], bool]]] = [
        functools.partial(_list, folder, scratch, partitions, tasks.partition_rows),
        *(functools.partial(_read_memos, out, scratch, partitions, places[i::partitions]) for i in range(partitions)),
    ]
    (listed, _), *read = tasks.map(operator.call, calls)
    whole = bool(places) and all(sound for _, sound in read)
    return Survey(folder, scratch, partitions, memos, whole, wanted, [parts for (parts,), _ in read], listed)


def _read_ids(dataset: StoredDataset, scratch: Scratch, partitions: int, shards: list[tuple[int, Shard]]) -> Parts:
    def read(numbered: tuple[int, Shard]) -> pa.Table:
        table = dataset.read_shard(numbered[1], ["id", "row_stamp"])
        return table.append_column("place", pa.array(addresses(numbered[0], np.arange(len(table)))))

    tables = [_IDS.empty_table(), *in_threads(read, shards, dataset.location)]
    table = pa.concat_tables(tables, promote_options="default")
    return scratch.scatter(table, partition_of(pt.folded(table["id"]) if partitions > 1 else table["id"], partitions))


def _name(scratch: Scratch, partitions: int, ids: list[Parts], partition: int) -> Parts:
    rows = scratch.gather(ids, partition, _IDS)
    return _by_name(scratch, partitions, with_columns(rows, name=pt.file_names(rows["id"])).select(_WANTED.names))


def _list(folder: str, scratch: Scratch, partitions: int, block_rows: int) -> tuple[list[Parts], bool]:
    return [_by_name(scratch, partitions, block) for block in pt_memo.listing(folder, block_rows)], True


def _read_memos(
    out: str, scratch: Scratch, partitions: int, memos: list[tuple[str, tuple[int, int] | None]]
) -> tuple[list[Parts], bool]:
    """Each memo comes with the number and the rows of its shard, if that is current. Says whether all were sound."""
    tables = []
    found = in_threads(pt_memo.read, [f"{out}/{pt_memo.CLIPS}/{name}" for name, _ in memos], out)
    for (_, shard), table in zip(memos, found, strict=True):
        if table is not None and (shard is None or shard[1] == len(table)):
            places = addresses(shard[0], np.arange(len(table))) if shard else np.full(len(table), _ELSEWHERE)
            tables.append(table.append_column("noted_at", pa.array(places)))
    return [_by_name(scratch, partitions, pa.concat_tables([_NOTED.empty_table(), *tables]))], len(tables) == len(memos)


def _by_name(scratch: Scratch, partitions: int, table: pa.Table) -> Parts:
    return scratch.scatter(table, partition_of(table["name"], partitions))


def holds(condition: pa.ChunkedArray) -> np.ndarray:
    """A comparison with a null does not hold."""
    return pc.fill_null(condition, False).to_numpy()
