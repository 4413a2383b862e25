"""What each ``.pt`` file held when it was written. A memo only saves work: without it, the files are read.

```
.ttsray/pt/<shard>        an entry for each row of that shard, in its order
.ttsray/pt-shards/lists   an entry for each file
```

An entry counts only while the file has its size and time, or its checksum, so an outdated one misleads nobody.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import PurePosixPath

import pyarrow as pa
import xxhash

from ttsray.core import storage
from ttsray.core.batching import batched
from ttsray.core.database import GROUP_ROWS
from ttsray.core.tables import with_null_columns
from ttsray.store import upgrade
from ttsray.store.dataset import Shard
from ttsray.store.file_diff import FOUND
from ttsray.store.files import parquet_bytes, read_table

CLIPS = ".ttsray/pt"
LISTS = ".ttsray/pt-shards/lists"
SCHEMA = pa.schema(
    {"name": pa.string(), "stamp": pa.string(), "size": pa.int64(), "time": pa.int64(), "checksum": pa.uint64()}
)
"""An entry with nothing but a name says only that the file is ours."""

SizeAndTime = tuple[int, int] | tuple[None, None]
"""Nones where there is no file."""


def memo_name(shard: Shard) -> str:
    return PurePosixPath(shard.name).stem


def read(location: str) -> pa.Table | None:
    """None for a memo that is missing or damaged."""
    try:
        table = read_table(location)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeDecodeError):
        return None
    if table.column_names == upgrade.FIRST_PT_MEMO:
        return with_null_columns(table.select(["name"]), SCHEMA).cast(SCHEMA)
    return table if table.schema == SCHEMA else None


def write(location: str, entries: pa.Table) -> None:
    storage.write_bytes(location, parquet_bytes(entries.select(SCHEMA.names)))


def checksum(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data)


def checksum_of(location: str) -> int:
    digest = xxhash.xxh3_64()
    for piece in storage.read_pieces(location):
        digest.update(piece)
    return digest.intdigest()


def size_and_time(location: str) -> SizeAndTime:
    if storage.is_remote(location):
        found = storage.stat(location)
        return _in_seconds(*found) if found else (None, None)
    return _on_disk(location, None)


def _on_disk(path: str, folder: int | None) -> SizeAndTime:
    try:
        status = os.stat(path, dir_fd=folder)
    except FileNotFoundError:
        return None, None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else (None, None)


def listing(folder: str) -> Iterator[pa.Table]:
    """The files in a folder, as tables of ``FOUND``."""
    for some in batched(_list_files(folder), GROUP_ROWS):
        yield pa.table(list(zip(*some, strict=True)), schema=FOUND)


def _list_files(folder: str) -> Iterator[tuple[str, int, int]]:
    return _list_remote(folder) if storage.is_remote(folder) else _list_on_disk(folder)


def _list_remote(folder: str) -> Iterator[tuple[str, int, int]]:
    for info in storage.list_infos(folder):
        if info.is_file:
            yield info.base_name, *_in_seconds(info.size, info.mtime_ns)


def _list_on_disk(folder: str) -> Iterator[tuple[str, int, int]]:
    if not os.path.isdir(folder):
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for name in storage.list_names(folder):
            name = name.encode(errors="replace").decode()  # a name that is not text is none of ours
            found = _on_disk(name, descriptor)
            if found[0] is not None:
                yield name, *found
    finally:
        os.close(descriptor)


def sizes_and_times(folder: str) -> dict[str, SizeAndTime]:
    """For a folder that has a file for each shard."""
    return {name: (size, time) for name, size, time in _list_files(folder)}


def _in_seconds(size: int, time_ns: int) -> tuple[int, int]:
    """Some stores list a finer time than they give for one object."""
    return size, time_ns // 10**9
