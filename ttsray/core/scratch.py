"""Tables that one stage of a run leaves for the next, and how they are shuffled between tasks."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.hashes import hashed
from ttsray.core.tables import Cells
from ttsray.core.threads import in_threads


@dataclass(frozen=True)
class Parts:
    """What one task sent: a part for each of some receivers, which are numbered."""

    name: str
    receivers: np.ndarray
    """Ascending."""


class Scratch:
    """Tables stay in this process's memory until ``share``. From then on they are files that every worker sees.

    A table is written once under a new name, so a task that runs twice harms nothing.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._kept: dict[str, list[pa.Table]] | None = {}

    def __getstate__(self) -> dict[str, Any]:
        assert self.is_shared, "a worker cannot read this process's memory"
        return vars(self)

    @property
    def is_shared(self) -> bool:
        return self._kept is None

    def share(self) -> None:
        kept, self._kept = self._kept or {}, None
        while kept:
            self._write(*kept.popitem())
        pa.default_memory_pool().release_unused()

    def put(self, table: pa.Table) -> str:
        return self._write(uuid.uuid4().hex, [table])

    def get(self, name: str, columns: Sequence[str] | None = None, *, part: int = 0) -> pa.Table:
        """What was ``put``, or the nth part of what was scattered."""
        return self._read(name, part, columns)

    def scatter(self, table: pa.Table, to: np.ndarray) -> Parts:
        """Send each row to the receiver with that number. Rows keep their order."""
        receivers, counts = np.unique(to, return_counts=True)
        if len(receivers) > 1:
            table = table.take(np.argsort(to, kind="stable"))
        parts = [table.slice(end - count, count) for end, count in zip(np.cumsum(counts), counts, strict=True)]
        return Parts(self._write(uuid.uuid4().hex, parts) if parts else "", receivers.astype(np.int32))

    def gather(self, sent: Iterable[Parts], receiver: int, schema: pa.Schema | None = None) -> pa.Table:
        """All that these senders have for one receiver, in the senders' order. Without a schema there must be some."""
        places = ((parts, int(np.searchsorted(parts.receivers, receiver))) for parts in sent)
        own = [
            (parts.name, at) for parts, at in places if at < len(parts.receivers) and parts.receivers[at] == receiver
        ]
        tables = in_threads(lambda place: self._read(*place, schema.names if schema else None), own, self.folder)
        return pa.concat_tables([schema.empty_table(), *tables] if schema else tables)

    def drop(self, tables: Iterable[str | Parts]) -> None:
        """Free the space of tables that no later stage reads."""
        names = list(filter(None, (table.name if isinstance(table, Parts) else table for table in tables)))
        if self._kept is not None:
            for name in names:
                self._kept.pop(name, None)
        elif not storage.is_remote(self.folder):  # an object store has room, and deletes a whole folder faster
            for name in names:
                storage.delete(f"{self.folder}/{name}")

    def _write(self, name: str, parts: list[pa.Table]) -> str:
        if self._kept is not None:
            self._kept[name] = parts
            return name
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_file(sink, parts[0].schema, options=options) as writer:
            for part in parts:
                writer.write_batch(pa.record_batch([column.combine_chunks() for column in part], part.schema))
        storage.write_bytes(f"{self.folder}/{name}", sink.getvalue(), durable=False)
        return name

    def _read(self, name: str, part: int, columns: Sequence[str] | None) -> pa.Table:
        if self._kept is not None:
            table = self._kept[name][part]
        else:
            with storage.open_file(f"{self.folder}/{name}") as file:
                reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                if columns is not None and len(columns) < len(reader.schema):
                    fields = [reader.schema.names.index(column) for column in columns]
                    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
                    reader = pa.ipc.open_file(file, options=options)
                table = pa.Table.from_batches([reader.get_batch(part)])
        return table if columns is None else table.select(list(columns))


def partition_of(keys: Cells, partitions: int) -> np.ndarray:
    """A number below ``partitions`` for each string, the same in every process. Null counts as empty."""
    if partitions == 1:
        return np.zeros(len(keys), np.int32)
    return (hashed(keys) % np.uint64(partitions)).astype(np.int32)


def addresses(table: int, rows: np.ndarray) -> np.ndarray:
    """One int64 for each row of a numbered table, so that an answer finds its way back. They sort as the rows do."""
    return (np.int64(table) << 32) | rows.astype(np.int64)


def table_of(addresses: np.ndarray) -> np.ndarray:
    return addresses >> 32


def row_of(addresses: np.ndarray) -> np.ndarray:
    return addresses & 0xFFFF_FFFF


def places_of(addresses: Cells, rows: int) -> np.ndarray:
    """For each of a table's rows, where its address is among these, or -1."""
    places = np.full(rows, -1)
    places[row_of(addresses.to_numpy())] = np.arange(len(addresses))
    return places
