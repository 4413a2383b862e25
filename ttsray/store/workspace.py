"""A dataset's folder as a run sees it: work is staged and journalled, and becomes visible in one step.

```
.ttsray/staged/         shards that workers wrote
.ttsray/publishing      there from the first change under data/ until everything agrees with dataset.json
.ttsray/published.json  a copy of dataset.json, in case that is lost
.ttsray/runs/           the scratch space of the run in progress
```
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pydantic import ValidationError

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.threads import in_threads
from ttsray.store import journal, lock
from ttsray.store.dataset import INFO_NAME, DatasetInfo, Shard, StoredDataset, StoredFile, damage_in, find_dataset

STATE = ".ttsray"
STAGED = f"{STATE}/staged"
RUNS = f"{STATE}/runs"
PUBLISHING = f"{STATE}/publishing"
_COPY = f"{STATE}/published.json"
FITTED = "assets/fitted"
"""Never tidied: a later corpus would give another codebook, and models were trained on this one."""
SCHEMA_KEY = "layout"
"""Among fingerprints: that of the columns' names and types, and of the limits that reject rows."""
REJECTED_NAME = "rejected.parquet"
_NOBODYS = {".DS_Store", "Thumbs.db", "lost+found", ""}
_SHARD_NAME = re.compile(r"part-[0-9a-f]{20}\.parquet")
_OWN_NAME = re.compile(r".+-[0-9a-f]{20}(\.\w+)?|\.[0-9a-f]{32}\.partial")


def asset_name(name: str, key: str, folder: str = "assets") -> str:
    path = PurePosixPath(name)
    return f"{folder}/{path.stem}-{key[:20]}{path.suffix}"


def store_asset(out: str, title: str, data: bytes | pa.Buffer, name: str | None = None) -> StoredFile:
    """Write it unless it is there and sound. Without a ``name``, it is named for its title and its content."""
    sha256 = hashlib.sha256(data).hexdigest()
    file = StoredFile(name=name or asset_name(title, sha256), bytes=len(data), sha256=sha256)
    if damage_in(out, file):
        storage.write_bytes(f"{out}/{file.name}", data)
    return file


def check_ownership(out: str) -> None:
    """Refuse a folder that holds someone else's files, before anything is written to it."""
    if storage.stat(out):
        raise UsageError(f"--out {out} is a file. Give a new or empty folder.")
    if not storage.is_remote(out):
        nearest = next(path for path in (Path(out), *Path(out).parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise UsageError(f"--out {out} cannot be written: {nearest} is no folder that you may write to.")
    names = set(storage.list_names(out)) - _NOBODYS
    if find_dataset(out) is None and names and STATE not in names and not unlisted_shards(out):
        raise UsageError(
            f"--out {out} holds files that ttsray did not write (such as {min(names)}). Give a new or empty folder."
        )


def unlisted_shards(out: str) -> list[str]:
    """For a folder that has lost its ``dataset.json``: the files in ``data/`` that are named as shards are."""
    return sorted(f"data/{name}" for name in storage.list_names(f"{out}/data") if _SHARD_NAME.fullmatch(name))


class Workspace:
    def __init__(self, out: str, check_lock: Callable[[], None] | None = None) -> None:
        """Without a lock, the workspace is for reading only."""
        self.out = out
        self.published = find_dataset(out)
        self.last = self.published.info if self.published else self._copy()
        """What was last published, even if ``dataset.json`` is gone."""
        self.journal = journal.Journal(out, self.write)
        self._check_lock = check_lock

    @classmethod
    @contextlib.contextmanager
    def locked(cls, out: str, scratch: str | None = None) -> Iterator["Workspace"]:
        """``scratch`` is this run's own folder. Those of dead runs are cleared away."""
        with lock.hold(out, f"{out}/{STATE}") as check:
            for folder in {f"{out}/{RUNS}/{name}" for name in storage.list_names(f"{out}/{RUNS}")} - {scratch}:
                storage.delete_folder(folder)
            yield cls(out, check)

    @property
    def writable(self) -> bool:
        return self._check_lock is not None

    def interrupted(self) -> Iterator[journal.Commit]:
        """The commits of interrupted runs. One that died while publishing had moved some shards to ``data/``."""
        staged = set(self._names(STAGED))
        for commit in self.journal:
            commit.shards = [shard if shard.name in staged else _in_data(shard) for shard in commit.shards]
            yield commit

    @contextlib.contextmanager
    def publishing(self, info: DatasetInfo, keep: Collection[str] = ()) -> Iterator[tuple[StoredDataset, bool]]:
        """Make ``info`` the dataset. Yields it, and whether files derived from it may be out of date.

        Replacing ``dataset.json`` is the commit. All before it only adds files, and all after it can be done again.
        ``keep`` names locations that are in use though the dataset does not list them.
        """
        out = self.out
        staged = [shard for shard in info.shards if shard.name.startswith(STAGED)]
        info = info.model_copy(update={"shards": sorted(map(_in_data, info.shards), key=lambda shard: shard.name)})
        text = info.model_dump_json(indent=2).encode()
        if self.published is None or not self.published.info.same_as(info):
            self.write(PUBLISHING, b"")
            in_threads(lambda shard: storage.move(f"{out}/{shard.name}", f"{out}/{_in_data(shard).name}"), staged, out)
        if self.published is None or self.published.info != info:
            self.write(INFO_NAME, text)
        if self._copy() != info:
            self.write(_COPY, text)
        listed = {file.name for file in stored_files(info)}
        for folder in ("data", "assets"):
            unlisted = (name for name in self._names(folder) if name not in listed and f"{out}/{name}" not in keep)
            self.delete([name for name in unlisted if is_own_name(name)])
        if damage_in(out, info.rejected.model_copy(update={"name": REJECTED_NAME})):
            self.write(REJECTED_NAME, storage.read_bytes(f"{out}/{info.rejected.name}"))
        for folder in (journal.FOLDER, STAGED):
            self.require_lock()
            storage.delete_folder(f"{out}/{folder}")
        yield StoredDataset(out, info), storage.stat(f"{out}/{PUBLISHING}") is not None
        self.delete([PUBLISHING])

    def require_lock(self) -> None:
        assert self._check_lock, "only the lock's holder changes the folder"
        self._check_lock()

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        self.require_lock()
        storage.write_bytes(f"{self.out}/{name}", data)

    def delete(self, names: Collection[str]) -> None:
        if names:
            self.require_lock()
            in_threads(storage.delete, [f"{self.out}/{name}" for name in names], self.out)

    def _names(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{name}" for name in storage.list_names(f"{self.out}/{folder}"))

    def _copy(self) -> DatasetInfo | None:
        try:
            return DatasetInfo.model_validate_json(storage.read_bytes(f"{self.out}/{_COPY}"))
        except (FileNotFoundError, ValidationError):
            return None


def stored_files(info: DatasetInfo) -> list[StoredFile]:
    assets = [file for part in info.parts.values() for file in part.assets.values()]
    return [*info.shards, info.rejected, *filter(None, [info.bindings]), *assets]


def is_own_name(name: str) -> bool:
    return _OWN_NAME.fullmatch(PurePosixPath(name).name) is not None


def _in_data(shard: Shard) -> Shard:
    return shard.model_copy(update={"name": f"data/{PurePosixPath(shard.name).name}"})
