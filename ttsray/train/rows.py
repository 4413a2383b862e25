"""The selected rows of one state of a dataset, in order of id, on top of the cache."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import conventions
from ttsray.store.blocks import with_places
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.select import Selection, selected_mask
from ttsray.train.cache import Cache


class Rows:
    """Everything with an entry per row is memory-mapped, and pickling sends none of it."""

    def __init__(self, dataset: StoredDataset, names: Sequence[str], selection: Selection, cache_dir: Path) -> None:
        self.dataset = dataset
        # The same rows may be declared with another length. No stored column starts with an underscore.
        length = dataset.length_column
        self._scale = conventions.length_scale(length, dataset.columns) if length else 100
        self._length = f"_length {length.name if length else ''} {self._scale}"
        self._names = list(dict.fromkeys(["id", self._length, *names]))
        self._selection = selection
        self._cache_dir = cache_dir
        self._cache = Cache(dataset, cache_dir)
        self._cache.remove_stale()
        self.columns = self._cache.columns(self._names, self._read_shard)
        mask = self._select()
        self._key = "all" if mask is None else hashlib.sha256(np.packbits(mask).tobytes()).hexdigest()
        self._map_order(mask)

    def __getstate__(self) -> dict[str, Any]:
        kept = ("dataset", "_scale", "_length", "_names", "_selection", "_cache_dir", "_key")
        return {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # On this machine all is cached, so the dataset is not read. On another, the same state is cached anew.
        self.__dict__.update(state)
        self._cache = Cache(self.dataset, self._cache_dir)
        self.columns = self._cache.columns(self._names, self._read_shard)
        self._map_order(None)

    def group_by_speaker(self, one_speaker: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The indices sorted by speaker, and for each index where its speaker starts there and how many follow.

        A clip with no label stands alone, unless ``one_speaker`` makes one speaker of all such clips.
        """

        def make() -> list[np.ndarray]:
            labels = self.columns["speaker"].cast(pa.string())
            codes = pc.index_in(labels, value_set=pc.unique(labels)).to_numpy()[self.positions]
            counts = np.bincount(codes)
            sizes = counts[codes]
            if not one_speaker:
                sizes[labels.is_null().to_numpy()[self.positions]] = 1
            return [np.argsort(codes, kind="stable"), (np.cumsum(counts) - counts)[codes], sizes]

        members, starts, sizes = self._arrays([f"{name} {one_speaker}" for name in ("member", "start", "size")], make)
        return members, starts, sizes

    def _select(self) -> np.ndarray | None:
        """In the order of the cached rows."""
        if (mask := selected_mask(self.dataset, self._selection)) is None:
            return None
        places = {shard.name: place for shard, place in with_places(self.dataset.info.shards)}
        return np.concatenate([mask[places[shard.name]] for shard in self._cache.shards])

    def _map_order(self, known_mask: np.ndarray | None) -> None:
        def make() -> list[np.ndarray]:
            positions = pc.sort_indices(self.columns["id"]).to_numpy().astype(np.int64)
            mask = self._select() if known_mask is None and self._key != "all" else known_mask
            if mask is not None:
                positions = positions[mask[positions]]
            return [positions, self.columns[self._length].to_numpy()[positions]]

        self.positions, self.lengths = self._arrays([f"position{self._length}", self._length], make)

    def _arrays(self, names: list[str], make: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        return self._cache.arrays([f"_{self._key} {name}" for name in names], make)

    def _read_shard(self, shard: Shard, names: list[str]) -> Iterator[pa.Table]:
        stored = [name for name in names if name != self._length]
        length = self.dataset.length_column
        sources = [length.name if length else "duration_s"] if self._length in names else []
        for table in self.dataset.read_in_parts(shard, list(dict.fromkeys([*stored, *sources]))):
            if sources and length:
                frames = length.count_frames(table[length.name]) * self._scale
            elif sources:
                frames = np.ceil(table["duration_s"].to_numpy() * self._scale).astype(np.int64)
            yield table.append_column(self._length, pa.array(frames)) if sources else table
