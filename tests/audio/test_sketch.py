"""The sample's three voices say the same eight sentences."""

import functools
import io
import itertools

import numpy as np
import pytest
import soundfile

from tests.speech_models import SAMPLE
from ttsray.audio.sketch import compare, find, sketch


@functools.cache
def clips():
    return [soundfile.read(path, dtype="float32") for path in sorted(SAMPLE.glob("audio/*"))]


def as_mp3(samples, rate):
    soundfile.write(file := io.BytesIO(), 0.3 * samples, rate, format="MP3")
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")


def at_half_the_rate(samples, rate):
    return np.fft.irfft(np.fft.rfft(samples)[: len(samples) // 4 + 1]), rate // 2


def with_hiss(samples, rate):
    return samples + np.random.default_rng(0).normal(0, samples.std() / 30, len(samples)), rate


@pytest.mark.parametrize("change", [as_mp3, at_half_the_rate, with_hiss])
def test_speech_is_known_again(change):
    assert {compare(sketch(*clip), *change(*clip)) for clip in clips()} == {"same"}


def test_trimmed_speech_is_shifted():
    assert {compare(sketch(samples, rate), samples[rate // 5 :], rate) for samples, rate in clips()} == {"shifted"}


def test_other_speech_is_other():
    sketches = [sketch(*clip) for clip in clips()]
    pairs = [(one, other) for one, other in itertools.permutations(range(24), 2) if (one - other) % 4 == 0]
    assert {compare(sketches[one], *clips()[other]) for one, other in pairs} == {"other"}


def test_speech_is_found_among_louder_speech_and_only_there():
    samples = np.concatenate([clip * (0.2 if number % 2 else 1) for number, (clip, _) in enumerate(clips()[:8])])
    assert find([sketch(*clip) for clip in clips()], samples, clips()[0][1]) == [True] * 8 + [False] * 16


def test_one_replaced_second_is_noticed():
    (samples, rate), (other, _) = clips()[7], clips()[6]
    edited = np.concatenate([samples[:rate], other[rate : 2 * rate], samples[2 * rate :]])
    assert compare(sketch(samples, rate), edited, rate) != "same"


@pytest.mark.parametrize("seconds", [0, 0.05, 0.3, 3])
def test_tones_and_scraps_are_never_known_again(seconds):
    times = np.arange(int(seconds * 8000)) / 8000
    low, high = (np.sin(2 * np.pi * hz * times) * (times % 1 < 0.6) for hz in (200, 220))
    assert compare(sketch(low, 8000), high, 8000) == "other"
