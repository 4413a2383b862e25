"""Recordings joined from the demo's clips, with where each sentence sounds."""

from typing import NamedTuple

import numpy as np
import soundfile

from tests.speech_models import SAMPLE, sample_clips

RATE = 16_000
TEXTS = [line.split("|")[1] for line in (SAMPLE / "metadata.csv").read_text().splitlines()[1:9]]


class Sentence(NamedTuple):
    voice: str
    text: str
    start_s: float
    end_s: float


def record(path, *parts, pause_s=0.9):
    """A part is the name of a clip, such as ``lj_3``, or an array."""
    waves, sentences = [np.zeros(RATE // 2)], []
    for part in parts:
        if isinstance(part, str):
            voice, number = part.split("_")
            part = sample_clips()[voice, number]
            loud = sum(map(len, waves)) + np.flatnonzero(np.abs(part) > 0.03 * np.abs(part).max())
            sentences.append(Sentence(voice, TEXTS[int(number) - 1], loud[0] / RATE, loud[-1] / RATE))
        waves += [part, np.zeros(round(pause_s * RATE))]
    wave = np.concatenate(waves)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.8 * wave + np.random.default_rng(0).normal(0, 3e-4, len(wave)), RATE)
    return sentences


def heard_in(sentences, start_s, end_s):
    """None may be cut."""
    own = [each for each in sentences if each.start_s < end_s and start_s < each.end_s]
    assert own and start_s <= own[0].start_s and own[-1].end_s <= end_s
    return own
