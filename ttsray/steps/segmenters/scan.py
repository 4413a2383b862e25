"""What the models hear in a recording, a part at a time: speech and level by frame, and the voice of each window."""

import io
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ttsray.audio.decode import AudioRef, Header, iter_blocks
from ttsray.audio.measure import check_finite
from ttsray.audio.resample import resample
from ttsray.nets.shapes import EMBEDDING_WIDTH, RATE
from ttsray.steps.segmenters.pauses import FRAME_S, find_runs

PART = 7500
"""Frames: four minutes."""

_SAMPLES = round(FRAME_S * RATE)
_WARM_UP = 125  # frames before a part, by which the detector's state has settled
_WINDOW = 50
_BLOCK_S = 10


class Scan(NamedTuple):
    speech: np.ndarray
    levels_db: np.ndarray
    windows: np.ndarray
    """``[windows, 2]``: they tile the speech."""
    embeddings: np.ndarray

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), **self._asdict())
        return file.getvalue()

    @classmethod
    def joined(cls, parts: Iterable[bytes]) -> Self:
        arrays = [dict(np.load(io.BytesIO(part))) for part in parts]
        return cls(*(np.concatenate([own[name] for own in arrays]) for name in cls._fields))


def count_parts(header: Header) -> int:
    """The last one takes the remainder."""
    return max(round(header.duration_s / FRAME_S / PART), 1)


def read_wave(ref: AudioRef, header: Header, start: int, end: int | None) -> np.ndarray:
    """These frames at 16 kHz."""
    offset_s = ref.start_s or 0
    end_s = ref.end_s if end is None or end * FRAME_S >= header.duration_s else offset_s + end * FRAME_S
    span = ref._replace(start_s=offset_s + start * FRAME_S, end_s=end_s)
    samples = np.concatenate([np.zeros(0, np.float32), *iter_blocks(span, _BLOCK_S * header.sample_rate)])
    check_finite(samples.min(initial=0), samples.max(initial=0))
    return resample(samples, header.sample_rate, RATE)


def scan_part(
    ref: AudioRef,
    header: Header,
    part: int,
    detect: Callable[[np.ndarray], np.ndarray],
    embed: Callable[[Sequence[np.ndarray], np.ndarray], np.ndarray],
) -> Scan:
    first, is_last = part * PART, part + 1 == count_parts(header)
    lead = min(first, _WARM_UP)
    wave = read_wave(ref, header, first - lead, None if is_last else first + PART)
    frames = lead + PART if not is_last else max(math.ceil(len(wave) / _SAMPLES), lead + 1)
    wave = np.pad(wave[: frames * _SAMPLES], (0, max(frames * _SAMPLES - len(wave), 0)))
    speech, by_frame = detect(wave)[lead:].astype(np.float16), wave.reshape(-1, _SAMPLES)[lead:]
    levels_db = 10 * np.log10(np.vecdot(by_frame, by_frame) / _SAMPLES + 1e-10)

    runs, windows, waves = find_runs(speech), [], []
    for start, end in runs.tolist():
        edges = np.linspace(start, end, max(round((end - start) / _WINDOW + 0.2), 1) + 1).round().astype(int)
        for left, right in itertools.pairwise(edges):
            heard = max(min((left + right - _WINDOW) // 2, end - _WINDOW), start)
            windows.append((first + left, first + right))
            waves.append(by_frame[heard : min(heard + _WINDOW, end)].ravel())
    embeddings = np.nan_to_num(embed(waves, _background(by_frame, runs))) if waves else np.zeros((0, EMBEDDING_WIDTH))
    places = np.array(windows, np.int32).reshape(-1, 2)
    return Scan(speech, levels_db.astype(np.float16), places, embeddings.astype(np.float16))


def _background(by_frame: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """What sounds under the speech: the quieter half of its short pauses. A long one may hold an interlude."""
    pauses = [by_frame[start:end] for start, end in runs.ravel()[1:-1].reshape(-1, 2) if end - start < _WINDOW]
    frames = np.concatenate([np.zeros((1, _SAMPLES), np.float32), *pauses])
    energies = np.vecdot(frames, frames)
    return frames[energies <= np.median(energies)].ravel()
