import subprocess
import tracemalloc

import numpy as np
import pydantic
import pytest
import scipy.signal
import soundfile
import torch
import torchaudio

from tests.audio.signals import needs_ffmpeg
from tests.voices import recording
from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.audio.silences import find_pieces
from ttsray.core.errors import Rejection
from ttsray.steps.segmenters.slices import Slices

# Seconds of pause and of voice in turn: every kind of gap, a tail that is too short, and a long pause at each end.
PLAN = (1.2, 4.1, 0.2, 3.0, 0.5, 2.0, 0.8, 3.45, 2.0, 0.1, 3.0, 1.5, 1.0)


def slices(**settings):
    return Slices(**settings)


def cuts_of(part, ref):
    return part.load({}, "cpu")(ref, read_header(ref))


def write(path, samples, rate):
    soundfile.write(path, samples, rate, subtype="FLOAT" if path.suffix == ".wav" else None)
    return AudioRef(str(path))


def pieces_frame_by_frame(levels, threshold):
    def quietest(first, last):
        return min(range(first, min(last + 1, len(levels))), key=lambda frame: levels[frame])

    removed, run, resumed = [], None, 0
    for frame, level in enumerate(levels):
        if level < threshold:
            run = frame if run is None else run
            continue
        if run is not None and ((run == 0 and frame > 33) or (frame - run >= 27 and frame - resumed >= 100)):
            if frame - run <= 33:
                left = right = quietest(run, frame)
            else:
                left, right = quietest(run, run + 33), quietest(frame - 33, frame)
                if frame - run <= 66:
                    middle = quietest(frame - 33, run + 33)
                    left, right = min(left, middle), max(right, middle)
            removed.append((left if run else 0, right))
            resumed = right
        run = None
    if run is not None and len(levels) - run >= 27:
        removed.append((quietest(run, run + 33), len(levels)))
    edges = [0, *np.ravel(removed).tolist(), len(levels)]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]


def resampled(samples, rate, target):
    transform = torchaudio.transforms.Resample(rate, target, lowpass_filter_width=64)
    return transform(torch.from_numpy(samples.astype(np.float32))).numpy()


def clips_in_memory(ref, target):
    """The whole recording at once, as (first sample, normalised clip)."""
    samples = resampled(*decode(ref), target)
    samples = scipy.signal.sosfilt(scipy.signal.butter(5, 48, "high", fs=target, output="sos"), samples)
    hop = round(0.015 * target)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 2 * hop), 4 * hop)[::hop]
    for first, last in pieces_frame_by_frame(np.sqrt(np.mean(frames**2, axis=1)), 10 ** (-42 / 20)):
        piece = samples[first * hop : last * hop]
        for start in range(0, len(piece), round(3.4 * target)):
            is_last = len(piece) - start <= 4 * target
            clip = piece[start:] if is_last else piece[start : start + round(3.7 * target)]
            yield first * hop + start, 0.675 * clip / np.abs(clip).max() + 0.25 * clip
            if is_last:
                break


def assert_equals_in_memory(ref, target, atol=3e-6):
    part = slices(sample_rate=target)
    cuts, expected = cuts_of(part, ref), list(clips_in_memory(ref, target))
    assert [(round(cut.offset_s * target), round(cut.duration_s * target)) for cut in cuts] == [
        (start, len(clip)) for start, clip in expected
    ]
    for cut, (_, waveform) in zip(cuts, expected, strict=True):
        assert cut.reason == ("too_short" if len(waveform) < 0.76 * target else None)
        if cut.reason is None:
            clip = part.read(ref, cut)
            wave = part.at_rate(clip.sound, 16000)
            assert clip.values["duration_s"] == cut.duration_s
            assert clip.values["waveform"].dtype == wave.dtype == np.float32
            np.testing.assert_allclose(clip.values["waveform"], waveform, rtol=0, atol=atol)
            np.testing.assert_allclose(wave, resampled(waveform, target, 16000), rtol=0, atol=atol)
    return cuts


def test_splitting_equals_the_rule_applied_frame_by_frame():
    rng = np.random.default_rng(0)
    for _ in range(300):
        runs = rng.choice([1, 5, 26, 27, 32, 33, 34, 50, 66, 67, 73, 100, 150], size=rng.integers(2, 12))
        loud = np.repeat((np.arange(len(runs)) + rng.integers(2)) % 2, runs)
        levels = loud + rng.integers(0, 40, len(loud)) / 100  # few values, so that there are ties
        assert find_pieces(levels, 0.5) == pieces_frame_by_frame(levels, 0.5)


@pytest.mark.parametrize(
    ("name", "rate", "target"),
    [("a.wav", 22050, 40000), ("a.flac", 48000, 32000), ("a.wav", 48000, 48000), ("a.mp3", 44100, 40000)],
)
def test_clip_by_clip_equals_the_whole_recording(tmp_path, name, rate, target):
    cuts = assert_equals_in_memory(write(tmp_path / name, recording(PLAN, rate) + 0.05, rate), target)
    assert sum(cut.reason is None for cut in cuts) >= 5


@needs_ffmpeg
@pytest.mark.parametrize("name", ["a.ogg", "a.opus", "a.m4a"])
def test_other_codecs_seek_to_the_same_samples(tmp_path, name):
    # AAC may leave noise for the decoder to make up, which then depends on where decoding began.
    options = ["-aac_pns", "0"] if name == "a.m4a" else []
    source = write(tmp_path / "source.wav", recording(PLAN[:7], 48000), 48000)
    subprocess.run(["ffmpeg", "-v", "error", "-i", source.location, *options, tmp_path / name], check=True)
    assert_equals_in_memory(AudioRef(str(tmp_path / name)), 40000)


def test_a_span_with_sound_at_both_ends(tmp_path):
    ref = write(tmp_path / "a.wav", recording((0, 12), 44100), 44100)._replace(start_s=1.234, end_s=9.5)
    cuts = assert_equals_in_memory(ref, 48000)
    assert [cut.offset_s for cut in cuts] == [0, 3.4, 6.8]


def test_a_short_tail_is_a_cut_with_a_reason(tmp_path):
    first, tail = cuts_of(slices(), write(tmp_path / "a.wav", recording((0, 4.1), 16000), 16000))
    assert first[:4] == (0, 3.7, None, None)
    assert tail[:3] == (3.4, 0.7, "too_short")
    assert "3.40 s" in tail.detail


def test_the_measures_are_of_the_source_and_processing_can_be_turned_off(tmp_path):
    samples = 0.2 * recording((0, 6), 40000)
    ref, part = write(tmp_path / "a.wav", samples, 40000), slices(high_pass=False, normalize=False)
    cut = cuts_of(part, ref)[1]
    np.testing.assert_array_equal(part.read(ref, cut).values["waveform"], samples[136_000:])
    np.testing.assert_array_equal(slices().read(ref, cut).source.samples, samples[136_000:])


def test_memory_does_not_follow_the_length_of_the_recording(tmp_path):
    minute = recording((1, 9) * 6, 8000)
    ref = write(tmp_path / "long.flac", np.tile(minute, 8), 8000)
    tracemalloc.start()
    cuts = cuts_of(slices(), ref)
    slices().read(ref, cuts[-1])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(cuts) == 8 * 6 * 3
    assert peak_bytes < 15 << 20  # the resampled recording alone is 77 MB


@pytest.mark.parametrize(
    ("samples", "reason", "detail"),
    [
        (np.zeros(32000), "silent", "digital silence"),
        (0.005 * recording((0, 2), 16000), "silent", "audio.silence_db"),
        (recording((0, 0.5), 16000), "too_short", "0.500 s"),
        (recording((0, 11), 16000), "too_long", "audio.max_recording_s is 10"),
        (np.append(recording((0, 7), 16000), np.nan), "not_finite", "NaN"),
        (32768 * recording((0, 2), 16000), "too_loud", "2.5"),
    ],
)
def test_bad_recordings_are_rejected(tmp_path, samples, reason, detail):
    ref, part = write(tmp_path / "a.wav", samples, 16000), slices(max_recording_s=10)
    with pytest.raises(Rejection) as caught:
        part.read(ref, cuts_of(part, ref)[0])
    assert caught.value.reason == reason
    assert detail in caught.value.detail


def test_a_recording_that_shrank_since_it_was_cut_is_rejected(tmp_path):
    ref = write(tmp_path / "a.wav", recording((0, 7), 16000), 16000)
    cut = cuts_of(slices(), ref)[-1]
    write(tmp_path / "a.wav", recording((0, 5), 16000), 16000)
    with pytest.raises(Rejection, match="ends inside"):
        slices().read(ref, cut)


@pytest.mark.parametrize("settings", [{"clip_s": 6.5}, {"min_duration_s": 0.5}, {"sample_rate": 44100}])
def test_rvcs_limits_bind_only_a_recipe_for_rvc(settings):
    with pytest.raises(pydantic.ValidationError, match="RVC's trainers need"):
        slices(trainer="rvc", **settings)
    slices(**settings)


def test_long_slices_at_another_rate(tmp_path):
    ref, part = write(tmp_path / "a.wav", recording((0, 25), 16000), 16000), slices(clip_s=12, sample_rate=24000)
    cuts = cuts_of(part, ref)
    assert [cut[:2] for cut in cuts] == [(0, 12), (11.7, 12), (23.4, 1.6)]
    assert len(part.read(ref, cuts[1]).values["waveform"]) == 12 * 24000
    with pytest.raises(pydantic.ValidationError, match="twice overlap_s"):
        slices(overlap_s=2)
