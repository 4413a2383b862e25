"""Read a streamed dataset's rows from its shards: a whole window, or one row."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.errors import TtsrayError
from ttsray.store import upgrade
from ttsray.store.dataset import DatasetChanged, StoredDataset
from ttsray.train.cache import shards_in_order
from ttsray.train.cache_folder import write_private
from ttsray.train.epochs import Window
from ttsray.train.lengths import Length
from ttsray.train.streaming.forks import holding_back_forks
from ttsray.train.streaming.index import RowIndex

FETCH_THREAD = "ttsray-fetch"
"""How the name of every thread that works on a fetch begins."""
_WHOLE_SHARD_SHARE = 0.9  # of a shard's bytes: a reader that wants this much takes it all, in one request
_PARALLEL_FETCHES = 4


class _RowGroup(NamedTuple):
    shard: int
    rows: range
    table: pa.Table


class ShardReader:
    def __init__(self, dataset: StoredDataset, index: RowIndex, schema: pa.Schema, irregular_marker: Path) -> None:
        """``schema`` is that of a window. The marker is written if a length in the index turns out to be wrong."""
        self._dataset, self._index, self._schema = dataset, index, schema
        self._irregular_marker = irregular_marker
        self._shards = shards_in_order(dataset)
        self._starts = np.cumsum([0, *(shard.rows for shard in self._shards)])
        self._last_group: _RowGroup | None = None
        self.row_groups_read = 0

    @functools.cached_property
    def shard_of_item(self) -> np.ndarray:
        numbers = np.arange(len(self._shards), dtype=np.min_scalar_type(len(self._shards)))
        shard_of_position = np.repeat(numbers, np.diff(self._starts))
        return shard_of_position[self._index.positions]

    def indices_in(self, window: Window) -> np.ndarray:
        is_in = np.zeros(len(self._shards), bool)
        is_in[list(window)] = True
        return np.flatnonzero(is_in[self.shard_of_item])

    def read_window(self, window: Window) -> Iterator[pa.Table]:
        """The selected rows of each shard in turn. A few shards are under way at once."""
        indices = self.indices_in(window)
        indices = indices[np.argsort(self._index.positions[indices])]
        by_shard = np.split(indices, np.searchsorted(self.shard_of_item[indices], window[1:]))
        with ThreadPoolExecutor(_PARALLEL_FETCHES, thread_name_prefix=FETCH_THREAD) as pool:
            started = (pool.submit(self._read_shard, *job) for job in zip(window, by_shard, strict=True))
            under_way: deque[Future[pa.Table]] = deque(itertools.islice(started, _PARALLEL_FETCHES))
            while under_way:
                table = under_way.popleft().result()
                under_way.extend(itertools.islice(started, 1))
                yield table

    def read_row(self, index: int, names: Sequence[str]) -> dict[str, pa.Scalar]:
        """Reads the row's whole row group, and keeps it for a reader that goes on to the next row."""
        shard = int(self.shard_of_item[index])
        row = int(self._index.positions[index]) - int(self._starts[shard])
        group = self._last_group
        has_row = group is not None and group.shard == shard and row in group.rows
        if group is None or not has_row or not set(names).issubset(group.table.column_names):
            group = self._last_group = self._read_row_group(shard, row, names)
        return {name: group.table[name][row - group.rows.start] for name in names}

    def _read_row_group(self, shard: int, row: int, names: Sequence[str]) -> _RowGroup:
        self.row_groups_read += 1
        with self._explaining_updates(), self._dataset.open_shard(self._shards[shard], many_columns=True) as file:
            sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
            ends = np.cumsum(sizes)
            number = int(np.searchsorted(ends, row, side="right"))
            read = functools.partial(file.read_row_group, number, use_threads=False)
            table = upgrade.read_as_today(read, names, self._dataset.info)
        return _RowGroup(shard, range(ends[number] - len(table), ends[number]), table)

    def _read_shard(self, number: int, indices: np.ndarray) -> pa.Table:
        shard, names = self._shards[number], self._schema.names
        with holding_back_forks(), self._explaining_updates():
            if self._index.stored_share >= _WHOLE_SHARD_SHARE:
                table = self._dataset.read_shard(shard, names, at_once=True)
            else:
                with self._dataset.open_shard(shard, many_columns=True) as file:
                    read = functools.partial(file.read, use_threads=False)
                    table = upgrade.read_as_today(read, names, self._dataset.info)
        if len(indices) < len(table):
            table = table.take(self._index.positions[indices] - self._starts[number])
        self._check_lengths(table, indices)
        return table.select(names).cast(self._schema)

    def _check_lengths(self, table: pa.Table, indices: np.ndarray) -> None:
        """The index may have inferred them from durations. A batch must never pass its limit on such a guess."""
        length = Length.of(self._dataset)
        if length.source not in table.column_names:
            return
        if (length.count(table) != self._index.lengths[indices]).any():
            write_private(self._irregular_marker, b"")
            raise TtsrayError(
                f"The lengths of {length.source} in {self._dataset.location} do not all follow from the clips' "
                "durations, as they seemed to. Open the dataset again, and this machine will read every length."
            )

    @contextmanager
    def _explaining_updates(self) -> Iterator[None]:
        try:
            yield
        except DatasetChanged as error:
            raise TtsrayError(
                f"An update of {self._dataset.location} has removed a shard that this streamed dataset still needs. "
                "Open the dataset again and start a new epoch. To update a dataset during training, train on a copy."
            ) from error
