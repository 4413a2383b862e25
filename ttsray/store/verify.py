"""Check a dataset against its own description. All that is written is word of damaged files, for the next run."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.scratch import Parts, Scratch, partition_of
from ttsray.core.tables import is_null
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.core.wording import printable
from ttsray.store import pt, pt_memo
from ttsray.store.blocks import count_rows
from ttsray.store.dataset import Shard, StoredDataset, StoredFile, damage_in
from ttsray.store.pt_survey import Survey, holds, survey
from ttsray.store.suspects import RERUN, report_damage
from ttsray.store.workspace import PUBLISHING, REJECTED_NAME, stored_files

_IDS = pa.schema({"id": pa.string()})
_TASK_BYTES = 1 << 30
_SHOWN = 20


class Findings(NamedTuple):
    problems: list[str]
    advice: list[str]
    """What mends the problems that name no step of their own."""


class _Names(NamedTuple):
    """Perhaps millions, of which the driver sees a few."""

    total: int
    first: list[str]

    @classmethod
    def of(cls, names: list[str]) -> "_Names":
        return cls(len(names), sorted(names)[:_SHOWN])


class _Folder(NamedTuple):
    """Of some of the ``.pt`` files in a folder."""

    missing: _Names
    damaged: _Names
    foreign: _Names
    advice: list[str]


def was_interrupted(dataset: StoredDataset) -> bool:
    """Whether a run is, or died while, publishing. The dataset is whole, but the files around it may lag."""
    return storage.stat(f"{dataset.location}/{PUBLISHING}") is not None


def examine(dataset: StoredDataset, tasks: Tasks) -> Findings:
    out, info, found = dataset.location, dataset.info, Findings([], [])
    tasks.expect(count_rows(info.shards))
    files, partitions = stored_files(info), tasks.partitions(count_rows(info.shards))
    count = min(max(partitions, sum(file.bytes for file in files) // _TASK_BYTES), len(files))
    read = functools.partial(_read, dataset, tasks.scratch, partitions)
    results = list(tasks.map(read, [files[i::count] for i in range(count)]))
    damage = dict(sorted(item for faults, _, _ in results for item in faults.items()))
    rows = {name: number for _, numbers, _ in results for name, number in numbers.items()}
    ids = [parts for _, _, parts in results]
    if damage:
        found.problems.extend(f"{name} {fault}" for name, fault in damage.items())
        found.advice.append(report_damage(out, list(damage)))
    else:
        distinct = sum(tasks.map(functools.partial(_count_distinct, tasks.scratch, ids), range(partitions)))
        _check_counts(dataset, rows, distinct, found)
    tasks.scratch.drop(ids)
    if not was_interrupted(dataset):
        _check_around(dataset, tasks, [shard for shard in info.shards if rows.get(shard.name) == shard.rows], found)
    # Advice for a reader who may not write includes a rerun.
    return Findings(found.problems, sorted(set(found.advice) - {RERUN}) or found.advice[:1])


def _read(
    dataset: StoredDataset, scratch: Scratch, partitions: int, files: list[StoredFile]
) -> tuple[dict[str, str], dict[str, int], Parts]:
    """The damage and the rows of each shard, by name, and the ids on their way to be counted."""
    found = in_threads(functools.partial(damage_in, dataset.location), files, dataset.location)
    damage = {file.name: fault for file, fault in zip(files, found, strict=True) if fault}
    shards = [file for file in files if isinstance(file, Shard) and file.name not in damage]
    tables = in_threads(lambda shard: dataset.read_shard(shard, ["id"]), shards, dataset.location)
    ids = pa.concat_tables([_IDS.empty_table(), *tables])
    rows = {shard.name: len(table) for shard, table in zip(shards, tables, strict=True)}
    return damage, rows, scratch.scatter(ids, partition_of(ids["id"], partitions))


def _count_distinct(scratch: Scratch, ids: list[Parts], partition: int) -> int:
    return int(pc.count_distinct(scratch.gather(ids, partition, _IDS)["id"]).as_py())


def _check_counts(dataset: StoredDataset, rows: dict[str, int], distinct: int, found: Findings) -> None:
    shards, counts = dataset.info.shards, dataset.info.counts
    with storage.open_file(dataset.locate(dataset.info.rejected)) as file:
        rejected = pq.read_metadata(file).num_rows
    expected = {
        "kept rows": (sum(rows[shard.name] for shard in shards), counts.rows_kept),
        "distinct ids": (distinct, counts.rows_kept),
        "rejected rows": (rejected, counts.rows_rejected),
        "kept and rejected rows": (counts.rows_kept + counts.rows_rejected, counts.rows_in),
    }
    problems = [f"there are {a:,} {what}, and dataset.json says {b:,}" for what, (a, b) in expected.items() if a != b]
    problems += [
        f"{shard.name} has {rows[shard.name]:,} rows, and dataset.json says {shard.rows:,}: delete the shard"
        for shard in shards
        if rows[shard.name] != shard.rows
    ]
    found.problems.extend(problems)
    found.advice.extend([RERUN] if problems else [])


def _check_around(dataset: StoredDataset, tasks: Tasks, sound: list[Shard], found: Findings) -> None:
    out, info = dataset.location, dataset.info
    visible = {f"data/{name}" for name in storage.list_names(f"{out}/data") if not name.startswith((".", "_"))}
    for name in sorted(visible - {shard.name for shard in info.shards}):
        found.problems.append(f"{printable(name)} is not part of the dataset, yet readers would take it: move it")
    if damage := damage_in(out, info.rejected.model_copy(update={"name": REJECTED_NAME})):
        found.problems.append(f"{REJECTED_NAME} {damage}")
        found.advice.append(RERUN)
    if "clips" in info.pt:
        clips = survey(dataset, tasks, sound)
        check = functools.partial(_check_clips, out, clips, len(sound) == len(info.shards))
        _describe(pt.FOLDERS["clips"], list(tasks.map(check, range(clips.partitions))), found)
        clips.drop()
        if not pt.meta_is_right(clips.folder, info):
            found.problems.append(f"{pt.FOLDERS['clips']}/{pt.META_NAME} is missing or wrong")
            found.advice.append(RERUN)
    if "shards" in info.pt:
        _describe(pt.FOLDERS["shards"], [_check_lists(dataset, tasks)], found)


def _check_clips(out: str, clips: Survey, all_ids_known: bool, partition: int) -> _Folder:
    files = clips.files(partition)
    wanted, there = ~is_null(files["place"]), ~is_null(files["size_now"])

    def names(mask: np.ndarray) -> list[str]:
        return list(files["name"].filter(mask).to_pylist())

    ours = there & (wanted | (~is_null(files["checksum"]) & (not all_ids_known)))
    entries = list(zip(names(ours), files["checksum"].filter(ours).to_pylist(), strict=True))
    sound = in_threads(functools.partial(_is_sound, clips.folder), entries, out)
    damaged = [name for (name, _), is_sound in zip(entries, sound, strict=True) if not is_sound]
    missing = names(wanted & ~there & all_ids_known)
    foreign = names(there & ~wanted & holds(pc.ends_with(files["name"], ".pt")) & all_ids_known)
    return _report(out, pt.FOLDERS["clips"], missing, damaged, foreign)


def _check_lists(dataset: StoredDataset, tasks: Tasks) -> _Folder:
    out, folder = dataset.location, f"{dataset.location}/{pt.FOLDERS['shards']}"
    wanted = set(map(pt.list_name, dataset.info.shards))
    present = {name for name in pt_memo.looks(folder) if name.endswith(".pt")}
    memo = pt_memo.read(f"{out}/{pt_memo.LISTS}")
    checksums = {} if memo is None else {entry["name"]: entry["checksum"] for entry in memo.to_pylist()}
    entries = [(name, checksums.get(name)) for name in sorted(wanted & present)]
    sound = list(tasks.map(functools.partial(_is_sound, folder), entries))
    damaged = [name for (name, _), is_sound in zip(entries, sound, strict=True) if not is_sound]
    return _report(out, pt.FOLDERS["shards"], list(wanted - present), damaged, list(present - wanted))


def _is_sound(folder: str, entry: tuple[str, int | None]) -> bool:
    """A file that the memo has no checksum for has to pass those in its own archive, and load."""
    location, checksum = f"{folder}/{entry[0]}", entry[1]
    if checksum is None:
        return pt.saved_again(storage.read_bytes(location)) is not None
    return pt_memo.checksum_of(location) == checksum


def _report(out: str, folder: str, missing: list[str], damaged: list[str], foreign: list[str]) -> _Folder:
    advice = [report_damage(out, [f"{folder}/{name}" for name in damaged])] if damaged else [RERUN] if missing else []
    return _Folder(_Names.of(missing), _Names.of(damaged), _Names.of(foreign), advice)


def _describe(folder: str, parts: Sequence[_Folder], found: Findings) -> None:
    def joined(kind: list[_Names]) -> _Names:
        first = sorted(name for names in kind for name in names.first)[:_SHOWN]
        return _Names(sum(names.total for names in kind), list(map(printable, first)))

    def lines(names: _Names, fault: str) -> list[str]:
        more = names.total - len(names.first)
        rest = [f"the same holds for {more:,} more in {folder}/"] if more else []
        return [f"{folder}/{name} {fault}" for name in names.first] + rest

    if (missing := joined([part.missing for part in parts])).total:
        found.problems.append(f"{folder}/ lacks {missing.total:,} of its files, such as {missing.first[0]}")
    found.problems.extend(lines(joined([part.damaged for part in parts]), "is damaged"))
    foreign = joined([part.foreign for part in parts])
    found.problems.extend(lines(foreign, "is not part of the dataset, yet a trainer would take it: move it"))
    found.advice.extend(advice for part in parts for advice in part.advice)
