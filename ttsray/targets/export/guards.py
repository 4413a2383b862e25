"""Where an export may write, and that it is alone there."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset


def check_destination(to: Path, dataset: StoredDataset) -> None:
    check_is_folder(to)
    real = to.resolve()
    if not storage.is_remote(dataset.location) and real.is_relative_to(Path(dataset.location).resolve()):
        raise UsageError(f"{to} lies inside the dataset. Choose another --to.")
    for table in dataset.tables(["audio"]):
        folders = pc.unique(pc.replace_substring_regex(table["audio"], "[^/]*$", "")).to_pylist()
        if any(Path(folder).resolve().is_relative_to(real) for folder in folders if not storage.is_remote(folder)):
            raise UsageError(f"{to} holds the corpus's audio, and an export never writes there. Choose another --to.")


def check_is_folder(folder: Path) -> None:
    """Or that it can become one."""
    for path in (folder, *folder.parents):
        if os.path.lexists(path) and not path.is_dir():
            raise UsageError(f"{path} is not a folder. Choose another --to.")


@contextlib.contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """A folder that is made for the lock goes again if nothing was written to it."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _lock(descriptor, folder)
        try:
            yield
        finally:
            if is_new and not any(storage.list_names(str(folder))):
                folder.rmdir()
    finally:
        os.close(descriptor)


def _lock(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(f"Another export is writing to {folder}. Wait for it, or choose another --to.") from None
    except OSError:
        pass  # some network file systems cannot lock a folder
