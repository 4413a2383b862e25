"""Files that end before, or go on after, the place that their header or end mark gives."""

import numpy as np
import pytest

from tests.audio.signals import RATE, encoded, plainly_read, rejection, saved
from ttsray.audio.decode import decode, read_header
from ttsray.core.errors import Rejection

SOUND = np.random.default_rng(0).uniform(-0.3, 0.3, 12 * RATE)
KINDS = {
    "vorbis": {"format": "OGG"},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "rifx": {"format": "WAV", "endian": "BIG"},
    **{name.lower(): {"format": name} for name in ("AIFF", "AU", "W64", "CAF", "NIST", "WAV", "RF64", "MP3", "FLAC")},
}
FILES = {kind: encoded(SOUND, **options) for kind, options in KINDS.items()}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.75, 0.985])
def test_a_file_that_is_cut_short_is_rejected(tmp_path, kind, share):
    content = FILES[kind]
    assert len(decode(saved(tmp_path / "whole", content))[0]) == len(SOUND)
    assert rejection(saved(tmp_path / "cut", content[: int(len(content) * share)])).reason == "audio_unreadable"


@pytest.mark.parametrize("kind", ["vorbis", "opus"])
def test_an_ogg_stream_that_is_cut_between_two_pages_is_rejected_even_if_another_follows(tmp_path, kind):
    cut = FILES[kind][: FILES[kind].rindex(b"OggS")]
    for content in (cut, cut + FILES[kind]):
        with pytest.raises(Rejection, match="cut short"):
            read_header(saved(tmp_path / "a", content))


@pytest.mark.parametrize("kind", ["vorbis", "aiff"])
def test_a_span_before_the_cut_is_kept(tmp_path, kind):
    ref = saved(tmp_path / "a", FILES[kind][: len(FILES[kind]) * 3 // 4])
    np.testing.assert_array_equal(decode(ref._replace(end_s=2))[0], plainly_read(FILES[kind])[: 2 * RATE])


@pytest.mark.parametrize(("kind", "at"), [("au", 8), ("aiff", 42)])
def test_a_size_that_a_pipe_left_open_is_no_sign_of_a_cut(tmp_path, kind, at):
    content = FILES[kind][:at] + b"\x7f\0\0\0" + FILES[kind][at + 4 :]
    assert read_header(saved(tmp_path / "a", content)).frames == len(SOUND)


@pytest.mark.parametrize(
    ("first", "second"),
    [("aiff", "aiff"), ("au", "au"), ("w64", "w64"), ("caf", "caf"), ("wav", "flac"), ("mp3", "wav")],
)
def test_joined_files_of_which_only_the_first_could_be_read_are_rejected(tmp_path, first, second):
    assert "joined" in rejection(saved(tmp_path / "a", FILES[first] + FILES[second])).detail
