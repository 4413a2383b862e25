"""Check a dataset against its own description. All that is written is word of damaged files, for the next run."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.errors import TtsrayError
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.core.wording import printable
from ttsray.store import pt, pt_memo
from ttsray.store.dataset import DatasetChanged, Shard, StoredDataset, StoredFile, damage_in, open_dataset
from ttsray.store.pt_survey import read_shards, survey_pt
from ttsray.store.row_order import count_rows
from ttsray.store.select import fit_to_train_on
from ttsray.store.suspects import RERUN, report_damage
from ttsray.store.workspace import PUBLISHING, REJECTED_NAME, stored_files

_IDS = pa.schema({"id": pa.string()})
_TASK_BYTES = 1 << 30
_SHOWN = 20
_ATTEMPTS = 4


class Diagnosis(NamedTuple):
    problems: list[str]
    advice: list[str]
    """What mends the problems that name no step of their own."""


class _FileNames(NamedTuple):
    """Perhaps millions, of which the driver sees a few."""

    total: int
    first: list[str]

    @classmethod
    def of(cls, names: list[str]) -> "_FileNames":
        return cls(len(names), sorted(names)[:_SHOWN])


class _PtFaults(NamedTuple):
    """Of the ``.pt`` files in a folder."""

    missing: _FileNames
    damaged: _FileNames
    foreign: _FileNames
    advice: list[str]


def was_interrupted(dataset: StoredDataset) -> bool:
    """Whether a run is, or died while, publishing. The dataset is whole, but the files around it may lag."""
    return storage.stat(f"{dataset.location}/{PUBLISHING}") is not None


def examine_latest(out: str, tasks: Tasks) -> tuple[StoredDataset, Diagnosis]:
    """A run that publishes meanwhile adds and deletes files, which would look like faults. Then it starts again."""
    for _ in range(_ATTEMPTS):
        dataset = open_dataset(out)
        was_publishing = was_interrupted(dataset)
        try:
            found = examine(dataset, tasks)
        except (TtsrayError, FileNotFoundError):
            if _stood_still(dataset, was_publishing):
                raise
        else:
            if not found.problems or _stood_still(dataset, was_publishing):
                return dataset, found
    raise DatasetChanged(f"{out} kept being updated while it was being read. Try again when the run has ended.")


def _stood_still(dataset: StoredDataset, was_publishing: bool) -> bool:
    # The marker is looked at first: a run that has removed it again has replaced dataset.json.
    return was_interrupted(dataset) == was_publishing and dataset.is_latest()


def examine(dataset: StoredDataset, tasks: Tasks) -> Diagnosis:
    out, info = dataset.location, dataset.info
    found = Diagnosis([], [])
    tasks.expect(count_rows(info.shards))
    files = stored_files(info)
    count = min(1 + sum(file.bytes for file in files) // _TASK_BYTES, len(files))
    damage: dict[str, str] = {}
    for some in tasks.map(functools.partial(_find_damage, out), [files[i::count] for i in range(count)]):
        damage |= some
    readable = [shard for shard in info.shards if shard.name not in damage]
    rows, distinct = tasks.compare(functools.partial(_count_ids, dataset, readable))
    if damage:
        found.problems.extend(f"{name} {damage[name]}" for name in sorted(damage))
        found.advice.append(report_damage(out, sorted(damage)))
    else:
        _check_counts(dataset, rows, distinct, found)
    if not was_interrupted(dataset):
        _check_around(dataset, tasks, [shard for shard in info.shards if rows.get(shard.name) == shard.rows], found)
    # Advice for a reader who may not write includes a rerun.
    return Diagnosis(found.problems, sorted(set(found.advice) - {RERUN}) or found.advice[:1])


def _find_damage(out: str, files: list[StoredFile]) -> dict[str, str]:
    faults = in_threads(functools.partial(damage_in, out), files, out)
    return {file.name: fault for file, fault in zip(files, faults, strict=True) if fault}


def _count_ids(dataset: StoredDataset, shards: list[Shard], database: Database) -> tuple[dict[str, int], int]:
    """The rows of each shard, by name, and the number of distinct ids."""
    rows: dict[str, int] = {}

    def ids() -> Iterator[pa.Table]:
        for shard, table in zip(shards, read_shards(dataset, shards, ["id"]), strict=True):
            rows[shard.name] = len(table)
            yield table

    database.load("ids", _IDS, ids())
    return rows, database.value("SELECT count(id) FROM (SELECT DISTINCT id FROM ids)")


def _check_counts(dataset: StoredDataset, rows: dict[str, int], distinct: int, found: Diagnosis) -> None:
    shards, counts = dataset.info.shards, dataset.info.counts
    with storage.open_file(dataset.locate(dataset.info.rejected)) as file:
        rejected = pq.read_metadata(file).num_rows
    expected = {
        "kept rows": (sum(rows[shard.name] for shard in shards), counts.rows_kept),
        "distinct ids": (distinct, counts.rows_kept),
        "rejected rows": (rejected, counts.rows_rejected),
        "kept and rejected rows": (counts.rows_kept + counts.rows_rejected, counts.rows_in),
    }
    problems = []
    for what, (actual, stated) in expected.items():
        if actual != stated:
            problems.append(f"there are {actual:,} {what}, and dataset.json says {stated:,}")
    for shard in shards:
        if rows[shard.name] != shard.rows:
            counts_differ = f"{shard.name} has {rows[shard.name]:,} rows, and dataset.json says {shard.rows:,}"
            problems.append(f"{counts_differ}: delete the shard")
    if problems:
        found.problems.extend(problems)
        found.advice.append(RERUN)


def _check_around(dataset: StoredDataset, tasks: Tasks, sound: list[Shard], found: Diagnosis) -> None:
    out, info = dataset.location, dataset.info
    visible = {f"data/{name}" for name in storage.list_names(f"{out}/data") if not name.startswith((".", "_"))}
    for name in sorted(visible - {shard.name for shard in info.shards}):
        found.problems.append(f"{printable(name)} is not part of the dataset, yet readers would take it: move it")
    if damage := damage_in(out, info.rejected.model_copy(update={"name": REJECTED_NAME})):
        found.problems.append(f"{REJECTED_NAME} {damage}")
        found.advice.append(RERUN)
    if "clips" in info.pt:
        _describe(pt.FOLDERS["clips"], _check_clips(dataset, tasks, sound), found)
        if not pt.meta_is_right(f"{out}/{pt.FOLDERS['clips']}", info):
            found.problems.append(f"{pt.FOLDERS['clips']}/{pt.META_NAME} is missing or wrong")
            found.advice.append(RERUN)
    if "shards" in info.pt:
        _describe(pt.FOLDERS["shards"], _check_lists(dataset, tasks), found)


def _check_clips(dataset: StoredDataset, tasks: Tasks, sound: list[Shard]) -> _PtFaults:
    missing, foreign, blocks = tasks.compare(functools.partial(_survey_clips, dataset, sound, tasks.scratch))
    total = 0
    first: list[str] = []
    advice = [RERUN] if missing.total else []
    for damaged, own_advice in tasks.map(functools.partial(_read_clips, dataset.location, tasks.scratch), blocks):
        total += damaged.total
        first = sorted(first + damaged.first)[:_SHOWN]
        advice += own_advice
    tasks.scratch.drop(blocks)
    return _PtFaults(missing, _FileNames(total, first), foreign, advice)


def _survey_clips(
    dataset: StoredDataset, sound: list[Shard], scratch: Scratch, database: Database
) -> tuple[_FileNames, _FileNames, list[str]]:
    """The missing files, the foreign ones, and tables in the scratch space of those that are to be read."""
    all_ids_known = len(sound) == len(dataset.info.shards)
    keep = fit_to_train_on(dataset).keep if all_ids_known else np.ones(count_rows(sound), bool)
    survey_pt(database, dataset, sound, keep)

    def names(condition: str) -> _FileNames:
        if not all_ids_known:
            return _FileNames(0, [])
        first = database.rows(f"SELECT name FROM files WHERE {condition} ORDER BY name LIMIT {_SHOWN}")
        return _FileNames(database.value(f"SELECT count(*) FROM files WHERE {condition}"), [name for (name,) in first])

    missing = names("is_wanted AND NOT is_there")
    foreign = names("is_there AND shard IS NULL AND ends_with(name, '.pt')")
    ours = database.tables(
        "SELECT name, checksum FROM files WHERE is_there AND (is_wanted OR (checksum IS NOT NULL AND NOT $known))",
        known=all_ids_known,
    )
    return missing, foreign, [scratch.put(table) for table in ours]


def _read_clips(out: str, scratch: Scratch, block: str) -> tuple[_FileNames, list[str]]:
    """The damaged files of a block, and the advice for them."""
    files = scratch.get(block)
    entries = list(zip(files["name"].to_pylist(), files["checksum"].to_pylist(), strict=True))
    sound = in_threads(functools.partial(_is_sound, f"{out}/{pt.FOLDERS['clips']}"), entries, out)
    damaged = [name for (name, _), is_sound in zip(entries, sound, strict=True) if not is_sound]
    return _FileNames.of(damaged), _report(out, pt.FOLDERS["clips"], damaged)


def _check_lists(dataset: StoredDataset, tasks: Tasks) -> _PtFaults:
    out, folder = dataset.location, f"{dataset.location}/{pt.FOLDERS['shards']}"
    wanted = set(map(pt.list_name, dataset.info.shards))
    present = {name for name in pt_memo.sizes_and_times(folder) if name.endswith(".pt")}
    memo = pt_memo.read(f"{out}/{pt_memo.LISTS}")
    checksums = {} if memo is None else {entry["name"]: entry["checksum"] for entry in memo.to_pylist()}
    entries = [(name, checksums.get(name)) for name in sorted(wanted & present)]
    sound = list(tasks.map(functools.partial(_is_sound, folder), entries))
    damaged = [name for (name, _), is_sound in zip(entries, sound, strict=True) if not is_sound]
    missing, foreign = list(wanted - present), list(present - wanted)
    advice = _report(out, pt.FOLDERS["shards"], damaged) + ([RERUN] if missing else [])
    return _PtFaults(_FileNames.of(missing), _FileNames.of(damaged), _FileNames.of(foreign), advice)


def _is_sound(folder: str, entry: tuple[str, int | None]) -> bool:
    """A file that the memo has no checksum for has to pass those in its own archive, and load."""
    name, checksum = entry
    location = f"{folder}/{name}"
    if checksum is None:
        return pt.saved_again(storage.read_bytes(location)) is not None
    return pt_memo.checksum_of(location) == checksum


def _report(out: str, folder: str, damaged: list[str]) -> list[str]:
    return [report_damage(out, [f"{folder}/{name}" for name in sorted(damaged)])] if damaged else []


def _describe(folder: str, faults: _PtFaults, found: Diagnosis) -> None:
    def lines(names: _FileNames, fault: str) -> list[str]:
        more = names.total - len(names.first)
        rest = [f"the same holds for {more:,} more in {folder}/"] if more else []
        return [f"{folder}/{printable(name)} {fault}" for name in names.first] + rest

    missing = faults.missing
    if missing.total:
        found.problems.append(f"{folder}/ lacks {missing.total:,} of its files, such as {printable(missing.first[0])}")
    found.problems.extend(lines(faults.damaged, "is damaged"))
    found.problems.extend(lines(faults.foreign, "is not part of the dataset, yet a trainer would take it: move it"))
    found.advice.extend(faults.advice)
