"""The selected rows of a streamed dataset, in order of id."""

import functools
import itertools
import math
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.arrays import arrow_type
from ttsray.core.digest import digest
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.store.dataset import DatasetChanged, StoredDataset
from ttsray.store.flags import FLAGS_NAME
from ttsray.store.select import Selection
from ttsray.train import batch_context
from ttsray.train.cache_folder import explaining_errors, locked, private_root, write_private
from ttsray.train.epochs import Window
from ttsray.train.lengths import Length
from ttsray.train.speakers import Speakers, SpeakersAmong
from ttsray.train.streaming.disk import Fetch, WindowDisk, claim_folder
from ttsray.train.streaming.index import Index
from ttsray.train.streaming.window import OpenWindow
from ttsray.train.windows import Shards

_USABLE_SHARE = 0.99  # the rest of the limit is for what the file system adds
_WHOLE_SHARD_SHARE = 0.9  # of a shard's bytes: a reader that wants this much takes it all, in one request
_PARALLEL_FETCHES = 4
_SLOW_AFTER_READS = 200
_IRREGULAR = "irregular-lengths"


class StreamSettings(NamedTuple):
    names: tuple[str, ...]
    selection: Selection
    one_speaker: bool | None
    """None if no prompt is borrowed."""
    cache_gb: float


class StreamedRows:
    """A row comes from the window that the loader has open. Any other is read from the dataset, and not kept."""

    def __init__(
        self,
        dataset: StoredDataset,
        settings: StreamSettings,
        cache_dir: Path,
        token: str | None = None,
        types: dict[str, pa.DataType] | None = None,
    ) -> None:
        """``token`` and ``types`` are for a copy in another process."""
        self.dataset = dataset
        self.token = token or uuid.uuid4().hex
        """Names this object and its copies in workers."""
        self._settings, self._cache_dir = settings, cache_dir
        self._shards = sorted(dataset.info.shards, key=lambda shard: shard.sha256)
        self._starts = np.cumsum([0, *(shard.rows for shard in self._shards)])
        self._cached_types = types or _cached_types(dataset, settings.names)
        self._last_group: tuple[int, range, pa.Table] | None = None
        self._reads_from_windows = self._reads_from_store = 0

        root = private_root(cache_dir)
        with explaining_errors(root):
            self._folder, self._hold = claim_folder(root, self._folder_name())
            index = Index.load(self._folder)
            if index is None:
                with locked(self._folder / "lock"):
                    index = Index.load(self._folder) or self._build_index()
        self._index = index
        self.disk = WindowDisk(self._folder, self._room_bytes(index))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return StreamedRows, (self.dataset, self._settings, self._cache_dir, self.token, self._cached_types)

    def __len__(self) -> int:
        return len(self._index.positions)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        lengths = self._index.lengths.astype(np.int64)
        lengths.flags.writeable = False
        return lengths

    def speakers(self, one_speaker: bool) -> Speakers:
        assert self._index.speakers is not None
        return self._index.speakers

    def nearby_speakers(self) -> Speakers | SpeakersAmong:
        window, speakers = self._open_window(), self._index.speakers
        assert speakers is not None
        return window.speakers(speakers) if window else speakers

    def cells(self, index: int, names: Sequence[str]) -> dict[str, pa.Scalar]:
        window = self._open_window()
        row = window.row_of(index) if window else None
        if window and row is not None:
            self._reads_from_windows += 1
            return {name: window.columns[name][row] for name in names}
        return self._read_from_store(index, names)

    def shards(self, first_item: int) -> Shards:
        cached_bytes = np.array(self._index.cached_bytes, np.int64)
        return Shards(first_item, self._shard_of_item, cached_bytes, self._room_bytes(self._index))

    def fetch_of(self, window: Window) -> Fetch:
        expected_bytes = sum(self._index.cached_bytes[number] for number in window)
        return Fetch(digest(list(window)), expected_bytes, functools.partial(self._read_window, window))

    def open(self, window: Window, fetch: Fetch) -> OpenWindow:
        indices = self._indices_in(window)
        return OpenWindow(self.disk.path(fetch), indices, self._index.positions[indices])

    @functools.cached_property
    def _shard_of_item(self) -> np.ndarray:
        numbers = np.arange(len(self._shards), dtype=np.min_scalar_type(len(self._shards)))
        return np.repeat(numbers, np.diff(self._starts))[self._index.positions]

    def _folder_name(self) -> str:
        """Of all that the index and the windows depend on."""
        names, selection, one_speaker, cache_gb = self._settings
        flags = storage.stat(f"{self.dataset.location}/{FLAGS_NAME}") if selection.without_flags else None
        filters = sorted(selection.where), sorted(selection.without_flags), flags
        split = selection.split, float(selection.valid_fraction), selection.split_by
        length = Length.of(self.dataset)
        return digest(
            self.dataset.content_key, names, filters, split, one_speaker, cache_gb, length.source, length.scale
        )

    def _build_index(self) -> Index:
        settings, may_infer = self._settings, not (self._folder / _IRREGULAR).exists()
        index = Index.build(
            self.dataset, self._shards, self._cached_types, settings.selection, settings.one_speaker, may_infer
        )
        self._room_bytes(index)  # a limit that is too small is refused before anything is written
        index.save(self._folder)
        return Index.load(self._folder) or index

    def _room_bytes(self, index: Index) -> int:
        """What the limit leaves for windows."""
        room_bytes = int(self._settings.cache_gb * 1e9 * _USABLE_SHARE) - index.disk_bytes
        least_bytes = min(2 * max(index.cached_bytes), sum(index.cached_bytes))
        if room_bytes < least_bytes:
            least_gb = (least_bytes + index.disk_bytes + 1) / _USABLE_SHARE / 1e9
            unit = 10 ** (math.floor(math.log10(least_gb)) - 1)
            raise UsageError(
                f"cache_gb={self._settings.cache_gb:g} cannot hold a window of {self.dataset.location} and the next. "
                f"Give cache_gb={math.ceil(least_gb / unit) * unit:.2g} or more, or fewer columns. "
                "With room for more shards, batches are better mixed and need less padding."
            )
        return room_bytes

    def _open_window(self) -> OpenWindow | None:
        context = batch_context.CURRENT.get()
        return context.windows.get(self.token) if context else None

    def _indices_in(self, window: Window) -> np.ndarray:
        is_in = np.zeros(len(self._shards), bool)
        is_in[list(window)] = True
        return np.flatnonzero(is_in[self._shard_of_item])

    def _read_window(self, window: Window) -> Iterator[pa.Table]:
        """The selected rows of each shard in turn. A few shards are under way at once."""
        indices = self._indices_in(window)
        indices = indices[np.argsort(self._index.positions[indices])]
        by_shard = np.split(indices, np.searchsorted(self._shard_of_item[indices], window[1:]))
        schema = pa.schema(self._cached_types.items())
        with ThreadPoolExecutor(_PARALLEL_FETCHES) as pool:
            started = (pool.submit(self._read_shard, *job, schema) for job in zip(window, by_shard, strict=True))
            under_way: deque[Future[pa.Table]] = deque(itertools.islice(started, _PARALLEL_FETCHES))
            while under_way:
                table = under_way.popleft().result()
                under_way.extend(itertools.islice(started, 1))
                yield table

    def _read_shard(self, number: int, indices: np.ndarray, schema: pa.Schema) -> pa.Table:
        shard = self._shards[number]
        with self._explaining_updates():
            if self._index.stored_share >= _WHOLE_SHARD_SHARE:
                table = self.dataset.read_whole(shard, schema.names)
            else:
                with self.dataset.open_shard(shard, many_columns=True) as file:
                    table = file.read(schema.names, use_threads=False)
        if len(indices) < len(table):
            table = table.take(self._index.positions[indices] - self._starts[number])
        self._check_lengths(table, indices)
        return table.select(schema.names).cast(schema)

    def _check_lengths(self, table: pa.Table, indices: np.ndarray) -> None:
        """The index may have inferred them from durations. A batch must never pass its limit on such a guess."""
        length = Length.of(self.dataset)
        if length.source in table.column_names and (length.count(table) != self._index.lengths[indices]).any():
            write_private(self._folder / _IRREGULAR, b"")
            Index.discard(self._folder)
            raise TtsrayError(
                f"The lengths of {length.source} in {self.dataset.location} do not all follow from the clips' "
                "durations, as they seemed to. Open the dataset again, and this machine will read every length."
            )

    def _read_from_store(self, index: int, names: Sequence[str]) -> dict[str, pa.Scalar]:
        """Reads the row's whole row group, and keeps it for a reader that goes on to the next row."""
        number = int(self._shard_of_item[index])
        row = int(self._index.positions[index]) - int(self._starts[number])
        last = self._last_group
        if not (last and last[0] == number and row in last[1] and set(names) <= set(last[2].column_names)):
            self._count_read_from_store()
            with self._explaining_updates(), self.dataset.open_shard(self._shards[number], many_columns=True) as file:
                ends = np.cumsum([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])
                group = int(np.searchsorted(ends, row, side="right"))
                table = file.read_row_group(group, list(names), use_threads=False)
            last = self._last_group = number, range(ends[group] - len(table), ends[group]), table
        return {name: last[2][name][row - last[1].start] for name in names}

    def _count_read_from_store(self) -> None:
        self._reads_from_store += 1
        if self._reads_from_store % _SLOW_AFTER_READS or self._reads_from_store < self._reads_from_windows / 1000:
            return
        advice = "Read it with SpeechLoader, which fetches whole windows ahead."
        if self._open_window():
            advice = "Most are prompts, whose speaker has no other clip in the window. A larger cache_gb has fewer."
        warnings.warn(
            f"Many rows of {self.dataset.location} are fetched one by one, which is slow. {advice}", stacklevel=1
        )

    @contextmanager
    def _explaining_updates(self) -> Iterator[None]:
        try:
            yield
        except DatasetChanged as error:
            raise TtsrayError(
                f"An update of {self.dataset.location} has removed a shard that this streamed dataset still needs. "
                "Open the dataset again and start a new epoch. To update a dataset during training, train on a copy."
            ) from error


def _cached_types(dataset: StoredDataset, names: Sequence[str]) -> dict[str, pa.DataType]:
    """Ids of a small vocabulary take two bytes, so a window holds twice as many."""
    schema = dataset.schema()
    types = {name: schema.field(name).type for name in names}
    for name, column in dataset.columns.items():
        has_small_ids = column.vocab_size is not None and column.vocab_size <= 2**16
        if name in types and has_small_ids and np.dtype(column.dtype).itemsize > 2:
            types[name] = arrow_type(pa.uint16(), column.shape)
    return types
