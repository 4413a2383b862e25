"""What the models hear in a recording, a part at a time: speech, level and turns by frame, and voices."""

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
from ttsray.steps.segmenters.turns import Turns, hear_turns

PART = 7500
"""Frames: four minutes."""

_SAMPLES = round(FRAME_S * RATE)
_MARGIN = 125  # frames on each side of a part: the detector's state settles, and a turn is heard in its context
_WINDOW = 50
_BLOCK_S = 10


class Scan(NamedTuple):
    speech: np.ndarray
    levels_db: np.ndarray
    windows: np.ndarray
    """``[windows, 2]``: they tile the speech."""
    embeddings: np.ndarray
    turns: Turns

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), *self[:-1], *self.turns)
        return file.getvalue()

    @classmethod
    def joined(cls, parts: Iterable[bytes]) -> Self:
        by_part = [list(np.load(io.BytesIO(part)).values()) for part in parts]
        speech, levels_db, windows, embeddings, *turns = map(np.concatenate, zip(*by_part, strict=True))
        return cls(speech, levels_db, windows, embeddings, Turns(*turns))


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
    segment: Callable[[np.ndarray], np.ndarray],
) -> Scan:
    first, is_last = part * PART, part + 1 == count_parts(header)
    lead = min(first, _MARGIN)
    wave = read_wave(ref, header, first - lead, None if is_last else first + PART + _MARGIN)
    frames = max(math.ceil(len(wave) / _SAMPLES), lead + (1 if is_last else PART))
    wave = np.pad(wave, (0, frames * _SAMPLES - len(wave)))
    own = slice(lead, frames if is_last else lead + PART)
    speech, by_frame = detect(wave).astype(np.float16), wave.reshape(-1, _SAMPLES)
    turns = hear_turns(by_frame, find_runs(speech), segment).within(own, first - lead)
    speech, by_frame = speech[own], by_frame[own]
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
    return Scan(speech, levels_db.astype(np.float16), places, embeddings.astype(np.float16), turns)


def _background(by_frame: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """What sounds under the speech: the quieter half of its short pauses. A long one may hold an interlude."""
    pauses = [by_frame[start:end] for start, end in runs.ravel()[1:-1].reshape(-1, 2) if end - start < _WINDOW]
    frames = np.concatenate([np.zeros((1, _SAMPLES), np.float32), *pauses])
    energies = np.vecdot(frames, frames)
    return frames[energies <= np.median(energies)].ravel()
