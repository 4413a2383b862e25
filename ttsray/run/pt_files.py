"""Keep ``pt/`` and ``pt-shards/`` equal to the published rows that are fit to train on."""

import functools
import uuid
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.columns import Column
from ttsray.core.database import Database
from ttsray.core.digest import digest
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.core.wording import counted
from ttsray.recipes.section import ACOUSTICS, MEASURES
from ttsray.store import pt, pt_memo
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.files import read_rows
from ttsray.store.pt_survey import survey_pt
from ttsray.store.row_order import count_rows, with_places
from ttsray.store.select import describe_left_out, fit_to_train_on
from ttsray.store.workspace import Workspace, is_own_name

ASIDE = "pt-aside"
"""Where a file goes that cannot stay in ``pt/``, and is not known to be ours."""

_MANY_FILES = 10_000
_KEEP, _CHECK, _WRITE = "keep", "check", "write"
_NAMES = pa.schema({"name": pa.string()})


class _Decisions(NamedTuple):
    changes: dict[int, str]
    """By shard number, a table in the scratch space: the rows whose entry in its memo is not right as it is."""
    to_write: int
    set_aside: int


def sync(
    dataset: StoredDataset, workspace: Workspace, tasks: Tasks, heavy: bool, suspects: Collection[str]
) -> list[str]:
    """A file is read if it is among the ``suspects``, or its size or time has changed. Returns notices for the user."""
    if not dataset.info.pt:
        return []
    tasks.expect(count_rows(dataset.info.shards))
    keep, left_out, doubt = tasks.compare(lambda _: fit_to_train_on(dataset))
    folders = " and ".join(f"{pt.FOLDERS[mode]}/" for mode in dataset.info.pt)
    notices = [f"{folders}: {line}" for line in describe_left_out(left_out)]
    if doubt:
        notices.append(f"Warning: {doubt} Look at some. If they are sound, use ttsray export --keep-flagged.")
    if "shards" in dataset.info.pt:
        _sync_lists(dataset, keep, workspace, tasks, heavy, set(suspects))
    if "clips" in dataset.info.pt:
        notices += _sync_clips(dataset, keep, workspace, tasks, heavy, suspects)
    return notices


def _sync_clips(
    dataset: StoredDataset, keep: np.ndarray, workspace: Workspace, tasks: Tasks, heavy: bool, suspects: Collection[str]
) -> list[str]:
    """Names leave the memo only after their files, and enter it before them, so a crash orphans no file."""
    out, info, columns = dataset.location, dataset.info, pt.pt_columns(dataset)
    audits = (MEASURES, ACOUSTICS) if info.section_of("estimated_snr_db") == ACOUSTICS else (MEASURES,)
    made_by = digest({section: part.fingerprint for section, part in info.parts.items() if section not in audits})
    folder = f"{out}/{pt.FOLDERS['clips']}"
    aside = f"{out}/{ASIDE}"
    prefix = f"{pt.FOLDERS['clips']}/"
    named = pa.table([[name.removeprefix(prefix) for name in suspects if name.startswith(prefix)]], schema=_NAMES)
    workspace.require_lock()
    own_aside = f"{aside}/{uuid.uuid4().hex[:8]}"
    decide = functools.partial(_decide, dataset, keep, tasks.scratch, made_by, named, own_aside)
    changes, to_write, moved = tasks.compare(decide)

    workspace.require_lock()
    update = functools.partial(_update_clips, out, tasks.scratch, columns)
    work = [(info.shards[number], table) for number, table in changes.items()]
    list(tasks.map(update, work, spread=to_write > (0 if heavy else _MANY_FILES)))
    tasks.scratch.drop(changes.values())

    workspace.require_lock()
    memos = set(storage.list_names(f"{out}/{pt_memo.CLIPS}"))
    _delete(f"{out}/{pt_memo.CLIPS}", memos - set(map(pt_memo.memo_name, info.shards)))
    pt.write_meta(folder, info)
    return [f"Moved {counted(moved, 'file')} of unknown origin from {folder} to {aside}."] if moved else []


def _decide(
    dataset: StoredDataset,
    keep: np.ndarray,
    scratch: Scratch,
    made_by: str,
    suspects: pa.Table,
    aside: str,
    database: Database,
) -> _Decisions:
    """Also clears the way: where letter case is ignored, ``A.pt`` has to go before ``a.pt`` comes."""
    folder = f"{dataset.location}/{pt.FOLDERS['clips']}"
    memo_is_whole = survey_pt(database, dataset, dataset.info.shards, keep, made_by)
    for table in database.tables("SELECT name, is_recorded FROM files WHERE is_there AND NOT is_wanted"):
        files = table.to_pylist()
        _delete(folder, [file["name"] for file in files if file["is_recorded"] or _is_temporary(file["name"])])
    moved = _move_aside(database, folder, aside, pt.pt_columns(dataset), memo_is_whole)
    set_aside = database.load("moved", _NAMES, moved)

    database.add("suspects", suspects)
    database.create(
        "actions",
        """SELECT name, key, size, time, shard, row, memo_shard, memo_row,
            CASE WHEN is_current THEN recorded_key END AS stamp,
            CASE WHEN is_current THEN checksum END AS checksum,
            CASE WHEN NOT is_wanted OR (is_current AND is_untouched AND name NOT IN (FROM suspects)) THEN $keep
                WHEN is_there AND name NOT IN (FROM moved) AND (is_current OR recorded_key IS NULL) THEN $check
                ELSE $write END AS action
        FROM files WHERE shard IS NOT NULL""",
        keep=_KEEP,
        check=_CHECK,
        write=_WRITE,
    )
    by_shard = database.groups(
        "shard",
        """FROM actions WHERE action != $keep OR memo_shard IS DISTINCT FROM shard OR memo_row != row
        ORDER BY shard, row""",
        keep=_KEEP,
    )
    changes = {number: scratch.put(table) for number, table in by_shard}
    to_write = database.value("SELECT count(*) FROM actions WHERE action = $write", write=_WRITE)
    return _Decisions(changes, to_write, set_aside)


def _move_aside(
    database: Database, folder: str, aside: str, columns: list[Column], memo_is_whole: bool
) -> Iterator[pa.Table]:
    """Someone else's file may have a row's name. And without a memo, the file of a row that has left is not known."""
    doubtful = database.tables(
        """SELECT name, is_wanted FROM files
        WHERE is_there AND NOT is_recorded AND (is_wanted OR (ends_with(name, '.pt') AND NOT $memo_is_whole))""",
        memo_is_whole=memo_is_whole,
    )

    def move(file: dict[str, Any]) -> bool:
        must_go = pt.resembles_a_clip(f"{folder}/{file['name']}", columns) != file["is_wanted"]
        if must_go:
            storage.move(f"{folder}/{file['name']}", f"{aside}/{file['name']}")
        return bool(must_go)

    for table in doubtful:
        yield table.filter(pa.array(in_threads(move, table.to_pylist(), folder), pa.bool_()))


def _update_clips(out: str, scratch: Scratch, columns: list[Column], work: tuple[Shard, str]) -> None:
    shard, table = work
    changes = scratch.get(table)
    memo = f"{out}/{pt_memo.CLIPS}/{pt_memo.memo_name(shard)}"
    entries = pt_memo.read(memo) if len(changes) < shard.rows else pt_memo.SCHEMA.empty_table()
    if entries is None:
        raise OSError(f"{memo} could not be read again")
    entries = _replace(entries, changes["row"].to_numpy(), changes)
    pt_memo.write(memo, entries)
    due = changes.filter(pc.not_equal(changes["action"], _KEEP))
    if not len(due):
        return
    rows = due["row"].to_numpy()
    values = pt.rows_of(read_rows(f"{out}/{shard.name}", rows, [column.name for column in columns]), columns)

    def settle(work: tuple[dict[str, Any], tuple[Any, ...]]) -> dict[str, Any]:
        entry, row = work
        make = functools.partial(pt.clip_bytes, row, columns)
        entry["stamp"] = entry["key"]
        return _settle(f"{out}/{pt.FOLDERS['clips']}", entry, make, check=entry["action"] == _CHECK, durable=False)

    settled = in_threads(settle, list(zip(due.to_pylist(), values, strict=True)), out)
    pt_memo.write(memo, _replace(entries, rows, pa.Table.from_pylist(settled, pt_memo.SCHEMA)))


def _replace(entries: pa.Table, rows: np.ndarray, new: pa.Table) -> pa.Table:
    order = np.arange(len(entries) or len(rows))
    order[rows] = len(entries) + np.arange(len(rows))
    return pa.concat_tables([entries, new.select(pt_memo.SCHEMA.names)]).take(order)


def _sync_lists(
    dataset: StoredDataset, keep: np.ndarray, workspace: Workspace, tasks: Tasks, heavy: bool, suspects: set[str]
) -> None:
    """A shard never changes, so the file named after it is right unless it is harmed or other rows are left out."""
    folder = f"{dataset.location}/{pt.FOLDERS['shards']}"
    memo = f"{dataset.location}/{pt_memo.LISTS}"
    present = pt_memo.sizes_and_times(folder)
    wanted = set(map(pt.list_name, dataset.info.shards))
    before = pt_memo.read(memo)
    noted = {} if before is None else {entry["name"]: entry for entry in before.to_pylist()}
    entries, due = {}, []
    for shard, place in with_places(dataset.info.shards):
        name = pt.list_name(shard)
        left_out = np.flatnonzero(~keep[place]).tolist()
        stamp = digest(left_out) if left_out else None
        is_noted = name in noted and noted[name]["stamp"] == stamp
        entries[name] = noted[name] if is_noted else {"name": name, "stamp": stamp, "checksum": None}
        is_untouched = is_noted and present.get(name) == (noted[name]["size"], noted[name]["time"])
        if not is_untouched or f"{pt.FOLDERS['shards']}/{name}" in suspects:
            due.append((shard, keep[place], entries[name]))
    workspace.require_lock()
    unlisted = present.keys() - wanted
    _delete(folder, [name for name in unlisted if _is_temporary(name) or (is_own_name(name) and name.endswith(".pt"))])
    update = functools.partial(_update_list, dataset, pt.pt_columns(dataset))
    updated = tasks.map(update, due, spread=len(wanted - present.keys()) > (0 if heavy else 2))
    entries |= {entry["name"]: entry for entry in updated}
    if entries != noted:
        workspace.require_lock()
        pt_memo.write(memo, pa.Table.from_pylist(list(entries.values()), pt_memo.SCHEMA))


def _update_list(
    dataset: StoredDataset, columns: list[Column], work: tuple[Shard, np.ndarray, dict[str, Any]]
) -> dict[str, Any]:
    shard, keep, entry = work
    folder = f"{dataset.location}/{pt.FOLDERS['shards']}"

    def make() -> bytes:
        rows = dataset.read_shard(shard, ["id", *(column.name for column in columns)])
        return pt.list_bytes(rows.filter(keep), columns)

    return _settle(folder, entry, make, check=storage.stat(f"{folder}/{entry['name']}") is not None, durable=True)


def _settle(
    folder: str, entry: dict[str, Any], make: Callable[[], bytes], *, check: bool, durable: bool
) -> dict[str, Any]:
    """Write a file, unless a check shows that it is right. Returns its new entry."""
    location, checksum = f"{folder}/{entry['name']}", entry["checksum"]
    saved = storage.read_bytes(location) if check else None
    if saved is None or pt_memo.checksum(saved) != checksum:
        data = make()
        # Another version of torch saves the same values in other bytes.
        if saved is None or not (saved == data or (checksum is None and pt.saved_again(saved) == data)):
            storage.write_bytes(location, data, durable=durable)
            saved = data
    size, time = pt_memo.size_and_time(location)
    return entry | {"size": size, "time": time, "checksum": pt_memo.checksum(saved)}


def _is_temporary(name: str) -> bool:
    return name.startswith(".") and name.endswith(storage.TEMPORARY_SUFFIX) and is_own_name(name)


def _delete(folder: str, names: Collection[str]) -> None:
    in_threads(storage.delete, [f"{folder}/{name}" for name in names], folder)
