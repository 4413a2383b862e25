"""The ``audio`` part of a recipe: which clips a row gives, and how each is loaded."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.audio.measure import MEASURE_COLUMNS, measure
from ttsray.audio.resample import resample
from ttsray.core.errors import Rejection
from ttsray.steps.step import ENCODER_RATE, Files, Part


class Cut(NamedTuple):
    """One clip of a row. The offset counts from the start of the row's own span."""

    offset_s: float
    duration_s: float
    reason: str | None = None
    detail: str | None = None


class Clip(NamedTuple):
    wave: np.ndarray
    """Mono float32 at ``ENCODER_RATE``."""

    values: dict[str, Any]
    """A value for each of the part's columns."""


class AudioPart(Part):
    version = 2

    splits: ClassVar[bool] = False
    """Whether a row is a recording that gives many clips. Finding them then takes a pass over its samples."""

    def cuts(self, ref: AudioRef) -> list[Cut]:
        """The row's clips, at least one, the rejected ones included. Raises ``Rejection`` for the row as a whole."""
        raise NotImplementedError

    def load(self, ref: AudioRef, cut: Cut) -> Clip:
        """Decode one clip. Raises ``Rejection``."""
        raise NotImplementedError


class WholeClips(AudioPart):
    """Each row is one clip."""

    not_fingerprinted = frozenset({"min_duration_s", "max_duration_s"})

    min_duration_s: float = Field(0.1, ge=0)
    max_duration_s: float = Field(600, gt=0, le=3600)

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"duration_s": pa.float64(), **MEASURE_COLUMNS}

    def cuts(self, ref: AudioRef) -> list[Cut]:
        duration_s = read_header(ref).duration_s
        self._check_length(duration_s)
        return [Cut(0.0, duration_s)]

    def load(self, ref: AudioRef, cut: Cut) -> Clip:
        samples, rate = decode(ref)
        duration_s = len(samples) / rate
        self._check_length(duration_s)  # a header may promise more than the file holds
        values = {"duration_s": duration_s, **measure(samples, rate)}
        return Clip(resample(samples, rate, ENCODER_RATE), values)

    def _check_length(self, duration_s: float) -> None:
        if duration_s < self.min_duration_s or duration_s == 0:
            raise Rejection("too_short", f"{duration_s:.3f} s, and audio.min_duration_s is {self.min_duration_s:g}")
        if duration_s > self.max_duration_s:
            raise Rejection("too_long", f"{duration_s:.1f} s, and audio.max_duration_s is {self.max_duration_s:g}")
