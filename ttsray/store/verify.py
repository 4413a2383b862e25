"""Check a dataset against its own description, changing nothing."""

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.store import pt
from ttsray.store.dataset import StoredDataset
from ttsray.store.files import find_damage
from ttsray.store.workspace import PUBLISHING, REJECTED_NAME, stored_files


def was_interrupted(dataset: StoredDataset) -> bool:
    """Whether a run is, or died while, publishing. The dataset is whole, but the files around it may lag."""
    return storage.stat(f"{dataset.location}/{PUBLISHING}") is not None


def find_problems(dataset: StoredDataset) -> list[str]:
    out, info = dataset.location, dataset.info
    problems = [f"{file.name} {damage}" for file in stored_files(info) if (damage := find_damage(out, file))]
    if problems:
        return problems
    ids = dataset.read(["id"])["id"]
    counts = info.counts
    expected = {
        "kept rows": (len(ids), counts.rows_kept),
        "rows in the shard list": (sum(shard.rows for shard in info.shards), counts.rows_kept),
        "distinct ids": (pc.count_distinct(ids).as_py(), counts.rows_kept),
        "rejected rows": (len(dataset.rejected()), counts.rows_rejected),
        "kept and rejected rows": (counts.rows_kept + counts.rows_rejected, counts.rows_in),
    }
    problems = [f"there are {a:,} {what}, and dataset.json says {b:,}" for what, (a, b) in expected.items() if a != b]
    return problems if was_interrupted(dataset) else problems + _problems_around(dataset, ids)


def _problems_around(dataset: StoredDataset, ids: pa.ChunkedArray) -> list[str]:
    out, info = dataset.location, dataset.info
    visible = {f"data/{name}" for name in storage.list_names(f"{out}/data") if not name.startswith((".", "_"))}
    strays = sorted(visible - {shard.name for shard in info.shards})
    problems = [f"{name} is not part of the dataset, yet readers of data/ would take it: move it" for name in strays]
    if damage := find_damage(out, info.rejected.model_copy(update={"name": REJECTED_NAME})):
        problems.append(f"{REJECTED_NAME} {damage}")
    wanted = {"clips": lambda: pt.file_names(ids), "shards": lambda: pa.array(map(pt.list_name, info.shards))}
    for mode in info.pt:
        present = pa.array(storage.list_names(f"{out}/{pt.FOLDERS[mode]}", empty_files=False), pa.string())
        names = wanted[mode]()
        missing = names.filter(pc.invert(pc.is_in(names, present)))
        if len(missing):
            problems.append(f"{pt.FOLDERS[mode]}/ lacks {len(missing):,} of its files, such as {missing[0]}")
        extra = present.filter(pc.and_not(pc.ends_with(present, ".pt"), pc.is_in(present, names)))
        if len(extra):
            problems.append(
                f"{pt.FOLDERS[mode]}/{extra[0]} is not part of the dataset, yet a trainer would take it: move it"
            )
    return problems
