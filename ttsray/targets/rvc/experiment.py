"""The files of an RVC experiment folder."""

import io
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset
from ttsray.targets.folder import ExportFolder

LIST_NAME = "filelist.txt"


class ExperimentFolder(ExportFolder):
    def __init__(self, path: Path, names: Collection[str], dataset: StoredDataset) -> None:
        for bad in ("|", "\\", "\n", "\r", ".wav"):
            if bad in str(path):
                raise UsageError(f"The trainers cannot read from a folder with {bad!r} in its path. Rename {path}.")
        super().__init__(path, [LIST_NAME, *names], dataset)

    def begin(self) -> None:
        """An export that is interrupted leaves no file list."""
        super().begin()
        (self.path / LIST_NAME).unlink(missing_ok=True)
        for name in self.earlier - self.names:
            self._drop_cached_spectrogram(name)

    def write_list(self, rows: list[str]) -> None:
        self._write(LIST_NAME, "\n".join(rows).encode())  # a blank last line would crash the trainers

    def write_wav(self, name: str, samples: np.ndarray, rate: int) -> None:
        import scipy.io.wavfile

        buffer = io.BytesIO()
        scipy.io.wavfile.write(buffer, rate, samples)  # libsndfile would put the time into a float file's header
        if not (self.path / name).is_file() or (self.path / name).read_bytes() != buffer.getvalue():
            self._drop_cached_spectrogram(name)
            self._write(name, buffer.getvalue())

    def write_array(self, name: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        self._write(name, buffer.getvalue())

    def write_json(self, name: str, fields: dict[str, Any]) -> None:
        storage.write_bytes(str(self.path / name), json.dumps(fields, indent=2).encode() + b"\n")

    def _write(self, name: str, data: bytes) -> None:
        storage.write_bytes(str(self.path / name), data, durable=False)

    def _drop_cached_spectrogram(self, name: str) -> None:
        """The trainer caches one beside each of our clips, and would go on trusting it for other audio."""
        if name in self.earlier and name.endswith(".wav"):
            (self.path / name).with_suffix(".spec.pt").unlink(missing_ok=True)
