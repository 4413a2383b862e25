"""The work of a task: from the corpus's audio to 16-bit WAV files."""

import functools
import wave
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from ttsray.audio.loudness import gain_to
from ttsray.audio.stored import NeighbouringClips, StoredClip
from ttsray.core import storage
from ttsray.core.batching import runs
from ttsray.core.errors import Rejection, UsageError
from ttsray.targets.export.record import RECORD_NAME
from ttsray.targets.export.staging import Staged, stage

VERSION = 1
"""Raise it when a clip would get other samples."""

_FULL_SCALE = 32_768
_CEILING = 0.98
_NOTABLY_QUIETER = 0.9


class WavFile(NamedTuple):
    """One that is to be written."""

    name: str
    id: str
    source: StoredClip
    trim_s: tuple[float, float]
    rate: int
    key: str


Job = list[list[WavFile]]
"""Each inner list comes from one stretch of a source's file, which is decoded once."""


def in_jobs(wavs: Iterable[WavFile], job_s: float) -> Iterator[Job]:
    """The clips of a source's file stay together, in order of time, and those files keep their stored order."""
    files: dict[object, dict[int, list[WavFile]]] = {}
    for wav in wavs:
        *file, stretch = wav.source.stretch
        files.setdefault(tuple(file), {}).setdefault(stretch, []).append(wav)
    in_order = []
    for stretches in files.values():
        in_order += [stretches[number] for number in sorted(stretches)]
    return runs(in_order, lambda stretch: sum(wav.source.duration_s for wav in stretch), job_s)


def cut(to: str, loudness: float | None, job: Job) -> dict[str, Staged | Rejection]:
    """By the files' names."""
    if not storage.stat(f"{to}/{RECORD_NAME}"):
        raise UsageError(f"A worker cannot see {to}. Give a --to that all nodes share.")
    outcomes: dict[str, Staged | Rejection] = {}
    for wavs in job:
        stretch = NeighbouringClips([wav.source for wav in wavs])
        for wav in wavs:
            try:
                samples = stretch.read(wav.source)
            except Rejection as rejection:
                outcomes[wav.name] = Rejection(rejection.reason, rejection.detail)  # its traceback holds audio
                continue
            start, end = (round(seconds * wav.source.rate) for seconds in wav.trim_s)
            samples = wav.source.at_rate(samples[start : len(samples) - end], wav.rate)
            pcm, note = _levelled(samples, wav.rate, loudness)
            temporary, file = stage(f"{to}/{wav.name}", functools.partial(_write_wav, pcm, wav.rate))
            outcomes[wav.name] = Staged(temporary, file._replace(key=wav.key, frames=len(pcm), note=note))
    return outcomes


def _levelled(samples: np.ndarray, rate: int, loudness: float | None) -> tuple[np.ndarray, str]:
    """A clip that would not fit in 16 bits is turned down as a whole."""
    wanted = gain = 1.0 if loudness is None else gain_to(samples, rate, loudness)
    low, high = float(samples.min()), float(samples.max())
    if low * gain < -1 or round(high * gain * _FULL_SCALE) >= _FULL_SCALE:
        gain = _CEILING / max(high, -low)
    scaled = samples * np.float32(gain * _FULL_SCALE)
    is_short = loudness is not None and gain < _NOTABLY_QUIETER * wanted
    note = f"quieter than {loudness:g} LUFS, at which the peaks would clip" if is_short else ""
    return np.rint(scaled, out=scaled).clip(None, _FULL_SCALE - 1, out=scaled).astype("<i2"), note


def _write_wav(pcm: np.ndarray, rate: int, file: BinaryIO) -> None:
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, len(pcm), "NONE", ""))
        wav.writeframes(pcm.data)
