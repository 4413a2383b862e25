"""This machine's memory-mapped copy of one state of a dataset: a folder of Arrow files, named by the content."""

import fcntl
import hashlib
import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from ttsray.core.digest import digest
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.train import packs
from ttsray.train.cache_folder import explaining_errors, locked, open_private, private_root

UNUSED_FOR_S = 30 * 24 * 3600
_IN_USE = "in-use"  # readers hold a shared lock on this file, which names the dataset's location

ReadShard = Callable[[Shard, list[str]], Iterable[pa.Table]]
"""Gives these columns of a shard, some rows at a time."""


def shards_in_order(dataset: StoredDataset) -> list[Shard]:
    """In the order of the cached rows. Copies of a dataset may list the same shards in another."""
    return sorted(dataset.info.shards, key=lambda shard: shard.sha256)


class Cache:
    """While this object lives, no process removes the folder, so DataLoader workers can open it again at any time."""

    def __init__(self, dataset: StoredDataset, parent: Path) -> None:
        self._location = os.fsencode(dataset.location)
        self._root = private_root(parent)
        self._folder = self._root / dataset.content_key
        self.shards = shards_in_order(dataset)
        self._keys = [shard.sha256 for shard in self.shards]
        with explaining_errors(self._root), locked(self._root / "lock"):
            self._folder.mkdir(0o700, exist_ok=True)
            if not (self._folder / _IN_USE).exists():
                self._link_earlier_packs()
            descriptor = open_private(self._folder / _IN_USE, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            os.write(descriptor, self._location)

    def remove_stale(self) -> None:
        """Remove other states of this dataset, and whatever has long been unused, unless a process has it open."""
        with explaining_errors(self._root), locked(self._root / "lock"):
            for marker in list(self._root.glob(f"*/{_IN_USE}")):
                if marker.parent == self._folder:
                    continue
                with marker.open("r+b") as file:
                    if file.read() != self._location and time.time() - marker.stat().st_mtime < UNUSED_FOR_S:
                        continue
                    try:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        continue
                    shutil.rmtree(marker.parent, ignore_errors=True)

    def columns(self, names: Sequence[str], read: ReadShard) -> dict[str, pa.ChunkedArray]:
        """Map columns into memory. One process calls ``read`` for the shards that they lack, while the others wait."""
        with explaining_errors(self._root):
            if any(self._lacking(name) for name in names):
                with locked(self._folder / "lock"):
                    lacking = {name: self._lacking(name) for name in names}
                    self._add_packs({name: shards for name, shards in lacking.items() if shards}, read)
            return {name: packs.join(packs.read_index(self._index(name)), self._keys, self._folder) for name in names}

    def arrays(self, names: Sequence[str], make: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        """Map arrays that depend on all rows, and so hold for this state only. They are made together, once."""
        paths = [self._index(name).with_suffix(".arrow") for name in names]
        with explaining_errors(self._root):
            if not all(path.exists() for path in paths):
                with locked(self._folder / "lock"):
                    if not all(path.exists() for path in paths):
                        packs.write_arrays(paths, make())
            return [packs.map_column(path).chunk(0).to_numpy() for path in paths]

    def _index(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.json"

    def _lacking(self, name: str) -> set[str]:
        return packs.lacking(packs.read_index(self._index(name)), self._keys)

    def _add_packs(self, lacking: dict[str, set[str]], read: ReadShard) -> None:
        files = {name: f"{self._index(name).stem}-{digest(sorted(keys))}.arrow" for name, keys in lacking.items()}
        places: dict[str, dict[str, tuple[int, int]]] = {name: {} for name in lacking}
        written = dict.fromkeys(lacking, 0)
        for name in lacking:
            self._index(name).with_suffix(".arrow").unlink(missing_ok=True)  # the first release's copy of the column
        with ExitStack() as stack:
            writers = {name: stack.enter_context(packs.table_writer(self._folder / files[name])) for name in lacking}
            for shard in self.shards:
                names = [name for name, keys in lacking.items() if shard.sha256 in keys]
                rows = _copy(read(shard, names), {name: writers[name] for name in names}) if names else 0
                for name in names:
                    places[name][shard.sha256] = written[name], rows
                    written[name] += rows
        for name, file in files.items():
            pack = packs.Pack(bytes=(self._folder / file).stat().st_size, shards=places[name])
            packs.write_index(self._index(name), packs.read_index(self._index(name)) | {file: pack})

    def _link_earlier_packs(self) -> None:
        """Link the packs of the dataset's other states that serve this one too."""
        indexes: dict[str, packs.PackIndex] = {}
        folders: dict[str, Path] = {}
        for marker in self._root.glob(f"*/{_IN_USE}"):
            if marker.read_bytes() != self._location:
                continue
            for path in marker.parent.glob("*.json"):
                index = packs.read_index(path)
                indexes.setdefault(path.name, {}).update(index)
                folders |= dict.fromkeys(index, marker.parent)
        for name, index in indexes.items():
            kept = packs.worth_keeping(index, self._keys)
            for file in kept:
                with suppress(OSError):  # on a disk that has no links, the shards are read again
                    os.link(folders[file] / file, self._folder / file)
            packs.write_index(self._folder / name, kept)


def _copy(tables: Iterable[pa.Table], writers: dict[str, Callable[[pa.Table], None]]) -> int:
    rows = 0
    for table in tables:
        rows += len(table)
        for name, write in writers.items():
            write(table.select([name]))
    return rows
