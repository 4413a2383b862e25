"""A dataset's folder as a run sees it: work is staged and journalled, and becomes visible in one step.

```
.ttsray/staged/     shards that workers wrote
.ttsray/journal/    one file per commit of the driver: which staged shards count, and which rows were rejected
.ttsray/cuts/       what the audio files' headers or silences gave, so that a rerun opens none of them
.ttsray/verdicts    rejections that only decoding or a model could find
.ttsray/publishing  there from the first change under data/ until everything agrees with dataset.json
```
"""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store import lock
from ttsray.store.dataset import INFO_NAME, DatasetInfo, Shard, StoredDataset, StoredFile, find_dataset
from ttsray.store.files import find_damage, parquet_bytes, read_table, write_file

STATE = ".ttsray"
STAGED = f"{STATE}/staged"
RUNS = f"{STATE}/runs"
PUBLISHING = f"{STATE}/publishing"
FITTED = "assets/fitted"
"""Never tidied: a later corpus would give another codebook, and models were trained on this one."""
SCHEMA_KEY = "layout"
"""Among fingerprints: that of the columns' names and types, and of the limits that reject rows."""
REJECTED_NAME = "rejected.parquet"
_NOBODYS = {".DS_Store", "Thumbs.db", "lost+found", ""}
_OWN_NAME = re.compile(r".+-[0-9a-f]{20}(\.\w+)?|\.[0-9a-f]{32}\.partial")


class Verdict(BaseModel):
    """A rejection. It holds for the row or audio with this stamp, for as long as the settings give this scope."""

    stamp: str
    scope: str
    reason: str
    detail: str


class Commit(BaseModel):
    fingerprints: dict[str, str]
    """By section, and under ``SCHEMA_KEY``."""
    shards: list[Shard] = []
    verdicts: list[Verdict] = []


def asset_name(name: str, key: str, folder: str = "assets") -> str:
    path = PurePosixPath(name)
    return f"{folder}/{path.stem}-{key[:20]}{path.suffix}"


def check_ownership(out: str) -> None:
    """Refuse a folder that holds someone else's files, before anything is written to it."""
    if storage.stat(out):
        raise UsageError(f"--out {out} is a file. Give a new or empty folder.")
    if not storage.is_remote(out):
        nearest = next(path for path in (Path(out), *Path(out).parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise UsageError(f"--out {out} cannot be written: {nearest} is no folder that you may write to.")
    names = set(storage.list_names(out)) - _NOBODYS
    if find_dataset(out) is None and names and STATE not in names:
        raise UsageError(
            f"--out {out} holds files that ttsray did not write (such as {min(names)}). Give a new or empty folder."
        )


class Workspace:
    def __init__(self, out: str, check_lock: Callable[[], None] | None = None) -> None:
        """Without a lock, the workspace is for reading only."""
        self.out = out
        self.published = find_dataset(out)
        self._check_lock = check_lock

    @classmethod
    @contextlib.contextmanager
    def locked(cls, out: str, scratch: str) -> Iterator["Workspace"]:
        """``scratch`` is this run's own folder. Those of dead runs are cleared away."""
        with lock.hold(out, f"{out}/{STATE}") as check:
            for folder in {f"{out}/{RUNS}/{name}" for name in storage.list_names(f"{out}/{RUNS}")} - {scratch}:
                storage.delete_folder(folder)
            yield cls(out, check)

    @property
    def writable(self) -> bool:
        return self._check_lock is not None

    def commit(self, commit: Commit) -> None:
        self._write(f"{STATE}/journal/{uuid.uuid4().hex}.json", commit.model_dump_json().encode())

    def journal(self) -> Iterator[Commit]:
        """The commits of interrupted runs. One that died while publishing had moved some shards to ``data/``."""
        staged = set(self._names(STAGED))
        for name in self._names(f"{STATE}/journal"):
            if name.endswith(".json"):
                try:
                    commit = Commit.model_validate_json(storage.read_bytes(f"{self.out}/{name}"))
                except ValidationError:
                    continue  # its rows count as not done, and are done again
                commit.shards = [shard if shard.name in staged else _in_data(shard) for shard in commit.shards]
                yield commit

    def recall(self, memo: str) -> list[pa.Table]:
        """What earlier runs noted. A memo only saves work, so a damaged one is passed over."""
        tables = []
        for name in self._names(f"{STATE}/{memo}"):
            with contextlib.suppress(pa.ArrowInvalid, OSError):
                tables.append(read_table(f"{self.out}/{name}"))
        return tables

    def note(self, memo: str, table: pa.Table, *, replace: bool = False) -> None:
        if self.writable:
            old = self._names(f"{STATE}/{memo}") if replace else []
            if len(table):
                self._write(f"{STATE}/{memo}/{uuid.uuid4().hex}", parquet_bytes(table))
            self._delete(old)

    def store_asset(self, file: StoredFile, data: bytes | pa.Buffer) -> None:
        if find_damage(self.out, file):
            self._write(file.name, data)

    @contextlib.contextmanager
    def publishing(self, info: DatasetInfo, keep: Collection[str] = ()) -> Iterator[tuple[StoredDataset, bool]]:
        """Make ``info`` the dataset. Yields it, and whether files derived from it may be out of date.

        Replacing ``dataset.json`` is the commit. All before it only adds files, and all after it can be done again.
        ``keep`` names locations that are in use though the dataset does not list them.
        """
        staged = [shard for shard in info.shards if shard.name.startswith(STAGED)]
        info = info.model_copy(update={"shards": sorted(map(_in_data, info.shards), key=lambda shard: shard.name)})
        changed = self.published is None or self.published.info != info
        if changed:
            self._write(PUBLISHING, b"")
            for shard in staged:
                storage.move(f"{self.out}/{shard.name}", f"{self.out}/{_in_data(shard).name}")
            self._write(INFO_NAME, info.model_dump_json(indent=2).encode())
        listed = {file.name for file in stored_files(info)}
        for folder in ("data", "assets"):
            unlisted = (name for name in self._names(folder) if name not in listed and f"{self.out}/{name}" not in keep)
            self._delete([name for name in unlisted if is_own_name(name)])
        if find_damage(self.out, info.rejected.model_copy(update={"name": REJECTED_NAME})):
            self._write(REJECTED_NAME, storage.read_bytes(f"{self.out}/{info.rejected.name}"))
        for folder in (f"{STATE}/journal", STAGED):
            self.require_lock()
            storage.delete_folder(f"{self.out}/{folder}")
        yield StoredDataset(self.out, info), storage.stat(f"{self.out}/{PUBLISHING}") is not None
        self._delete([PUBLISHING])

    def _names(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{name}" for name in storage.list_names(f"{self.out}/{folder}"))

    def require_lock(self) -> None:
        assert self._check_lock, "only the lock's holder changes the folder"
        self._check_lock()

    def _write(self, name: str, data: bytes | pa.Buffer) -> None:
        self.require_lock()
        write_file(self.out, name, data)

    def _delete(self, names: Collection[str]) -> None:
        self.require_lock()
        for name in names:
            storage.delete(f"{self.out}/{name}")


def stored_files(info: DatasetInfo) -> list[StoredFile]:
    return [*info.shards, info.rejected, *(file for part in info.parts.values() for file in part.assets.values())]


def is_own_name(name: str) -> bool:
    return _OWN_NAME.fullmatch(PurePosixPath(name).name) is not None


def _in_data(shard: Shard) -> Shard:
    return shard.model_copy(update={"name": f"data/{PurePosixPath(shard.name).name}"})
