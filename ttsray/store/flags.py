"""``flags.parquet``: writing it, and giving a reader the flags of the very state that it opened.

The audit follows the commit, so the file can lag: while a run audits, after it died, or after its audit failed.
"""

import contextlib
import fcntl
import hashlib
import json
import mmap
import os
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.hashes import hashed
from ttsray.core.tables import count_values, with_columns
from ttsray.core.tasks import Tasks
from ttsray.store import upgrade
from ttsray.store.audit import Audit, audit
from ttsray.store.audit.findings import FLAGS, WRONG_FLAGS
from ttsray.store.audit.voices import voice_column
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import count_rows
from ttsray.store.workspace import PUBLISHING

FLAGS_NAME = "flags.parquet"

_SCHEMA = pa.schema({"id": "string", "flag": "string", "score": "float32", "detail": "string", "other_id": "string"})
_WORST_FIRST = "SELECT id, flag, score, detail, other_id FROM findings ORDER BY flag, -score, row_index"
_WAIT_S_PER_ROW = 60e-6  # about what the reader's own audit would take
_POLL_S = 1.0


def write_flags(dataset: StoredDataset, result: Audit, location: str) -> None:
    """Whole or not at all, and by way of a temporary file, since every row may be flagged."""
    with tempfile.TemporaryFile() as file:
        schema = _SCHEMA.with_metadata(flags_stamp(dataset))
        with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
            for found in result.database.tables(_WORST_FIRST):
                names = pa.array(FLAGS).take(found["flag"])
                writer.write_table(with_columns(found, flag=names).cast(schema))
        file.flush()
        storage.write_bytes(location, memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))


def has_current_flags(dataset: StoredDataset) -> bool:
    return _read(dataset, f"{dataset.location}/{FLAGS_NAME}", ()) is not None


def published_flags(dataset: StoredDataset, columns: Sequence[str]) -> Iterator[pa.Table]:
    """For a caller that has found the file current."""
    with storage.open_file(f"{dataset.location}/{FLAGS_NAME}") as file:
        flags = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        yield from map(pa.table, flags.iter_batches(columns=columns))


def flag_counts(dataset: StoredDataset) -> dict[str, int]:
    """The rows with each flag in the published file, the gravest flag first."""
    counts = Counter[str]()
    for table in published_flags(dataset, ["flag"]):
        counts.update(count_values(table["flag"]))
    return {flag: counts[flag] for flag in FLAGS if counts[flag]}


def flagged_hashes(dataset: StoredDataset, names: Sequence[str]) -> np.ndarray:
    """Of the ids with any of these flags, in ascending order."""
    published = f"{dataset.location}/{FLAGS_NAME}"
    if (hashes := _read(dataset, published, names)) is not None:
        return hashes
    if all(name in WRONG_FLAGS and not WRONG_FLAGS[name](dataset) for name in names):
        return np.zeros(0, np.uint64)
    tasks = Tasks()
    tasks.expect(count_rows(dataset.info.shards))
    with _own_file(dataset) as own:
        if (hashes := _read(dataset, own, names)) is not None:
            return hashes
        if tasks.is_large:
            _wait_for_run(dataset)
        if (hashes := _read(dataset, published, names)) is not None:
            return hashes
        if tasks.is_large:
            advice = f"To spare other machines that, run: ttsray report {dataset.location}"
            warnings.warn(f"{published} is out of date, so the rows are audited here. {advice}", stacklevel=1)
        with Database() as database:
            write_flags(dataset, audit(dataset, database), own)
        hashes = _read(dataset, own, names)
        assert hashes is not None, "only the lock's holder writes this file"
        return hashes


def flags_stamp(dataset: StoredDataset) -> dict[bytes, bytes]:
    """All that the flags depend on. A run can change the settings and no row."""
    settings = json.dumps([dataset.info.recipe.get("limits") or {}, voice_column(dataset)], sort_keys=True)
    return {b"content_key": dataset.content_key.encode(), b"settings": settings.encode()}


def _read(dataset: StoredDataset, location: str, names: Sequence[str]) -> np.ndarray | None:
    """None if the file is missing, damaged or made for another state."""
    stamp = flags_stamp(dataset)
    hashes = [np.zeros(0, np.uint64)]
    try:
        with storage.open_file(location) as file:
            flags = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            found = upgrade.flags_stamp_as_today(flags.schema_arrow.metadata or {}, stamp, dataset.info)
            if any(found.get(key) != value for key, value in stamp.items()):
                return None
            if not names:
                return hashes[0]
            for batch in flags.iter_batches(columns=["id", "flag"]):
                ids = batch["id"] if "all" in names else batch["id"].filter(pc.is_in(batch["flag"], pa.array(names)))
                hashes.append(hashed(ids))
    except (pa.ArrowInvalid, OSError):
        return None
    result = np.concatenate(hashes)
    result.sort()
    return result


def _wait_for_run(dataset: StoredDataset) -> None:
    """For as long as a run may be auditing this state. Nothing tells a dead run from a slow one, so time does."""
    patience_s = count_rows(dataset.info.shards) * _WAIT_S_PER_ROW
    deadline = time.monotonic() + patience_s
    while not has_current_flags(dataset):
        dataset.require_latest()
        marker = storage.stat(f"{dataset.location}/{PUBLISHING}")
        if not marker or time.time() - marker.mtime_ns / 1e9 > patience_s or time.monotonic() > deadline:
            return
        time.sleep(_POLL_S)


@contextlib.contextmanager
def _own_file(dataset: StoredDataset) -> Iterator[str]:
    """Where this machine keeps flags for one state of the dataset. One process audits, while the others wait."""
    folder = storage.cache_folder() / "flags"
    name = hashlib.sha256(os.fsencode(dataset.location)).hexdigest()[:24]
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((folder / f"{name}.lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a process forked meanwhile shares the lock
            place = str(folder)
        except OSError:  # a cache only saves time
            place = stack.enter_context(tempfile.TemporaryDirectory(prefix="ttsray-"))
        yield f"{place}/{name}.parquet"
