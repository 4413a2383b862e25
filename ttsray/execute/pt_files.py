"""Keep ``pt/`` and ``pt-shards/`` equal to the published shards."""

import functools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.columns import Column
from ttsray.core.digest import digest
from ttsray.core.tables import positions_in, with_columns
from ttsray.execute.workers import Workers
from ttsray.plan.stamps import stamp
from ttsray.recipes.section import MEASURES
from ttsray.store import pt
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.files import read_rows, read_table
from ttsray.store.workspace import Workspace, is_own_name

_MEMO = "pt"
_MEMO_SCHEMA = pa.schema({"name": pa.string(), "stamp": pa.string()})
_MANY_FILES = 10_000


def sync_clips(dataset: StoredDataset, workspace: Workspace, workers: Workers, heavy: bool) -> None:
    """A memo says which file holds what. Only files that it names are deleted or, if it is lost, any ``.pt``."""
    folder, info = f"{dataset.location}/{pt.FOLDERS['clips']}", dataset.info
    rows = dataset.read(["id", "row_stamp"])
    made_by = digest({section: part.fingerprint for section, part in info.parts.items() if section != MEASURES})
    rows = with_columns(rows, name=pt.file_names(rows["id"]), made_by=pa.repeat(made_by, len(rows)))
    wanted = pa.table([rows["name"], stamp(rows, ["name", "row_stamp", "made_by"])], schema=_MEMO_SCHEMA)
    notes = workspace.recall(_MEMO)
    memo = pa.concat_tables([_MEMO_SCHEMA.empty_table(), *notes])
    present = pa.array(storage.list_names(folder, empty_files=False), pa.string())
    done = (positions_in(wanted["stamp"], memo["stamp"]) >= 0) & (positions_in(wanted["name"], present) >= 0)
    done &= len(notes) == 1  # of two notes, left by a crash, either may be the older
    ours = memo["name"] if notes else present.filter(pc.ends_with(present, ".pt"))
    stale = pc.unique(ours.filter(positions_in(ours, wanted["name"]) < 0))
    if not done.all() or len(stale):
        # Files about to change lose their stamps first, so that a crash leaves none that looks right and is not.
        pending = with_columns(wanted, stamp=pc.if_else(done, wanted["stamp"], None))
        leaving = pa.table([stale, pa.nulls(len(stale), pa.string())], schema=_MEMO_SCHEMA)
        workspace.note(_MEMO, pa.concat_tables([pending, leaving]), replace=True)
        for name in stale:
            storage.delete(f"{folder}/{name.as_py()}")
        write = functools.partial(_write_clips, dataset.location, pt.pt_columns(dataset))
        spread = heavy or (~done).sum() > _MANY_FILES
        list(workers.map(write, _missing_by_shard(info.shards, wanted["name"], done), spread=spread))
        workspace.note(_MEMO, wanted, replace=True)
    for name in present.filter(pc.ends_with(present, storage.TEMPORARY_SUFFIX)).to_pylist():
        storage.delete(f"{folder}/{name}")
    pt.write_meta(folder, info)


def sync_shards(dataset: StoredDataset, workspace: Workspace, workers: Workers, heavy: bool) -> None:
    """A shard never changes, so the file named after it is right if it exists."""
    folder = f"{dataset.location}/{pt.FOLDERS['shards']}"
    present = set(storage.list_names(folder))
    missing = [shard for shard in dataset.info.shards if pt.list_name(shard) not in present]
    for name in filter(is_own_name, present - set(map(pt.list_name, dataset.info.shards))):
        storage.delete(f"{folder}/{name}")
    write = functools.partial(_write_list, dataset.location, pt.pt_columns(dataset))
    list(workers.map(write, missing, spread=len(missing) > (0 if heavy else 2)))


def _missing_by_shard(
    shards: list[Shard], names: pa.ChunkedArray, done: np.ndarray
) -> Iterator[tuple[Shard, np.ndarray, list[str]]]:
    start = 0
    for shard in shards:
        missing = ~done[start : start + shard.rows]
        if missing.any():
            yield shard, np.flatnonzero(missing), names.slice(start, shard.rows).filter(missing).to_pylist()
        start += shard.rows


def _write_clips(out: str, columns: list[Column], work: tuple[Shard, np.ndarray, list[str]]) -> None:
    shard, rows, names = work
    table = read_rows(f"{out}/{shard.name}", rows, [column.name for column in columns])
    pt.write_clips(f"{out}/{pt.FOLDERS['clips']}", names, table, columns)


def _write_list(out: str, columns: list[Column], shard: Shard) -> None:
    table = read_table(f"{out}/{shard.name}", ["id", *(column.name for column in columns)])
    pt.write_list(f"{out}/{pt.FOLDERS['shards']}/{pt.list_name(shard)}", table, columns)
