"""The section ``audio`` of a recipe: which clips a source's row gives, and how each is read."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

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

    def load(self, files: Files, device: str) -> Cutter:
        """Once per worker, on the CPU."""
        raise NotImplementedError

    def read(self, ref: AudioRef, cut: Cut) -> Clip:
        """Decode one clip. Raises ``Rejection``."""
        raise NotImplementedError

    @classmethod
    def at_rate(cls, sound: Sound, rate: int) -> np.ndarray:
        return resample(*sound, rate, zero_crossings=cls.zero_crossings)
