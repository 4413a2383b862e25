"""Keep ``pt/`` and ``pt-shards/`` equal to the published shards."""

import functools
import uuid
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.columns import Column
from ttsray.core.digest import digest
from ttsray.core.scratch import Parts, Scratch, row_of, table_of
from ttsray.core.tables import is_null, positions_in, with_columns
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.core.wording import counted
from ttsray.recipes.section import ACOUSTICS, MEASURES
from ttsray.store import pt, pt_memo
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.files import read_rows
from ttsray.store.pt_survey import Survey, holds, survey
from ttsray.store.workspace import Workspace, is_own_name

ASIDE = "pt-aside"
"""Where a file goes that cannot stay in ``pt/``, and is not known to be ours."""

_MANY_FILES = 10_000
_KEEP, _CHECK, _WRITE = range(3)
_CHANGES = pa.schema([*pt_memo.SCHEMA, ("row_stamp", pa.string()), ("place", pa.int64()), ("action", pa.int8())])


class _Decided(NamedTuple):
    changes: Parts
    """For each shard, the rows whose entry in its memo is not right as it is."""
    to_write: int
    set_aside: int


def sync(
    dataset: StoredDataset, workspace: Workspace, tasks: Tasks, heavy: bool, suspects: Collection[str]
) -> list[str]:
    """A file is read if it is among the ``suspects``, or its size or time has changed. Returns notices for the user."""
    if "shards" in dataset.info.pt:
        _sync_lists(dataset, workspace, tasks, heavy, set(suspects))
    return _sync_clips(dataset, workspace, tasks, heavy, suspects) if "clips" in dataset.info.pt else []


def _sync_clips(
    dataset: StoredDataset, workspace: Workspace, tasks: Tasks, heavy: bool, suspects: Collection[str]
) -> list[str]:
    """Names leave the memo only after their files, and enter it before them, so a crash orphans no file."""
    out, info, columns = dataset.location, dataset.info, pt.pt_columns(dataset)
    audits = (MEASURES, ACOUSTICS) if info.section_of("estimated_snr_db") == ACOUSTICS else (MEASURES,)
    made_by = digest({section: part.fingerprint for section, part in info.parts.items() if section not in audits})
    found, prefix, aside = survey(dataset, tasks, info.shards), f"{pt.FOLDERS['clips']}/", f"{out}/{ASIDE}"
    named = pa.array([name.removeprefix(prefix) for name in suspects if name.startswith(prefix)], pa.string())
    workspace.require_lock()
    decide = functools.partial(_decide, found, made_by, named, columns, f"{aside}/{uuid.uuid4().hex[:8]}")
    decided = list(tasks.map(decide, range(found.partitions)))
    found.drop()
    changes, to_write = [one.changes for one in decided], sum(one.to_write for one in decided)
    changed = np.unique(np.concatenate([parts.receivers for parts in changes])).tolist()
    workspace.require_lock()
    update = functools.partial(_update_clips, out, tasks.scratch, changes, made_by, columns)
    list(tasks.map(update, [(i, info.shards[i]) for i in changed], spread=to_write > (0 if heavy else _MANY_FILES)))
    tasks.scratch.drop(changes)
    workspace.require_lock()
    _delete(f"{out}/{pt_memo.CLIPS}", set(found.memos) - set(map(pt_memo.memo_name, info.shards)))
    pt.write_meta(found.folder, info)
    moved = sum(one.set_aside for one in decided)
    return [f"Moved {counted(moved, 'file')} of unknown origin from {found.folder} to {aside}."] if moved else []


def _decide(
    found: Survey, made_by: str, suspects: pa.Array, columns: list[Column], aside: str, partition: int
) -> _Decided:
    """Also clears the way: where letter case is ignored, ``A.pt`` has to go before ``a.pt`` comes."""
    files, folder = found.files(partition), found.folder
    wanted, noted, there = (~is_null(files[column]) for column in ("place", "noted_at", "size_now"))

    def names(mask: np.ndarray) -> list[str]:
        return list(files["name"].filter(mask).to_pylist())

    _delete(folder, [*names(there & noted & ~wanted), *filter(_is_temporary, names(there & ~noted & ~wanted))])
    # Someone else's file may have a row's name. And without a memo, the file of a row that has left is not known.
    doubtful = there & ~noted & (wanted | (holds(pc.ends_with(files["name"], ".pt")) & (not found.memo_is_whole)))
    resembles = in_threads(lambda name: pt.resembles_a_clip(f"{folder}/{name}", columns), names(doubtful), folder)
    doubtful[doubtful] = np.array(resembles, bool) != wanted[doubtful]
    in_threads(lambda name: storage.move(f"{folder}/{name}", f"{aside}/{name}"), names(doubtful), folder)

    current = holds(pc.equal(files["stamp"], pc.binary_join_element_wise(files["row_stamp"], made_by, "")))
    untouched = holds(pc.and_(pc.equal(files["size"], files["size_now"]), pc.equal(files["time"], files["time_now"])))
    keep = current & untouched & (positions_in(files["name"], suspects) < 0)
    check = there & ~doubtful & (current | is_null(files["stamp"]))
    action = np.select([keep, check], [_KEEP, _CHECK], _WRITE).astype(np.int8)
    vouched = {name: pc.if_else(current, files[name], None) for name in ("stamp", "checksum")}
    changes = with_columns(files, action=pa.array(action), **vouched).select(_CHANGES.names)
    changes = changes.filter(wanted & ~(keep & holds(pc.equal(files["place"], files["noted_at"]))))
    sent = found.scratch.scatter(changes, table_of(changes["place"].to_numpy()))
    return _Decided(sent, int(np.sum(wanted & (action == _WRITE))), int(doubtful.sum()))


def _update_clips(
    out: str, scratch: Scratch, sent: list[Parts], made_by: str, columns: list[Column], work: tuple[int, Shard]
) -> None:
    number, shard = work
    changes, memo = scratch.gather(sent, number, _CHANGES), f"{out}/{pt_memo.CLIPS}/{pt_memo.memo_name(shard)}"
    entries = pt_memo.read(memo) if len(changes) < shard.rows else pt_memo.SCHEMA.empty_table()
    if entries is None:
        raise OSError(f"{memo} could not be read again")
    entries = _replace(entries, row_of(changes["place"].to_numpy()), changes)
    pt_memo.write(memo, entries)
    due = changes.filter(pc.not_equal(changes["action"], _KEEP))
    if not len(due):
        return
    rows = row_of(due["place"].to_numpy())
    values = pt.rows_of(read_rows(f"{out}/{shard.name}", rows, [column.name for column in columns]), columns)

    def settle(work: tuple[dict[str, Any], tuple[Any, ...]]) -> dict[str, Any]:
        entry, make = work[0], functools.partial(pt.clip_bytes, work[1], columns)
        entry["stamp"] = f"{entry['row_stamp']}{made_by}"
        return _settle(f"{out}/{pt.FOLDERS['clips']}", entry, make, check=entry["action"] == _CHECK, durable=False)

    settled = in_threads(settle, list(zip(due.to_pylist(), values, strict=True)), out)
    pt_memo.write(memo, _replace(entries, rows, pa.Table.from_pylist(settled, pt_memo.SCHEMA)))


def _replace(entries: pa.Table, rows: np.ndarray, new: pa.Table) -> pa.Table:
    order = np.arange(len(entries) or len(rows))
    order[rows] = len(entries) + np.arange(len(rows))
    return pa.concat_tables([entries, new.select(pt_memo.SCHEMA.names)]).take(order)


def _sync_lists(dataset: StoredDataset, workspace: Workspace, tasks: Tasks, heavy: bool, suspects: set[str]) -> None:
    """A shard never changes, so the file named after it is right unless it has been harmed."""
    folder, memo = f"{dataset.location}/{pt.FOLDERS['shards']}", f"{dataset.location}/{pt_memo.LISTS}"
    present = pt_memo.looks(folder)
    shards, before = {pt.list_name(shard): shard for shard in dataset.info.shards}, pt_memo.read(memo)
    noted = {} if before is None else {entry["name"]: entry for entry in before.to_pylist()}
    entries = {name: noted.get(name, {"name": name, "checksum": None}) for name in shards}
    due = [
        (shard, entries[name])
        for name, shard in shards.items()
        if f"{pt.FOLDERS['shards']}/{name}" in suspects
        or name not in noted
        or present.get(name) != (noted[name]["size"], noted[name]["time"])
    ]
    workspace.require_lock()
    unlisted = present.keys() - shards
    _delete(folder, [name for name in unlisted if _is_temporary(name) or (is_own_name(name) and name.endswith(".pt"))])
    update = functools.partial(_update_list, dataset, pt.pt_columns(dataset))
    updated = tasks.map(update, due, spread=len(shards.keys() - present) > (0 if heavy else 2))
    entries |= {entry["name"]: entry for entry in updated}
    if entries != noted:
        workspace.require_lock()
        pt_memo.write(memo, pa.Table.from_pylist(list(entries.values()), pt_memo.SCHEMA))


def _update_list(dataset: StoredDataset, columns: list[Column], work: tuple[Shard, dict[str, Any]]) -> dict[str, Any]:
    shard, entry = work
    folder = f"{dataset.location}/{pt.FOLDERS['shards']}"

    def make() -> bytes:
        return pt.list_bytes(dataset.read_shard(shard, ["id", *(column.name for column in columns)]), columns)

    return _settle(folder, entry, make, check=storage.stat(f"{folder}/{entry['name']}") is not None, durable=True)


def _settle(
    folder: str, entry: dict[str, Any], make: Callable[[], bytes], *, check: bool, durable: bool
) -> dict[str, Any]:
    """Write a file, unless a check shows that it is right. Returns its new entry."""
    location, checksum = f"{folder}/{entry['name']}", entry["checksum"]
    held = storage.read_bytes(location) if check else None
    if held is None or pt_memo.checksum(held) != checksum:
        data = make()
        # Another version of torch saves the same values in other bytes.
        if held is None or not (held == data or (checksum is None and pt.saved_again(held) == data)):
            storage.write_bytes(location, held := data, durable=durable)
    size, time = pt_memo.look(location)
    return entry | {"size": size, "time": time, "checksum": pt_memo.checksum(held)}


def _is_temporary(name: str) -> bool:
    return name.startswith(".") and name.endswith(storage.TEMPORARY_SUFFIX) and is_own_name(name)


def _delete(folder: str, names: Collection[str]) -> None:
    in_threads(storage.delete, [f"{folder}/{name}" for name in names], folder)
