import random
import struct
import wave

import numpy as np
import pytest
import soundfile

from ttsray.audio import readers
from ttsray.audio.decode import AudioRef, decode, iter_blocks, read_header
from ttsray.core.errors import Rejection


def write(path, frames, channels, rate):
    samples = np.random.default_rng(frames).integers(-(2**15), 2**15, (frames, channels), np.int16)
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, frames, "NONE", ""))
        file.writeframes(samples.tobytes())
    return AudioRef(str(path), channel=channels - 1)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("frames", [1, 490, 491, 30_001])
def test_the_samples_are_libsndfiles_and_it_is_not_called(tmp_path, monkeypatch, frames, channels):
    ref = write(tmp_path / "a.wav", frames, channels, 22_050)
    expected = soundfile.read(ref.location, dtype="float32", always_2d=True)[0][:, -1]
    monkeypatch.setattr(readers, "SoundFile", lambda *_: pytest.fail("libsndfile opened a plain file"))
    assert read_header(ref) == (22_050, channels, frames, 0)
    np.testing.assert_array_equal(decode(ref)[0], expected, strict=True)
    np.testing.assert_array_equal(np.concatenate(list(iter_blocks(ref, 777))), expected)
    np.testing.assert_array_equal(decode(ref, frames // 3, 100)[0], expected[frames // 3 :][:100])


def test_a_spoiled_header_gives_what_it_gives_through_libsndfile(tmp_path, monkeypatch):
    def outcome():
        try:
            samples, rate = decode(ref)
        except Rejection as rejection:
            return rejection.reason
        return read_header(ref), samples.tobytes(), rate

    draw, ref = random.Random(0), write(tmp_path / "a.wav", 600, 2, 16_000)._replace(channel=0)
    sound = (tmp_path / "a.wav").read_bytes()
    for at in (at for at in range(44) if at not in (20, 21) for _ in range(4)):  # another codec would go to ffmpeg
        value = draw.choice([0, 1, 2, 255, sound[at] ^ 1 << draw.randrange(8)])
        (tmp_path / "a.wav").write_bytes(sound[:at] + struct.pack("B", value) + sound[at + 1 :])
        direct = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(readers.wav, "plain", lambda _: None)
            assert direct == outcome(), (at, value)
