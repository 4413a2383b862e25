"""Read a dataset's clips again from the corpus, and make sure that they are the audio that was prepared."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ttsray.audio.decode import AudioRef, decode
from ttsray.audio.ffmpeg import GRID_S
from ttsray.audio.measure import hash_of
from ttsray.audio.resample import resample
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS

_OWN_COLUMNS = ("sample_rate", "audio_hash", "duration_s", "rms_db", "peak")
COLUMNS = (*AUDIO_REF_COLUMNS, *_OWN_COLUMNS)

_STRETCH_S = GRID_S
_ZERO_CROSSINGS = 64  # a trainer learns this waveform, so it gets a steeper filter than tokenizers do
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".w64")
_ROUNDING = 1e-4
"""By this share a lossy file's levels may differ on another processor, or with another build of the decoder."""
_REDRAWN = 2.5e-3
"""AAC and Opus decoders draw noise, so a span's samples depend on where decoding began. Its levels hardly do."""
_PEAK_FACTOR = 20


class StoredClip(NamedTuple):
    """Where a row's audio lies, and what ``prepare`` measured there."""

    ref: AudioRef
    rate: int
    audio_hash: str
    duration_s: float
    rms_db: float
    peak: float

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        return cls(AudioRef._make(row[name] for name in AUDIO_REF_COLUMNS), *(row[name] for name in _OWN_COLUMNS))

    @property
    def stretch(self) -> tuple[str, str | None, int | None, int]:
        """Clips with the same value are best read together."""
        return self.ref.location, self.ref.member, self.ref.channel, int((self.ref.start_s or 0) // _STRETCH_S)

    def read(self) -> np.ndarray:
        """Mono float32 at the file's own rate. Raises ``Rejection``."""
        return NeighbouringClips([self]).read(self)

    def at_rate(self, samples: np.ndarray, rate: int) -> np.ndarray:
        return resample(samples, self.rate, rate, zero_crossings=_ZERO_CROSSINGS)


class NeighbouringClips:
    """Neighbouring clips of one file, decoded in one go."""

    def __init__(self, clips: Sequence[StoredClip]) -> None:
        self._clip = clips[0]
        self._slack = 2 + self._clip.rate // 32_000
        spans = [_span(clip) for clip in clips]
        self._first = max(min(start for start, _ in spans) - self._slack, 0)
        self._last = max(stop for _, stop in spans) + self._slack

    @functools.cached_property
    def _samples(self) -> np.ndarray:
        whole = self._clip.ref._replace(start_s=None, end_s=None)
        try:
            samples, rate = decode(whole, self._first, self._last - self._first)
        except Rejection:  # perhaps for what lies between the clips. Each is then read alone, and gives its own reason
            return np.empty(0, np.float32)
        return samples if rate == self._clip.rate else samples[:0]

    def read(self, clip: StoredClip) -> np.ndarray:
        if clip.ref.start_s is not None or clip.ref.end_s is not None:
            start, stop = (frame - self._first for frame in _span(clip))
            # A slice's times lie on the grid of another rate, so its ends are known only to a few samples.
            for early, late in _shifts(self._slack):
                if _is_same(samples := self._samples[max(start + early, 0) : stop + late], clip):
                    return samples
            if stop - self._slack <= len(self._samples) and _is_alike(self._samples[start:stop], clip, _REDRAWN):
                return self._samples[start:stop]
        samples, rate = decode(clip.ref)
        is_as_long = abs(len(samples) - clip.duration_s * rate) < 1
        is_unchanged = _is_same(samples, clip) or (is_as_long and _is_alike(samples, clip, _ROUNDING))
        if rate != clip.rate or not is_unchanged:
            raise Rejection("audio_changed", f"{clip.ref.location} is not the audio that was prepared")
        return samples


def _span(clip: StoredClip) -> tuple[int, int]:
    start = round((clip.ref.start_s or 0) * clip.rate)
    length = round(clip.duration_s * clip.rate)
    return start, start + length


@functools.cache
def _shifts(slack: int) -> list[tuple[int, ...]]:
    return sorted(itertools.product(range(-slack, slack + 1), repeat=2), key=lambda pair: max(map(abs, pair)))


def _is_same(samples: np.ndarray, clip: StoredClip) -> bool:
    return hash_of(samples, clip.rate) == clip.audio_hash


def _is_alike(samples: np.ndarray, clip: StoredClip, share: float) -> bool:
    if (clip.ref.member or clip.ref.location).lower().endswith(_LOSSLESS) or not len(samples):
        return False
    rms, peak = math.sqrt(np.mean(np.square(samples, dtype=np.float64))), np.abs(samples).max()
    is_as_loud = math.isclose(rms, 10 ** (clip.rms_db / 20), rel_tol=share)
    return is_as_loud and math.isclose(peak, clip.peak, rel_tol=_PEAK_FACTOR * share)
