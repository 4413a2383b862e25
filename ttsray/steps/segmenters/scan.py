"""What the models hear in a recording, a part at a time: speech, level, turns and sentences by frame, and voices."""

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
from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits, find_runs, pauses_between
from ttsray.steps.segmenters.sentences import Punctuate, hear_sentence_ends
from ttsray.steps.segmenters.turns import Turns, hear_turns

PART = 7500
"""Frames: four minutes."""

_SAMPLES = round(FRAME_S * RATE)
_MARGIN = 125  # frames on each side of a part: the detector's state settles, and a turn is heard in its context
_WINDOW = 50
_BLOCK_S = 10

_Embed = Callable[[Sequence[np.ndarray], np.ndarray], np.ndarray]


class ScanModels(NamedTuple):
    detect: Callable[[np.ndarray], np.ndarray]
    embed: _Embed
    segment: Callable[[np.ndarray], np.ndarray]
    punctuate: Punctuate | None


class Scan(NamedTuple):
    speech: np.ndarray
    levels_db: np.ndarray
    windows: np.ndarray
    """``[windows, 2]``: they tile the speech."""
    embeddings: np.ndarray
    sentence_ends: np.ndarray
    """By frame: how likely a sentence ends there. NaN where Whisper did not listen."""
    turns: Turns

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, *self[:-1], *self.turns)
        return file.getvalue()

    @classmethod
    def joined(cls, parts: Iterable[bytes]) -> Self:
        by_part = [list(np.load(io.BytesIO(part)).values()) for part in parts]
        speech, levels_db, windows, embeddings, sentence_ends, *turns = map(np.concatenate, zip(*by_part, strict=True))
        return cls(speech, levels_db, windows, embeddings, sentence_ends, Turns(*turns))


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


def scan_part(ref: AudioRef, header: Header, part: int, models: ScanModels, limits: CutLimits) -> Scan:
    first, is_last = part * PART, part + 1 == count_parts(header)
    lead = min(first, _MARGIN)
    wave = read_wave(ref, header, first - lead, None if is_last else first + PART + _MARGIN)
    frames = max(math.ceil(len(wave) / _SAMPLES), lead + (1 if is_last else PART))
    wave = np.pad(wave, (0, frames * _SAMPLES - len(wave)))
    own = slice(lead, frames if is_last else lead + PART)
    by_frame = wave.reshape(-1, _SAMPLES)

    speech = models.detect(wave).astype(np.float16)
    runs = find_runs(speech)
    levels_db = 10 * np.log10(np.vecdot(by_frame, by_frame) / _SAMPLES + 1e-10)
    turns = hear_turns(by_frame, runs, models.segment).within(own, first - lead)
    ends = hear_sentence_ends(by_frame, levels_db, runs, own, limits, models.punctuate)
    windows, embeddings = _hear_voices(by_frame[own], find_runs(speech[own]), models.embed)
    return Scan(speech[own], levels_db[own].astype(np.float16), first + windows, embeddings, ends[own], turns)


def _hear_voices(by_frame: np.ndarray, runs: np.ndarray, embed: _Embed) -> tuple[np.ndarray, np.ndarray]:
    """Windows that tile the runs, and the embedding of the speech around each."""
    windows, waves = [], []
    for start, end in runs.tolist():
        count = max(round((end - start) / _WINDOW + 0.2), 1)
        for left, right in itertools.pairwise(np.linspace(start, end, count + 1).round().astype(int)):
            heard = max(min((left + right - _WINDOW) // 2, end - _WINDOW), start)
            windows.append((left, right))
            waves.append(by_frame[heard : min(heard + _WINDOW, end)].ravel())
    embeddings = np.nan_to_num(embed(waves, _background(by_frame, runs))) if waves else np.zeros((0, EMBEDDING_WIDTH))
    return np.array(windows, np.int32).reshape(-1, 2), embeddings.astype(np.float16)


def _background(by_frame: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """What sounds under the speech: the quieter half of its short pauses. A long one may hold an interlude."""
    pauses = [by_frame[start:end] for start, end in pauses_between(runs) if end - start < _WINDOW]
    frames = np.concatenate([np.zeros((1, _SAMPLES), np.float32), *pauses])
    energies = np.vecdot(frames, frames)
    return frames[energies <= np.median(energies)].ravel()
