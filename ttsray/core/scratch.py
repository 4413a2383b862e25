"""Tables that one stage of a run leaves for the next."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from ttsray.core import storage


class Scratch:
    """Tables stay in this process's memory until ``share``. From then on they are files that every worker sees.

    A table is written once under a new name, so a task that runs twice harms nothing.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._in_memory: dict[str, pa.Table] | None = {}

    def __getstate__(self) -> dict[str, Any]:
        assert self.is_shared, "a worker cannot read this process's memory"
        return vars(self)

    @property
    def is_shared(self) -> bool:
        return self._in_memory is None

    def share(self) -> None:
        tables, self._in_memory = self._in_memory or {}, None
        while tables:
            self._write(*tables.popitem())
        pa.default_memory_pool().release_unused()

    def put(self, table: pa.Table) -> str:
        name = uuid.uuid4().hex
        if self._in_memory is None:
            self._write(name, table)
        else:
            self._in_memory[name] = table
        return name

    def get(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        table = self._read(name, columns) if self._in_memory is None else self._in_memory[name]
        return table if columns is None else table.select(list(columns))

    def drop(self, names: Iterable[str]) -> None:
        """Free the space of tables that no later stage reads."""
        for name in names:
            if self._in_memory is not None:
                self._in_memory.pop(name, None)
            elif not storage.is_remote(self.folder):  # an object store has room, and deletes a whole folder faster
                storage.delete(f"{self.folder}/{name}")

    def _write(self, name: str, table: pa.Table) -> None:
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_file(sink, table.schema, options=options) as writer:
            writer.write_batch(pa.record_batch([column.combine_chunks() for column in table], table.schema))
        storage.write_bytes(f"{self.folder}/{name}", sink.getvalue(), durable=False)

    def _read(self, name: str, columns: Sequence[str] | None) -> pa.Table:
        with storage.open_file(f"{self.folder}/{name}") as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            if columns is not None and len(columns) < len(reader.schema):
                fields = [reader.schema.names.index(column) for column in columns]
                options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
                reader = pa.ipc.open_file(file, options=options)
            return pa.Table.from_batches([reader.get_batch(0)])
