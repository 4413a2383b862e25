"""Tell a decoding task, in four bytes a row, whether a model has met a clip's samples before."""

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Scratch, partition_of
from ttsray.core.tables import Cells

_LOADED: dict[str, np.ndarray] = {}


def index(hashes: Cells) -> pa.Table:
    """For one partition."""
    return pa.table({"prefix": np.unique(_prefixes(hashes))})


def may_be_known(scratch: Scratch, indexes: list[str], hashes: list[str]) -> list[bool]:
    """One unknown clip in 30,000 passes too. The plan then finds nothing for it, and it is encoded after all."""
    if _LOADED and next(iter(_LOADED)) not in indexes:
        _LOADED.clear()
    known, cells = [], pa.array(hashes, pa.string())
    for prefix, partition in zip(_prefixes(cells), partition_of(cells, len(indexes)), strict=True):
        if (name := indexes[partition]) not in _LOADED:
            _LOADED[name] = scratch.get(name)["prefix"].to_numpy()
        at = np.searchsorted(prefixes := _LOADED[name], prefix)
        known.append(bool(at < len(prefixes) and prefixes[at] == prefix))
    return known


def _prefixes(hashes: Cells) -> np.ndarray:
    return np.array([int(value[:8], 16) for value in hashes.drop_null().to_pylist()], np.uint32)
