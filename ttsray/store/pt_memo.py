"""What each ``.pt`` file held when it was written. A memo only saves work: without it, the files are read.

```
.ttsray/pt/<shard>        an entry for each row of that shard, in its order
.ttsray/pt-shards/lists   an entry for each file
```

An entry counts only while the file has its size and time, or its checksum, so an outdated one misleads nobody.
"""

import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import PurePosixPath

import pyarrow as pa
import xxhash

from ttsray.core import storage
from ttsray.store.dataset import Shard
from ttsray.store.files import parquet_bytes, read_table

CLIPS = ".ttsray/pt"
LISTS = ".ttsray/pt-shards/lists"
SCHEMA = pa.schema(
    {"name": pa.string(), "stamp": pa.string(), "size": pa.int64(), "time": pa.int64(), "checksum": pa.uint64()}
)
"""An entry with nothing but a name says only that the file is ours."""

LISTED = pa.schema({"name": pa.string(), "size_now": pa.int64(), "time_now": pa.int64()})

Look = tuple[int, int] | tuple[None, None]
"""A file's size and time, if there is one."""

_FIRST_RELEASE = ["name", "stamp"]


def memo_name(shard: Shard) -> str:
    return PurePosixPath(shard.name).stem


def read(location: str) -> pa.Table | None:
    """None for a memo that is missing or damaged."""
    try:
        table = read_table(location)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeDecodeError):
        return None
    if table.column_names == _FIRST_RELEASE:
        return pa.table([table["name"], *(pa.nulls(len(table), type) for type in SCHEMA.types[1:])], schema=SCHEMA)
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


def look(location: str) -> Look:
    if storage.is_remote(location):
        found = storage.stat(location)
        return _in_seconds(*found) if found else (None, None)
    return _look_on_disk(location, None)


def looks_on_disk(folder: str, names: list[str]) -> list[Look]:
    if not names:
        return []
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return [_look_on_disk(name, descriptor) for name in names]
    finally:
        os.close(descriptor)


def _look_on_disk(path: str, folder: int | None) -> Look:
    try:
        status = os.stat(path, dir_fd=folder)
    except FileNotFoundError:
        return None, None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else (None, None)


def listing(folder: str, block_rows: int) -> Iterator[pa.Table]:
    """The names, with the size and time where an object store gives them along. On a disk they cost a call each."""
    if storage.is_remote(folder):
        files = ((i.base_name, *_in_seconds(i.size, i.mtime_ns)) for i in storage.list_infos(folder) if i.is_file)
        while block := list(itertools.islice(files, block_rows)):
            yield pa.table(list(zip(*block, strict=True)), schema=LISTED)
        return
    entries = storage.list_names(folder)
    while names := list(itertools.islice(entries, block_rows)):
        # A name that is not text is none of ours, and only has to be shown.
        names = "/".join(names).encode(errors="replace").decode().split("/")
        yield pa.table([names, *[pa.nulls(len(names), pa.int64())] * 2], schema=LISTED)


def looks(folder: str) -> dict[str, Look]:
    """For a folder that has a file for each shard."""
    files = [tuple(file.values()) for block in listing(folder, 10_000) for file in block.to_pylist()]
    return {name: look(f"{folder}/{name}") if size is None else (size, time) for name, size, time in files}


def _in_seconds(size: int, time_ns: int) -> tuple[int, int]:
    """Some stores list a finer time than they give for one object."""
    return size, time_ns // 10**9
