"""This machine's memory-mapped copy of one state of a dataset: a folder of Arrow files, named by the content."""

import fcntl
import hashlib
import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import TtsrayError
from ttsray.store.dataset import StoredDataset

_VERSION = "train-1"
"""Change it whenever a cached file would hold something else under the same name."""

UNUSED_FOR_S = 30 * 24 * 3600
_CHUNK_BYTES = 4 << 20
_IN_USE = "in-use"  # readers hold a shared lock on this file, which names the dataset's location


class Cache:
    """While this object lives, no process removes the folder, so DataLoader workers can open it again at any time."""

    def __init__(self, dataset: StoredDataset, parent: Path) -> None:
        self._location = os.fsencode(dataset.location)
        self._root = parent / _VERSION
        self._folder = self._root / dataset.content_key
        with self._explaining_errors():
            self._root.mkdir(parents=True, exist_ok=True)
            with _locked(self._root / "lock"):
                self._folder.mkdir(exist_ok=True)
                descriptor = os.open(self._folder / _IN_USE, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o666)
                weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                os.write(descriptor, self._location)

    def remove_stale(self) -> None:
        """Remove other states of this dataset, and whatever has long been unused, unless a process has it open."""
        with self._explaining_errors(), _locked(self._root / "lock"):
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

    def columns(
        self, names: Sequence[str], make: Callable[[list[str]], Iterable[pa.Table]]
    ) -> dict[str, pa.ChunkedArray]:
        """Map columns into memory. One process calls ``make`` for those that are missing, while the others wait."""
        paths = {name: self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.arrow" for name in names}
        if not all(path.exists() for path in paths.values()):
            with self._explaining_errors(), _locked(self._folder / "lock"):
                if missing := {name: path for name, path in paths.items() if not path.exists()}:
                    _write_columns(missing, make(list(missing)))
        return {name: self._map(path) for name, path in paths.items()}

    def _map(self, path: Path) -> pa.ChunkedArray:
        with pa.memory_map(str(path)) as file:
            try:
                return pa.ipc.open_file(file).read_all().column(0)
            except pa.ArrowInvalid as error:
                raise TtsrayError(f"The cache in {self._folder} is damaged ({error}). Delete that folder.") from error

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TtsrayError(
                f"The dataset could not be cached in {self._root} ({error}). "
                "If that disk is full or read-only, give another folder as cache_dir."
            ) from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough: a process forked meanwhile shares the lock


def _write_columns(paths: dict[str, Path], tables: Iterable[pa.Table]) -> None:
    with ExitStack() as stack:
        writers = {name: stack.enter_context(_column_writer(path)) for name, path in paths.items()}
        for table in tables:
            for name, write in writers.items():
                write(table.select([name]))


@contextmanager
def _column_writer(path: Path) -> Iterator[Callable[[pa.Table], None]]:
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
        with partial.open("wb") as file:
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
