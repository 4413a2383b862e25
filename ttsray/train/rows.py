"""The selected rows of one state of a dataset, in order of id, on top of the cache."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.row_order import with_places
from ttsray.store.select import Selected, Selection, select_rows
from ttsray.train.cache import Cache
from ttsray.train.lengths import Length
from ttsray.train.speakers import Speakers


class Rows:
    """Everything with an entry per row is memory-mapped, and pickling sends none of it."""

    def __init__(self, dataset: StoredDataset, names: Sequence[str], selection: Selection, cache_dir: Path) -> None:
        self.dataset = dataset
        # The same rows may be declared with another length. No stored column starts with an underscore.
        length = Length.of(dataset)
        self._length = f"_length {length.column.name if length.column else ''} {length.scale}"
        self._names = list(dict.fromkeys(["id", self._length, *names]))
        self._selection = selection
        self._cache_dir = cache_dir
        self._cache = Cache(dataset, cache_dir)
        self._cache.remove_stale()
        self._columns = self._cache.columns(self._names, self._read_shard)
        mask, self.left_out, _ = select_in_order(self.dataset, self._selection, self._cache.shards)
        self._key = "all" if mask.all() else hashlib.sha256(np.packbits(mask).tobytes()).hexdigest()
        self._map_order(mask)

    def __getstate__(self) -> dict[str, Any]:
        kept = ("dataset", "_length", "_names", "_selection", "_cache_dir", "_key", "left_out")
        return {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # On this machine all is cached, so the dataset is not read. On another, the same state is cached anew.
        self.__dict__.update(state)
        self._cache = Cache(self.dataset, self._cache_dir)
        self._columns = self._cache.columns(self._names, self._read_shard)
        self._map_order(None)

    def __len__(self) -> int:
        return len(self._positions)

    def cells(self, index: int, names: Sequence[str]) -> dict[str, pa.Scalar]:
        position = int(self._positions[index])
        return {name: self._columns[name][position] for name in names}

    def speakers(self, one_speaker: bool) -> Speakers:
        def make() -> list[np.ndarray]:
            return list(Speakers.of(self._columns["speaker"], self._positions, one_speaker))

        return Speakers(*self._arrays([f"{name} {one_speaker}" for name in Speakers._fields], make))

    def _map_order(self, known_mask: np.ndarray | None) -> None:
        def make() -> list[np.ndarray]:
            positions = pc.sort_indices(self._columns["id"]).to_numpy().astype(np.int64)
            mask = known_mask
            if mask is None and self._key != "all":
                mask = select_in_order(self.dataset, self._selection, self._cache.shards).keep
            if mask is not None:
                positions = positions[mask[positions]]
            return [positions, self._columns[self._length].to_numpy()[positions]]

        self._positions, self.lengths = self._arrays([f"position{self._length}", self._length], make)

    def _arrays(self, names: list[str], make: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        return self._cache.arrays([f"_{self._key} {name}" for name in names], make)

    def _read_shard(self, shard: Shard, names: list[str]) -> Iterator[pa.Table]:
        stored = [name for name in names if name != self._length]
        length = Length.of(self.dataset)
        sources = [length.source] if self._length in names else []
        for table in self.dataset.read_in_parts(shard, list(dict.fromkeys([*stored, *sources]))):
            yield table.append_column(self._length, pa.array(length.count(table))) if sources else table


def select_in_order(dataset: StoredDataset, selection: Selection, shards: Sequence[Shard]) -> Selected:
    """With the dataset's shards in this order."""
    keep, left_out, _ = select_rows(dataset, selection)
    places = {shard.name: place for shard, place in with_places(dataset.info.shards)}
    return Selected(np.concatenate([keep[places[shard.name]] for shard in shards]), left_out)
