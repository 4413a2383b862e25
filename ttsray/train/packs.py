"""The cache's files. A pack is one column of some shards, as an Arrow file that never changes.

A column's index names its packs. There are few however many shards there are, since each costs every reader a map.
"""

import contextlib
import io
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.train.cache_folder import open_private, write_private

MAX_PACKS = 32
_CHUNK_BYTES = 4 << 20


class Pack(TypedDict):
    bytes: int
    shards: dict[str, tuple[int, int]]
    """The first row and the number of rows, by the shard's checksum."""


PackIndex = dict[str, Pack]
"""By file name. A shard may be in several packs."""


def read_index(path: Path) -> PackIndex:
    """Without the packs that have been deleted or cut short."""
    try:
        index: PackIndex = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    found = {name: storage.stat(str(path.with_name(name))) for name in index}
    return {name: index[name] for name, stat in found.items() if stat and stat.size == index[name]["bytes"]}


def write_index(path: Path, index: PackIndex) -> None:
    write_private(path, json.dumps(index).encode())


def lacking(index: PackIndex, shards: Sequence[str]) -> set[str]:
    return set(shards).difference(*(pack["shards"] for pack in index.values()))


def worth_keeping(index: PackIndex, shards: Sequence[str]) -> PackIndex:
    """The packs of which these shards use at least half. Where those are too many, the smaller ones are given up."""
    kept, needed = {}, set(shards)
    for name, pack in sorted(index.items(), key=lambda item: -item[1]["bytes"]):
        rows = {shard: count for shard, (_, count) in pack["shards"].items()}
        if 2 * sum(rows[shard] for shard in needed.intersection(rows)) >= sum(rows.values()):
            kept[name] = pack
            needed.difference_update(rows)
    return kept if len(kept) < MAX_PACKS else dict(list(kept.items())[: MAX_PACKS // 2])


def join(index: PackIndex, shards: Sequence[str], folder: Path) -> pa.ChunkedArray:
    """The rows of these shards, in this order. Nothing is copied."""
    places = {shard: (name, *place) for name, pack in index.items() for shard, place in pack["shards"].items()}
    runs: list[tuple[str, int, int]] = []
    for name, start, rows in map(places.__getitem__, shards):
        if runs and (runs[-1][0], runs[-1][2]) == (name, start):
            runs[-1] = name, runs[-1][1], start + rows
        else:
            runs.append((name, start, start + rows))
    packs = {name: map_column(folder / name) for name in {name for name, _, _ in runs}}
    return pa.chunked_array([chunk for name, start, end in runs for chunk in packs[name][start:end].chunks])


def map_table(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def map_column(path: Path) -> pa.ChunkedArray:
    return map_table(path).column(0)


def write_arrays(paths: Sequence[Path], arrays: Sequence[np.ndarray]) -> None:
    for path, array in zip(paths, arrays, strict=True):
        with table_writer(path) as write:
            write(pa.table([array], ["array"]))


class FileTooLarge(Exception):
    """The next write would have passed the file's limit."""


class _LimitedFile(io.BufferedWriter):
    def __init__(self, path: Path, limit_bytes: float) -> None:
        super().__init__(io.FileIO(path, "wb", opener=open_private))
        self._left_bytes = limit_bytes

    def write(self, data: Any) -> int:
        self._left_bytes -= memoryview(data).nbytes
        if self._left_bytes < 0:
            raise FileTooLarge
        return super().write(data)


@contextlib.contextmanager
def table_writer(path: Path, limit_bytes: float = math.inf) -> Iterator[Callable[[pa.Table], None]]:
    """Joins small tables, because every chunk costs each reader some memory. Publishes the file last."""
    partial = path.with_suffix(storage.TEMPORARY_SUFFIX)
    pending: list[pa.Table] = []
    pending_bytes = 0
    writer = None

    def write(table: pa.Table) -> None:
        nonlocal pending_bytes
        pending.append(table)
        pending_bytes += table.nbytes
        if pending_bytes >= _CHUNK_BYTES:
            flush()

    def flush() -> None:
        nonlocal writer, pending_bytes
        table = pa.concat_tables(pending).combine_chunks()
        writer = writer or pa.ipc.new_file(file, table.schema)
        writer.write_table(table)
        pending.clear()
        pending_bytes = 0

    try:
        with _LimitedFile(partial, limit_bytes) as file:
            yield write
            if pending:
                flush()
            assert writer is not None
            writer.close()
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
