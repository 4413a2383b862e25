"""Which items share a speaker, and the draw of another clip to take a prompt from."""

import functools
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Speakers(NamedTuple):
    member: np.ndarray
    """The indices, sorted by speaker."""
    start: np.ndarray
    """For each index, where its speaker starts in ``member``."""
    size: np.ndarray
    """For each index, its speaker's number of clips."""

    @classmethod
    def of(cls, labels: pa.ChunkedArray, positions: np.ndarray, one_speaker: bool) -> Self:
        """An item's label is at its position. One with no label stands alone, unless ``one_speaker`` joins them."""
        labels = labels.cast(pa.string())
        codes = pc.index_in(labels, value_set=pc.unique(labels)).to_numpy()[positions]
        counts = np.bincount(codes)
        sizes = counts[codes]
        if not one_speaker:
            sizes[labels.is_null().to_numpy()[positions]] = 1
        return cls(np.argsort(codes, kind="stable"), (np.cumsum(counts) - counts)[codes], sizes)

    def partner(self, index: int, draw: int) -> int:
        """Another clip of the speaker, chosen by a random number. A lone clip is its own partner."""
        if not self.has_partner(index):
            return index
        start = int(self.start[index])
        return _another(self.member[start : start + int(self.size[index])], index, draw)

    def has_partner(self, index: int) -> bool:
        return bool(self.size[index] > 1)


class SpeakersAmong:
    """Prefers partners among some indices: those of a window, which are on the local disk."""

    def __init__(self, speakers: Speakers, indices: np.ndarray) -> None:
        self._speakers, self._indices = speakers, indices

    @functools.cached_property
    def _by_speaker(self) -> tuple[np.ndarray, np.ndarray]:
        speaker_of = self._speakers.start[self._indices]
        order = np.argsort(speaker_of, kind="stable")
        return speaker_of[order], self._indices[order]

    def partner(self, index: int, draw: int) -> int:
        speaker_of, members = self._by_speaker
        speaker = self._speakers.start[index]
        near = members[speaker_of.searchsorted(speaker) : speaker_of.searchsorted(speaker, side="right")]
        if len(near) > 1 and self._speakers.has_partner(index):
            return _another(near, index, draw)
        return self._speakers.partner(index, draw)


def _another(members: np.ndarray, index: int, draw: int) -> int:
    partner = int(members[draw % (len(members) - 1)])
    return int(members[-1]) if partner == index else partner
