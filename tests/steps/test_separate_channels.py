"""Which recordings have a person on each channel, and what becomes of their cuts. The sample corpus speaks."""

import numpy as np
import pytest

from tests.audio.signals import encoded, saved
from tests.report.corpus import SAMPLE, read_clip
from ttsray.audio.decode import decode, read_header
from ttsray.steps.segmenter import Cut
from ttsray.steps.segmenters import channels
from ttsray.steps.segmenters.channels import ByChannel, scanned_channels, separate_channels

RATE = 16_000


def placed(name, start_s, length_s=16):
    samples = read_clip(SAMPLE / "audio" / f"{name}.flac", "", "")["samples"][: 5 * RATE]
    return np.pad(samples, (start_s * RATE, (length_s - start_s) * RATE - len(samples)))


ANNA, BEN, BEN_OVER_ANNA = placed("lj_8", 1), placed("john_8", 9), placed("john_1", 3)
HUM = np.random.default_rng(0).normal(0, 3e-4, (2, len(ANNA)))


def recording(folder, *sounds):
    ref = saved(folder / "call.wav", encoded(np.stack(sounds, axis=1), "WAV", rate=RATE))
    return ref, read_header(ref)


@pytest.mark.parametrize(
    ("sounds", "apart"),
    [
        ((ANNA, BEN), [0, 1]),
        ((ANNA, BEN_OVER_ANNA), [0, 1]),
        ((ANNA, placed("john_8", 1)), [0, 1]),
        ((ANNA + 0.05 * BEN + HUM[0], 0.2 * (BEN + 0.05 * ANNA) + HUM[1]), [0, 1]),
        ((ANNA, 0 * ANNA, BEN), [0, 2]),
        ((ANNA + BEN, ANNA + BEN), []),
        ((ANNA + 0.5 * BEN, BEN + 0.5 * ANNA), []),
        ((ANNA + BEN, 0.1 * np.roll(ANNA + BEN, 60) + HUM[1]), []),
        ((ANNA + BEN, 10 * HUM[1]), []),
    ],
    ids=["in-turn", "thrown-in", "at-once", "leaking", "one-unused", "equal", "panned", "distant", "hum"],
)
def test_channels_are_apart_only_if_each_has_its_own_speech(tmp_path, sounds, apart):
    ref, header = recording(tmp_path, *sounds)
    assert separate_channels(ref, header) == apart
    assert separate_channels(ref._replace(channel=0), header) == []


def test_a_long_recording_is_judged_by_places_all_over_it(tmp_path, monkeypatch):
    monkeypatch.setattr(channels, "_SAMPLE_S", 12)
    monkeypatch.setattr(channels, "_SAMPLE_GRID_S", 8)
    left, right = np.concatenate([ANNA, ANNA, 0 * ANNA]), np.concatenate([0 * BEN, 0 * BEN, BEN])
    assert separate_channels(*recording(tmp_path, left, right)) == [0, 1]


class FixedCuts:
    """Finds the same spans in any channel, as a detector that hears faint speech does."""

    def __init__(self, *spans_s):
        self._spans_s = spans_s

    def scan(self, ref, header, part):
        return decode(ref)[0].tobytes()

    def __call__(self, ref, header, scans=None):
        assert scans == {0: self.scan(ref, header, 0)}
        return [Cut(start_s, end_s - start_s) for start_s, end_s in self._spans_s]


def cuts_of(folder, sounds, *spans_s):
    scanner, (ref, header) = ByChannel(FixedCuts(*spans_s)), recording(folder, *sounds)
    scans = {one: {0: scanner.scan(ref._replace(channel=one), header, 0)} for one in scanned_channels(ref, header)}
    return [(cut.offset_s, cut.channel, cut.reason) for cut in scanner(ref, header, scans)]


LEAKING = ANNA + 0.05 * BEN + HUM[0], BEN + 0.05 * ANNA + HUM[1]


def test_what_leaks_from_another_channel_is_no_clip(tmp_path):
    assert cuts_of(tmp_path, LEAKING, (1, 6), (9, 14)) == [(1, 0, None), (9, 1, None)]


def test_a_clip_with_a_stretch_of_the_other_person_is_rejected(tmp_path):
    assert cuts_of(tmp_path, LEAKING, (1, 14)) == [(1, 0, "two_voices"), (1, 1, "two_voices")]


def test_people_who_speak_at_once_on_clean_channels_both_keep_their_clips(tmp_path):
    assert cuts_of(tmp_path, (ANNA, placed("john_8", 2)), (1, 7)) == [(1, 0, None), (1, 1, None)]


def test_a_voice_on_both_channels_is_kept_once(tmp_path):
    assert cuts_of(tmp_path, (ANNA + BEN, ANNA), (1, 6)) == [(1, 0, None)]
