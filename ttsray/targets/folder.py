"""An export's folder. It may also hold the trainer's files, so a record there tells ours from theirs."""

import contextlib
import json
import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset

RECORD_NAME = "ttsray_export.json"


class ExportFolder:
    """Use in this order: construct (which only checks), ``begin``, write each of ``names``, ``finish``."""

    def __init__(self, path: Path, names: Collection[str], dataset: StoredDataset) -> None:
        self.path = path
        _check_apart(path, dataset)
        self.claim(names)

    def claim(self, names: Collection[str]) -> None:
        """Name the files anew, if they were not known at first. This too only checks."""
        path, self.names = self.path, set(names)
        for folder in {parent for name in (path, *self.folders()) for parent in (name, *name.parents)}:
            if os.path.lexists(folder) and not folder.is_dir():
                raise UsageError(f"{folder} is not a folder. Choose another --to.")
        self.earlier = recorded_names(path)
        for name in sorted(self.names - self.earlier):
            if os.path.lexists(f"{path}/{name}"):
                raise UsageError(f"{path / name} exists, and no export wrote it. Move it away, or choose another --to.")

    def folders(self) -> set[Path]:
        return {self.path / folder for folder in {os.path.dirname(name) for name in self.names}}

    def begin(self) -> None:
        """From here on, the next export knows which files it may replace, even if this one is interrupted."""
        self._write_record({"files": sorted(self.earlier | self.names)})

    def finish(self, **record: Any) -> None:
        """Trainers list whatever they find in a folder, so files that are no longer selected must go."""
        for name in self.earlier - self.names:
            (self.path / name).unlink(missing_ok=True)
        for folder in {os.path.dirname(name) for name in self.earlier - self.names} - {""}:
            with contextlib.suppress(OSError):  # it holds other files
                (self.path / folder).rmdir()
        self._write_record(record | {"files": sorted(self.names)})

    def _write_record(self, record: dict[str, Any]) -> None:
        path, data = self.path / RECORD_NAME, json.dumps(record, indent=2).encode() + b"\n"
        if not path.exists() or path.read_bytes() != data:
            storage.write_bytes(str(path), data)


def recorded_names(path: Path) -> set[str]:
    """The files that the last export wrote to a folder."""
    record = path / RECORD_NAME
    if not record.exists():
        return set()
    damaged = UsageError(f"{record} is damaged. Choose another --to.")
    try:
        names = json.loads(record.read_bytes())["files"]
    except (ValueError, KeyError, TypeError) as error:
        raise damaged from error
    if not isinstance(names, list) or not all(isinstance(name, str) and _is_inside(name) for name in names):
        raise damaged
    return set(names)


def _is_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in PurePosixPath(name).parts


def _check_apart(path: Path, dataset: StoredDataset) -> None:
    real = path.resolve()
    if not storage.is_remote(dataset.location) and real.is_relative_to(Path(dataset.location).resolve()):
        raise UsageError(f"{path} lies inside the dataset. Choose another --to.")
    folders = {os.path.dirname(audio) for table in dataset.tables(["audio"]) for audio in table["audio"].to_pylist()}
    if any(Path(folder).resolve().is_relative_to(real) for folder in folders if not storage.is_remote(folder)):
        raise UsageError(f"{path} holds the corpus's audio, and an export never writes there. Choose another --to.")
