"""Several prepared datasets as one."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from ttsray.core import conventions
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset
from ttsray.train.arguments import check_index
from ttsray.train.collate import PaddingCollator
from ttsray.train.compatibility import difference
from ttsray.train.dataset import SpeechDataset
from ttsray.train.streaming.rows import StreamedRows


class MixedDataset(Dataset[dict[str, Any]]):
    """The items of several datasets, one dataset after another. An item has the columns that all of them have.

    Datasets whose tokens or embeddings mean different things are refused. ``speaker_id`` is numbered anew, and
    ``speakers`` gives the label of each number. Two datasets' speakers are different people even if their labels are
    the same, unless ``shared_speakers`` says otherwise. ``known_speakers`` takes an earlier mix's ``speaker_keys``:
    those speakers keep their numbers, and new ones follow them.
    """

    def __init__(
        self,
        datasets: Sequence[SpeechDataset],
        *,
        shared_speakers: bool = False,
        known_speakers: Sequence[Sequence[Any]] = (),
    ) -> None:
        is_list = isinstance(datasets, Sequence) and len(datasets) > 0
        if not is_list or not all(isinstance(data, SpeechDataset) for data in datasets):
            raise UsageError("MixedDataset takes a list of SpeechDatasets, as in [SpeechDataset(a), SpeechDataset(b)].")
        self.datasets = tuple(datasets)
        names = [dict.fromkeys([*data.columns, *data.collate.columns]) for data in datasets]
        self.columns = tuple(name for name in names[0] if all(name in own for own in names))
        for one, other in itertools.permutations(datasets, 2):
            _check_pair(one, other)
        declared = datasets[0].collate.columns
        self.collate = PaddingCollator({name: column for name, column in declared.items() if name in self.columns})
        self._starts = list(itertools.accumulate(map(len, datasets), initial=0))
        self._names_prompt = all(data._prompt_columns for data in datasets)
        numbers = _known_numbers(known_speakers, shared_speakers)
        locations = [_stored(data).location for data in datasets]
        self._speaker_ids = []
        for data, location in zip(datasets, locations, strict=True):
            owner = None if shared_speakers else locations.index(location)
            self._speaker_ids.append([numbers.setdefault((owner, label), len(numbers)) for label in data.info.speakers])
        self.speaker_keys = list(numbers)
        self.speakers = [label for _, label in numbers]

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return _read_only(np.concatenate([data.lengths for data in self.datasets]))

    @functools.cached_property
    def groups(self) -> np.ndarray:
        """The number of each item's dataset."""
        return _read_only(np.repeat(np.arange(len(self.datasets), dtype=np.int32), np.diff(self._starts)))

    @property
    def _streamed(self) -> list[tuple[int, StreamedRows]]:
        parts = zip(self._starts, self.datasets, strict=False)
        return [(start, rows) for start, data in parts for _, rows in data._streamed]

    def set_epoch(self, epoch: int) -> None:
        """Redraw the prompts, each within its own dataset."""
        for data in self.datasets:
            data.set_epoch(epoch)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = check_index(index, len(self))
        group = bisect.bisect_right(self._starts, index) - 1
        whole = self.datasets[group][index - self._starts[group]]
        item = {name: whole[name] for name in self.columns}
        if self._names_prompt:
            item["prompt_id"] = whole["prompt_id"]
        if "speaker_id" in item and self._speaker_ids[group]:
            item["speaker_id"] = self._speaker_ids[group][item["speaker_id"]]
        return item

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("lengths", "groups")}


def _known_numbers(keys: Sequence[Sequence[Any]], are_shared: bool) -> dict[tuple[int | None, str | None], int]:
    """A key is a dataset's place in the list, or None for a shared speaker, and a label. JSON makes it a list."""
    owner_type = type(None) if are_shared else int
    if not all(isinstance(key, list | tuple) and len(key) == 2 and isinstance(key[0], owner_type) for key in keys):
        raise UsageError("known_speakers takes the speaker_keys of an earlier mix, with the same shared_speakers.")
    return {(owner, label): number for number, (owner, label) in enumerate(keys)}


def _stored(data: SpeechDataset) -> StoredDataset:
    return data._rows.dataset


def _check_pair(one: SpeechDataset, other: SpeechDataset) -> None:
    ours, theirs = _stored(one), _stored(other)
    refusal = f"{ours.location} and {theirs.location} cannot be mixed"
    for name, column in one.collate.columns.items():
        if column.role == "measure" or column.holds_text:
            continue
        leave_out = f"Prepare them alike, or leave {name} out with columns=."
        if name in other.collate.columns:
            if cause := difference(column, other.collate.columns[name], one.info, other.info):
                raise UsageError(f"{refusal}: {name} means different things in them, since {cause}. {leave_out}")
        elif name not in ours.info.carried_columns:
            raise UsageError(f"{refusal}: only the first has {name}. {leave_out}")
    unit = _length_unit(ours)
    if unit != _length_unit(theirs):
        raise UsageError(f"{refusal}: one's lengths count {unit}, and the other's {_length_unit(theirs)}.")
    rates = {dataset.length_column.frames_per_s for dataset in (ours, theirs) if dataset.length_column} - {None}
    if len(rates) > 1:
        raise UsageError(f"{refusal}: their lengths count {unit} at different rates.")


def _length_unit(dataset: StoredDataset) -> str:
    length = dataset.length_column
    return length.name if length and conventions.length_scale(length, dataset.columns) == 1 else "10 ms frames"


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
