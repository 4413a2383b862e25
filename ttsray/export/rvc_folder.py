"""An experiment folder that may also hold the trainer's files. A record there tells ours from theirs."""

import io
import json
import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import scipy.io.wavfile

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.train.rvc_filelist import read_json_object

RECORD_NAME = "ttsray_export.json"
LIST_NAME = "filelist.txt"


class ExperimentFolder:
    """Use in this order: construct (which only checks), ``begin``, write each of ``names``, ``finish``."""

    def __init__(self, path: Path, names: Collection[str]) -> None:
        self.path = path
        self._names = {LIST_NAME, *names}
        self._earlier = self._read_record()
        for bad in ("|", "\\", "\n", "\r", ".wav"):
            if bad in str(path):
                raise UsageError(f"The trainers cannot read from a folder with {bad!r} in its path. Rename {path}.")
        for folder in {parent for name in self.folders() for parent in (name, *name.parents)}:
            if os.path.lexists(folder) and not folder.is_dir():
                raise UsageError(f"{folder} is not a folder. Choose another --to.")
        for name in sorted(self._names - self._earlier):
            if os.path.lexists(path / name):
                raise UsageError(f"{path / name} exists, and no export wrote it. Move it away, or choose another --to.")

    def folders(self) -> set[Path]:
        return {self.path / folder for folder in {os.path.dirname(name) for name in self._names}}

    def begin(self) -> None:
        """An export that is interrupted leaves no file list, and the next one knows which files it may replace."""
        self.write_json(RECORD_NAME, {"files": sorted(self._earlier | self._names)})
        (self.path / LIST_NAME).unlink(missing_ok=True)

    def finish(self, rows: list[str], **record: Any) -> None:
        # RVC's web interface lists whatever it finds in the folders, so clips that are no longer selected must go.
        for name in self._earlier - self._names:
            self._drop_cached_spectrogram(name)
            (self.path / name).unlink(missing_ok=True)
        self._write(LIST_NAME, "\n".join(rows).encode())  # a blank last line would crash the trainers
        self.write_json(RECORD_NAME, record | {"files": sorted(self._names)})

    def write_wav(self, name: str, samples: np.ndarray, rate: int) -> None:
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
        if name in self._earlier and name.endswith(".wav"):
            (self.path / name).with_suffix(".spec.pt").unlink(missing_ok=True)

    def _read_record(self) -> set[str]:
        names = read_json_object(self.path / RECORD_NAME).get("files", [])
        if not isinstance(names, list) or not all(isinstance(name, str) and _is_inside(name) for name in names):
            raise UsageError(f"{self.path / RECORD_NAME} is damaged. Choose another --to.")
        return set(names)


def _is_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in PurePosixPath(name).parts
