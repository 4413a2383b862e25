"""The selected rows of a streamed dataset, in order of id."""

import functools
import math
import uuid
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.arrays import arrow_type
from ttsray.core.digest import digest
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset
from ttsray.store.flags import FLAGS_NAME, flags_stamp
from ttsray.store.select import Selection
from ttsray.train import batch_context
from ttsray.train.cache_folder import explaining_errors, locked, private_root
from ttsray.train.epochs import Window
from ttsray.train.lengths import Length
from ttsray.train.speakers import Speakers, SpeakersAmong
from ttsray.train.streaming.disk import Fetch, WindowDisk, claim_folder
from ttsray.train.streaming.index import RowIndex
from ttsray.train.streaming.reader import ShardReader
from ttsray.train.streaming.window import OpenWindow
from ttsray.train.windows import ShardMap

_USABLE_SHARE = 0.99  # the rest of the limit is for what the file system adds
_SLOW_AFTER_READS = 200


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
        self._cached_types = types or _cached_types(dataset, settings.names)
        self._reads_from_windows = 0

        root = private_root(cache_dir)
        # Beside the streams' folders, since opening another dataset may remove this one's.
        irregular_marker = root / f"{dataset.content_key}.irregular-lengths"
        with explaining_errors(root):
            may_infer_lengths = not irregular_marker.exists()
            self._folder, self._hold = claim_folder(root, self._folder_name(may_infer_lengths))
            index = RowIndex.load(self._folder)
            if index is None:
                with locked(self._folder / "lock"):
                    index = RowIndex.load(self._folder) or self._build_index(may_infer_lengths)
        self._index = index
        self._reader = ShardReader(dataset, index, pa.schema(self._cached_types.items()), irregular_marker)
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

    @property
    def left_out(self) -> dict[str, int]:
        return self._index.left_out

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
        groups_before = self._reader.row_groups_read
        cells = self._reader.read_row(index, names)
        if self._reader.row_groups_read > groups_before:
            self._warn_if_slow()
        return cells

    def shards(self, first_item: int) -> ShardMap:
        cached_bytes = np.array(self._index.cached_bytes, np.int64)
        room_bytes = self._room_bytes(self._index)
        return ShardMap(first_item, self._reader.shard_of_item, cached_bytes, room_bytes, self._settings.cache_gb)

    def fetch_of(self, window: Window) -> Fetch:
        expected_bytes = sum(self._index.cached_bytes[number] for number in window)
        return Fetch(digest(list(window)), expected_bytes, functools.partial(self._reader.read_window, window))

    def open(self, window: Window, fetch: Fetch) -> OpenWindow:
        indices = self._reader.indices_in(window)
        return OpenWindow(self.disk.path(fetch), indices, self._index.positions[indices])

    def _folder_name(self, may_infer_lengths: bool) -> str:
        """Of all that the index and the windows depend on."""
        names, selection, one_speaker, cache_gb = self._settings
        flags = storage.stat(f"{self.dataset.location}/{FLAGS_NAME}") if selection.without_flags else None
        settings = flags_stamp(self.dataset)[b"settings"].decode()  # the same rows get other flags under other limits
        filters = sorted(selection.where), sorted(selection.without_flags), flags, settings, selection.keep_flagged
        split = selection.split, float(selection.valid_fraction), selection.split_by
        length = Length.of(self.dataset)
        lengths = length.source, length.scale, may_infer_lengths
        return digest(self.dataset.content_key, names, filters, split, one_speaker, cache_gb, lengths)

    def _build_index(self, may_infer_lengths: bool) -> RowIndex:
        selection, one_speaker = self._settings.selection, self._settings.one_speaker
        index = RowIndex.build(self.dataset, self._cached_types, selection, one_speaker, may_infer_lengths)
        self._room_bytes(index)  # a limit that is too small is refused before anything is written
        index.save(self._folder)
        return RowIndex.load(self._folder) or index

    def _room_bytes(self, index: RowIndex) -> int:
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

    def _warn_if_slow(self) -> None:
        reads = self._reader.row_groups_read
        are_rare = reads < self._reads_from_windows / 1000
        if are_rare or reads % _SLOW_AFTER_READS:
            return
        advice = "Read it with SpeechLoader, which fetches whole windows ahead."
        if self._open_window():
            advice = "Most are prompts, whose speaker has no other clip in the window. A larger cache_gb has fewer."
        warnings.warn(
            f"Many rows of {self.dataset.location} are fetched one by one, which is slow. {advice}", stacklevel=1
        )


def _cached_types(dataset: StoredDataset, names: Sequence[str]) -> dict[str, pa.DataType]:
    """Ids of a small vocabulary take two bytes, so a window holds twice as many."""
    schema = dataset.schema()
    types = {name: schema.field(name).type for name in names}
    for name, column in dataset.columns.items():
        has_small_ids = column.vocab_size is not None and column.vocab_size <= 2**16
        if name in types and has_small_ids and np.dtype(column.dtype).itemsize > 2:
            types[name] = arrow_type(pa.uint16(), column.shape)
    return types
