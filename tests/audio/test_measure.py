from pathlib import Path

import numpy as np
import pytest
import soundfile

import ttsray
from ttsray.audio.measure import check_sound, measure
from ttsray.core.errors import Rejection

RATE = 22050


def sound(seconds=2.0):
    noise = np.random.default_rng(0).normal(size=int(seconds * RATE))
    smooth = np.convolve(noise, np.hanning(15), "same")
    return (smooth / np.abs(smooth).max()).astype(np.float32)


def test_levels_and_silences():
    samples = np.concatenate([np.zeros(RATE // 2), -0.3 * sound(), 1e-4 * sound(1.25)]).astype(np.float32)
    values = measure(samples, RATE)
    assert values["sample_rate"] == RATE
    assert values["peak"] == pytest.approx(0.3)
    assert values["rms_db"] == pytest.approx(20 * np.log10(np.sqrt(np.mean(samples.astype(float) ** 2))), abs=1e-3)
    assert values["leading_silence_s"] == pytest.approx(0.5, abs=0.02)
    assert values["trailing_silence_s"] == pytest.approx(1.25, abs=0.02)


@pytest.mark.parametrize("gain", [1.0, 0.02])
def test_speaking_time_leaves_out_pauses_room_noise_and_clicks(gain):
    room = 0.03 * sound(1.0)
    samples = gain * np.concatenate([room, sound(1.0), room, room, sound(0.5), room])
    samples[1000:1300] = 1
    # A click counts as a frame of its own, and each of the two pauses as 0.1 s.
    assert measure(samples, RATE)["speaking_s"] == pytest.approx(1.5 + 0.02 + 0.2, abs=0.03)


@pytest.mark.parametrize("name", ["lj_5", "john_6", "cori_7"])
@pytest.mark.parametrize(("over_db", "noise_s"), [(15, 0.2), (25, 0.2), (35, 0.8)])
def test_one_loud_noise_does_not_make_the_speech_count_as_pause(name, over_db, noise_s):
    speech, rate = soundfile.read(Path(ttsray.__file__).parent / "sample" / "audio" / f"{name}.flac", dtype="float32")
    noisy, noise = speech.copy(), sound(noise_s)
    noisy[rate : rate + len(noise)] += noise * np.abs(speech).max() * 10 ** (over_db / 20)
    clean, measured = measure(speech, rate), measure(noisy, rate)
    assert measured["speaking_s"] == pytest.approx(clean["speaking_s"], rel=0.15)
    assert measured["trailing_silence_s"] == pytest.approx(clean["trailing_silence_s"], abs=0.15)


@pytest.mark.parametrize("count", [2, 440, 441, 8192, 8193])
def test_short_clips_without_silence(count):
    values = measure(np.resize(np.float32([0.5, -0.5]), count), RATE)
    assert values["rms_db"] == pytest.approx(-6.0206, abs=1e-3)
    assert values["leading_silence_s"] == values["trailing_silence_s"] == 0
    assert values["speaking_s"] == pytest.approx(count / RATE, abs=0.02)


@pytest.mark.parametrize("later_gain", [1.0, 0.4])
def test_clipping_is_found_even_if_scaled_down_afterwards(later_gain):
    loud = 3 * sound()
    share = measure(np.clip(loud, -1, 1) * later_gain, RATE)["clipped_share"]
    assert share == pytest.approx(np.mean(np.abs(loud) >= 1), rel=0.02)


def test_a_normalised_peak_or_a_pure_tone_is_not_clipping():
    tone = np.round(16000 * np.sin(2 * np.pi * 220 * np.arange(RATE) / RATE)) / 32768
    assert measure(sound(), RATE)["clipped_share"] == 0
    assert measure(tone.astype(np.float32), RATE)["clipped_share"] == 0


def test_hash_follows_the_samples_and_the_rate():
    changed = sound()
    changed[-1] += 1e-4
    clips = [(sound(), RATE), (np.repeat(sound(), 2)[::2], RATE), (changed, RATE), (sound(), 16000)]
    first, same, *others = (measure(*clip)["audio_hash"] for clip in clips)
    assert first == same
    assert first not in others


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(500), np.full(500, 0.2), 5e-5 * sound()])
def test_silence_is_rejected(samples):
    with pytest.raises(Rejection) as caught:
        check_sound(samples.astype(np.float32))
    assert caught.value.reason == "silent"


def test_a_quiet_clip_is_kept():
    check_sound(1e-3 * sound())
    assert measure(1e-3 * sound(), RATE)["peak"] == pytest.approx(1e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("position", [0, 20_000, -1])
def test_non_finite_samples_are_rejected(value, position):
    samples = sound()
    samples[position] = value
    with pytest.raises(Rejection) as caught:
        check_sound(samples)
    assert caught.value.reason == "not_finite"
