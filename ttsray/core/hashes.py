"""Strings as 64-bit hashes, so that a reader can match millions of them in eight bytes each."""

import numpy as np
import pyarrow as pa
import xxhash

from ttsray.core.tables import Cells


def hashed(keys: Cells) -> np.ndarray:
    """The split is drawn from these, so they must never change. Null counts as empty."""
    encoded = keys.cast(pa.string()).fill_null("").cast(pa.binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(keys))


def as_fractions(hashes: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each."""
    return (hashes >> 11) / 2**53


def places_in(hashes: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Where each hash first occurs among the sorted ones, or -1."""
    if not len(ascending):
        return np.full(len(hashes), -1)
    places = np.minimum(np.searchsorted(ascending, hashes), len(ascending) - 1)
    return np.where(ascending[places] == hashes, places, -1)
