"""The section ``audio`` of a recipe: which clips a source's row gives, and how each is read."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from ttsray.audio.decode import AudioRef, Header
from ttsray.audio.resample import resample
from ttsray.core.columns import Column
from ttsray.steps.step import Files, Part

DURATION = Column("duration_s", "float64", role="measure")
"""Every segmenter's first column."""


class Cut(NamedTuple):
    """One clip of a row. The offset counts from the start of the row's own span."""

    offset_s: float
    duration_s: float
    reason: str | None = None
    detail: str | None = None
    name: str | None = None
    """What follows the recording's id in the clip's. By default, its number."""
    notes: bytes | None = None
    """What a ``ModelSegmenter`` learned of the clip."""
    channel: int | None = None
    """Where the recording's channels are cut apart."""


def name_by_times(start_s: float, end_s: float) -> str:
    """In hundredths of a second, so that a clip that is cut elsewhere has another id."""
    return f"{round(start_s * 100):07}_{round(end_s * 100):07}"


class Sound(NamedTuple):
    samples: np.ndarray
    """Mono float32."""
    rate: int


class Clip(NamedTuple):
    source: Sound
    """As the file holds it."""
    sound: Sound
    """As steps are to hear it."""
    values: dict[str, Any]
    """For the segmenter's own columns."""


Cutter = Callable[[AudioRef, Header], list[Cut]]
"""A row's clips, at least one, the rejected ones included. Raises ``Rejection`` for the row as a whole."""


class Segmenter(Part):
    version = 2

    splits: ClassVar[bool] = False
    """Whether a row is a recording that gives many clips. Finding them then takes a pass over its samples."""

    zero_crossings: ClassVar[int] = 6
    """Of the filter that resamples clips for steps. 6 is torchaudio's default."""

    not_in_cuts: ClassVar[Collection[str]] = ()
    """Settings that can change while the remembered cuts stay."""

    def annotations(self) -> pa.Schema:
        """Columns that come with the cuts. Steps take them as the source's own."""
        return pa.schema([])

    def load(self, files: Files, device: str) -> Cutter:
        """Once per worker, on the CPU. The files decide only the cuts, so they are in no fingerprint."""
        raise NotImplementedError

    def read(self, ref: AudioRef, cut: Cut) -> Clip:
        """Decode one clip. Raises ``Rejection``."""
        raise NotImplementedError

    @property
    def shortest_s(self) -> float:
        """Of a clip that is left beside one that the user corrected."""
        return float(getattr(self, "min_duration_s", 0))

    def is_one_voice(self, notes: Sequence[bytes]) -> bool:
        """Whether cuts with these notes may be parts of one clip."""
        return True

    def without_limits(self) -> Self:
        """What reads a clip that the user lets in."""
        return self

    @classmethod
    def at_rate(cls, sound: Sound, rate: int) -> np.ndarray:
        return resample(*sound, rate, zero_crossings=cls.zero_crossings)


ScansByChannel = Mapping[int | None, Mapping[int, bytes]]
"""For each of a recording's ``scanned_channels``, the scans of some parts."""


class Scanner(Protocol):
    def scan(self, ref: AudioRef, header: Header, part: int) -> bytes:
        """What the cutter needs to know of one part of a recording."""
        ...

    def __call__(self, ref: AudioRef, header: Header, scans: ScansByChannel | None = None) -> list[Cut]:
        """The parts that ``scans`` lacks are scanned here."""
        ...


class ModelSegmenter(Segmenter):
    """Its models go over a recording in parts, which several workers can share, and it labels clips across recordings.

    The tables of clips hold whole recordings, with ``_notes``. The history is kept with the dataset for the next run.
    """

    splits = True
    history_name: ClassVar[str]

    def count_parts(self, header: Header) -> int:
        raise NotImplementedError

    def scanned_channels(self, ref: AudioRef, header: Header) -> Sequence[int | None]:
        """Several, if they are cut apart. Otherwise ``ref.channel``."""
        raise NotImplementedError

    def load(self, files: Files, device: str) -> Scanner:
        raise NotImplementedError

    def survey(self, clips: pa.Table, history: bytes | None) -> Any:
        """A summary of what the history lacks for these clips."""
        raise NotImplementedError

    def learn(self, surveys: Iterable[Any], history: bytes | None) -> bytes:
        raise NotImplementedError

    def annotate(self, clips: pa.Table, history: bytes) -> pa.Table:
        """The clips with their annotations."""
        raise NotImplementedError
