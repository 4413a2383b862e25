"""Labels for voices across recordings. A voice keeps its label as recordings come and go."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from ttsray.steps.speaker.clustering import group, pool, split, unit

_SAME_VOICE = 0.655
"""The windows' mean cosine. One voice gives 0.7 to 0.8, or 0.67 in another language. Two mostly give under 0.6, and
two women over the telephone 0.64."""

# The more labels a voice is compared with, the likelier a false twin. So another folder's must be more alike.
_FEW_LABELS, _MORE_PER_DOUBLING = 8, 0.02
_SURELY_SAME = 0.95  # the cosine between two means


class RecordingVoice(NamedTuple):
    """One voice in one recording."""

    folder: str
    mean: np.ndarray
    seconds: float

    @property
    def key(self) -> int:
        """It outlasts a move of the file."""
        return xxhash.xxh3_64_intdigest(self.mean.tobytes()) >> 1


@dataclass
class Label:
    name: str
    folder: str
    mean: np.ndarray
    seconds: float
    keys: list[int] = field(default_factory=list)


@dataclass
class History:
    labels: list[Label]
    count: int | None = None
    """The number of speakers that the labels were last fitted to."""

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Self:
        if data is None:
            return cls([])
        table = pq.read_table(io.BytesIO(data))
        rows = table.drop_columns("mean").to_pylist()
        means = table["mean"].to_numpy() if rows else []
        labels = [Label(**row, mean=mean) for row, mean in zip(rows, means, strict=True)]
        return cls(labels, int(table.schema.metadata[b"count"]) or None)

    def to_bytes(self) -> bytes:
        types = [pa.string(), pa.string(), pa.list_(pa.float32()), pa.float64(), pa.list_(pa.int64())]
        schema = pa.schema(zip(Label.__annotations__, types, strict=True), {"count": str(self.count or 0)})
        pq.write_table(pa.Table.from_pylist(list(map(vars, self.labels)), schema), file := io.BytesIO())
        return file.getvalue()

    def names(self) -> dict[int, str]:
        """By ``RecordingVoice.key``."""
        return {key: label.name for label in self.labels for key in label.keys}

    def add(self, new: Sequence[RecordingVoice]) -> None:
        """Each group of a folder's new voices joins the label that it is like, or gets its own."""
        by_folder = dict[str, list[RecordingVoice]]()
        for voice in new:
            by_folder.setdefault(voice.folder, []).append(voice)
        room = np.zeros((len(self.labels) + len(new), len(new[0].mean) if new else 0), np.float32)
        if new and self.labels:
            room[: len(self.labels)] = _stack(self.labels)[0]
        for folder, voices in by_folder.items():
            for found in _labels(voices, group(*_stack(voices), _SAME_VOICE)):
                if (number := self._likest(found, room[: len(self.labels)], folder)) is None:
                    number = self._append(found)
                else:
                    own = self.labels[number]
                    own.mean = (own.mean * own.seconds + found.mean * found.seconds) / (own.seconds + found.seconds)
                    own.seconds, own.keys = own.seconds + found.seconds, own.keys + found.keys
                room[number] = self.labels[number].mean

    def regroup(self, voices: Sequence[RecordingVoice], count: int | None) -> None:
        """Group all the voices anew. Each group takes over the label that is most like it."""
        from scipy.optimize import linear_sum_assignment

        if not voices or (self.count == count and {voice.key for voice in voices} <= self.names().keys()):
            return
        if count:
            found = _labels(voices, split(*_stack(voices), count))
        else:
            (fresh := History([])).add(voices)
            found = fresh.labels
        heirs = {}
        if self.labels:
            likeness = unit(_stack(found)[0]) @ unit(_stack(self.labels)[0]).T
            heirs = dict(zip(*linear_sum_assignment(likeness, maximize=True), strict=True))
        for label in self.labels:
            label.keys = []
        for number, label in enumerate(found):
            if number in heirs:
                label.name = self.labels[heirs[number]].name
                self.labels[heirs[number]] = label
            else:
                self._append(label)
        self.count = count

    def _likest(self, found: Label, means: np.ndarray, folder: str) -> int | None:
        if not len(means):
            return None
        products = means @ found.mean
        cosines = products / np.maximum(np.sqrt(np.vecdot(means, means) * (found.mean @ found.mean)), 1e-6)
        least_elsewhere = _SAME_VOICE + _MORE_PER_DOUBLING * np.log2(max(len(means) / _FEW_LABELS, 1))
        anywhere = (products >= least_elsewhere) | (cosines >= _SURELY_SAME)
        near = np.flatnonzero(anywhere | (products >= _SAME_VOICE))
        fits = [n for n in near.tolist() if anywhere[n] or self.labels[n].folder == folder]
        return max(fits, key=cosines.__getitem__, default=None)

    def _append(self, label: Label) -> int:
        """With the folder's name in it, a label means one voice even where datasets are combined."""
        label.name = f"{label.folder.rpartition('/')[2] or 'speaker'}_{len(self.labels) + 1}"
        self.labels.append(label)
        return len(self.labels) - 1


def _stack(voices: Sequence[RecordingVoice] | Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([voice.mean for voice in voices], np.float32), np.array([voice.seconds for voice in voices])


def _labels(voices: Sequence[RecordingVoice], groups: np.ndarray) -> list[Label]:
    """With no names yet. Whoever speaks most comes first."""
    labels = [Label("", "", mean, float(seconds)) for mean, seconds in zip(*pool(*_stack(voices), groups), strict=True)]
    for voice, number in zip(voices, groups, strict=True):
        labels[number].folder = labels[number].folder or voice.folder
        labels[number].keys.append(voice.key)
    return sorted(labels, key=lambda label: -label.seconds)
