"""Labels for voices across recordings. A voice keeps its label as recordings come and go, and no other gets it."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
_BY_DEFAULT = 1e-3  # a voice that is like no label stays with its group
_COUNT = "count"  # in the file's metadata, before each place


class RecordingVoice(NamedTuple):
    """One voice in one recording, or a part of it where the user counts the speakers."""

    folder: str
    mean: np.ndarray
    seconds: float
    place: str = ""
    """The recording or folder whose count of speakers covers it. The empty one stands for all others."""
    recording: str | None = None
    """Two voices of one recording are two people, unless they are such parts."""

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

    def take_in(self, other: "Label") -> None:
        seconds = self.seconds + other.seconds
        self.mean = (self.mean * self.seconds + other.mean * other.seconds) / seconds
        self.seconds = seconds
        self.keys += other.keys


@dataclass
class History:
    labels: list[Label]
    counts: dict[str, int] = field(default_factory=dict)
    """The numbers of speakers that the labels were last fitted to, by place."""

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Self:
        if data is None:
            return cls([])
        table = pq.read_table(io.BytesIO(data))
        rows = table.drop_columns("mean").to_pylist()
        means = table["mean"].to_numpy() if rows else []
        labels = [Label(**row, mean=mean) for row, mean in zip(rows, means, strict=True)]
        counts = {key.decode().removeprefix(_COUNT): int(value) for key, value in table.schema.metadata.items()}
        return cls(labels, {place: count for place, count in counts.items() if count})

    def to_bytes(self) -> bytes:
        types = [pa.string(), pa.string(), pa.list_(pa.float32()), pa.float64(), pa.list_(pa.int64())]
        counts = {_COUNT + place: str(count) for place, count in sorted(({"": 0} | self.counts).items())}
        schema = pa.schema(zip(Label.__annotations__, types, strict=True), counts)
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(list(map(vars, self.labels)), schema), file)
        return file.getvalue()

    def names(self) -> dict[int, str]:
        """By ``RecordingVoice.key``."""
        return {key: label.name for label in self.labels for key in label.keys}

    def update(self, voices: Sequence[RecordingVoice], counts: Mapping[str, int]) -> None:
        """Takes all voices if the counts have changed, and else at least the new ones.

        A count describes the recordings that were there when it was given. Later ones may bring other people, so they
        are compared with the labels, and never forced into that number.
        """
        for place in sorted({voice.place for voice in voices}):
            count = counts.get(place)
            lost_its_count = not count and not self.counts.keys() <= counts.keys()
            if count != self.counts.get(place) or lost_its_count:
                self._regroup([voice for voice in voices if voice.place == place], count)
        names = self.names()
        if counts != self.counts:
            self._measure_labels([voice for voice in voices if voice.key in names])
        self.counts = dict(counts)
        self._add([voice for voice in voices if voice.key not in names])

    def _add(self, new: Sequence[RecordingVoice]) -> None:
        """Each group of a folder's new voices joins the label that it is like, or gets its own."""
        if not new:
            return
        by_folder = dict[str, list[RecordingVoice]]()
        for voice in new:
            by_folder.setdefault(voice.folder, []).append(voice)
        room = np.zeros((len(self.labels) + len(new), len(new[0].mean)), np.float32)
        if self.labels:
            room[: len(self.labels)] = _stack(self.labels)[0]
        present = defaultdict[str | None, list[int]](list)  # the labels of each recording's voices
        for voices in by_folder.values():
            for members in _groups(voices, group(*_stack(voices), _SAME_VOICE)):
                self._add_group(members, room, present)

    def _add_group(
        self, voices: Sequence[RecordingVoice], room: np.ndarray, present: defaultdict[str | None, list[int]]
    ) -> None:
        """The group may hold people who sound alike, and whom a count or their turns in one recording told apart.

        ``room`` has the labels' means, and rows to spare.
        """
        known = self._likeness(_label(voices), room[: len(self.labels)])
        home = int(known.argmax()) if known.any() else len(self.labels)
        first = 0 if known.any() else home
        for voice in sorted(voices, key=lambda voice: -voice.seconds):
            part = _label([voice])
            likeness = self._likeness(part, room[: len(self.labels)])
            likeness[:first] = 0  # a new person's voice may be like an old label by chance
            likeness[home : home + 1] += _BY_DEFAULT
            likeness[present[voice.recording]] = 0
            number = int(likeness.argmax()) if likeness.any() else len(self.labels)
            if number < len(self.labels):
                self.labels[number].take_in(part)
            else:
                self._append(part)
            room[number] = self.labels[number].mean
            if voice.recording and voice.place not in self.counts:
                present[voice.recording].append(number)

    def _regroup(self, voices: Sequence[RecordingVoice], count: int | None) -> None:
        """Group these voices anew. A group takes over a label only if it had that label, or sounds like it."""
        from scipy.optimize import linear_sum_assignment

        if count:
            found = list(map(_label, _groups(voices, split(*_stack(voices), count))))
        else:
            fresh = History([])
            fresh._add(voices)
            found = fresh.labels
        heirs = {}
        if self.labels:
            means, numbers = _stack(self.labels)[0], self._numbers()
            likeness = np.array([self._likeness(label, means) for label in found])
            for own, label in zip(likeness, found, strict=True):
                had = [numbers[key] for key in label.keys if key in numbers]
                own[had] = unit(means[had]) @ unit(label.mean)
            pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
            heirs = {heir: self.labels[number] for heir, number in pairs if likeness[heir, number] > 0}
        moved = {voice.key for voice in voices}
        for label in self.labels:
            label.keys = [key for key in label.keys if key not in moved]
        for number, label in enumerate(found):
            if number in heirs:
                heirs[number].keys += label.keys
            else:
                self._append(label)

    def _measure_labels(self, voices: Sequence[RecordingVoice]) -> None:
        """A label with no voice at present stays as it was, for when that person returns."""
        numbers = self._numbers()
        for members in _groups(voices, np.array([numbers[voice.key] for voice in voices])):
            label, now = self.labels[numbers[members[0].key]], _label(members)
            label.mean, label.seconds = now.mean, now.seconds

    def _numbers(self) -> dict[int, int]:
        return {key: number for number, label in enumerate(self.labels) for key in label.keys}

    def _likeness(self, found: Label, means: np.ndarray) -> np.ndarray:
        """The cosine with each label that may be the same person, and 0 for the others."""
        products = means @ found.mean
        cosines = products / np.maximum(np.sqrt(np.vecdot(means, means) * (found.mean @ found.mean)), 1e-6)
        least_elsewhere = _SAME_VOICE + _MORE_PER_DOUBLING * np.log2(max(len(means) / _FEW_LABELS, 1))
        fits = (products >= least_elsewhere) | (cosines >= _SURELY_SAME)
        for number in np.flatnonzero(products >= _SAME_VOICE).tolist():
            fits[number] |= self.labels[number].folder == found.folder
        return np.where(fits, cosines, 0)

    def _append(self, label: Label) -> None:
        """With the folder's name in it, a label means one voice even where datasets are combined."""
        label.name = f"{label.folder.rpartition('/')[2] or 'speaker'}_{len(self.labels) + 1}"
        self.labels.append(label)


def _stack(voices: Sequence[RecordingVoice] | Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([voice.mean for voice in voices], np.float32), np.array([voice.seconds for voice in voices])


def _groups(voices: Sequence[RecordingVoice], numbers: np.ndarray) -> list[list[RecordingVoice]]:
    """Whoever speaks most comes first."""
    groups = dict[int, list[RecordingVoice]]()
    for voice, number in zip(voices, numbers.tolist(), strict=True):
        groups.setdefault(number, []).append(voice)
    return sorted(groups.values(), key=lambda members: -sum(voice.seconds for voice in members))


def _label(voices: Sequence[RecordingVoice]) -> Label:
    """With no name yet."""
    (mean,), (seconds,) = pool(*_stack(voices), np.zeros(len(voices), int))
    return Label("", voices[0].folder, mean, float(seconds), [voice.key for voice in voices])
