import numpy as np
import pytest

from tests.audio.signals import RATE, encoded, rejection, saved, sweep
from ttsray.audio.decode import decode, iter_blocks
from ttsray.core.errors import Rejection

VOICE = sweep(4)
HISS = np.random.default_rng(0).normal(0, 1e-3, len(VOICE)).astype(np.float32)
LATER = np.arange(len(VOICE)) >= 2 * RATE


def stereo(folder, *channels):
    return saved(folder / "a.wav", encoded(np.stack(channels, axis=1), "WAV", "FLOAT"))


@pytest.mark.parametrize(
    "right",
    [-VOICE, HISS - VOICE, -0.7 * VOICE, np.where(LATER, -VOICE, VOICE)],
    ids=["exact", "hiss", "softer", "half"],
)
def test_channels_in_opposite_phase_are_rejected_however_they_are_read(tmp_path, right):
    ref = stereo(tmp_path, VOICE, right)
    for error in (rejection(ref), rejection(ref._replace(start_s=3, end_s=3.3))):
        assert error.reason == "channels_cancel" and "channel column" in error.detail
    with pytest.raises(Rejection, match="channels_cancel"):
        list(iter_blocks(ref, 5000))
    np.testing.assert_array_equal(decode(ref._replace(channel=0))[0], VOICE)


@pytest.mark.parametrize(
    "channels",
    [
        (VOICE, np.roll(VOICE, 300)),
        (VOICE, 0 * VOICE),
        (VOICE * LATER, -VOICE * ~LATER),
        (VOICE, VOICE[::-1]),
        (VOICE, -0.2 * VOICE),
        (VOICE, *[0 * VOICE] * 7),
        (HISS / 100, -HISS / 100),
    ],
    ids=["apart", "one-silent", "in-turn", "at-once", "crosstalk", "one-of-eight", "dither"],
)
def test_ordinary_channels_are_averaged(tmp_path, channels):
    ref, mean = stereo(tmp_path, *channels), np.mean(channels, axis=0)
    np.testing.assert_array_equal(decode(ref)[0], mean)
    np.testing.assert_array_equal(np.concatenate(list(iter_blocks(ref, 5000))), mean)
