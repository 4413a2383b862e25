"""The rows of a window that is on the local disk."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.train import packs
from ttsray.train.cache_folder import explaining_errors
from ttsray.train.speakers import Speakers, SpeakersAmong


class OpenWindow:
    """Valid while the loader holds the file. It can be sent to a worker, which maps the file itself."""

    def __init__(self, path: Path, indices: np.ndarray, positions: np.ndarray) -> None:
        """``indices`` ascend. The file has their rows in order of ``positions``."""
        self._path, self._indices = path, indices
        self._rows = np.empty(len(indices), np.uint32)
        self._rows[np.argsort(positions)] = np.arange(len(indices))
        self._among: SpeakersAmong | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_path": self._path, "_indices": self._indices, "_rows": self._rows, "_among": None}

    @functools.cached_property
    def columns(self) -> dict[str, pa.ChunkedArray]:
        with explaining_errors(self._path.parent):
            table = packs.map_table(self._path)
        return dict(zip(table.column_names, table.columns, strict=True))

    def row_of(self, index: int) -> int | None:
        place = int(self._indices.searchsorted(index))
        return int(self._rows[place]) if place < len(self._indices) and self._indices[place] == index else None

    def speakers(self, speakers: Speakers) -> SpeakersAmong:
        self._among = self._among or SpeakersAmong(speakers, self._indices)
        return self._among
