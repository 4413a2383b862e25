import errno
import io
import os
import subprocess
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from tests.audio.signals import RATE, needs_ffmpeg, rejection, sweep
from ttsray.audio.containers import parquet_member, tar_member
from ttsray.audio.decode import AudioRef, decode, iter_blocks, read_header
from ttsray.core import storage
from ttsray.core.rows import READ_ERROR


def write(path, samples, **options):
    soundfile.write(path, samples, RATE, **options)
    return AudioRef(str(path))


def convert(folder, name, seconds=6):
    write(folder / "in.wav", sweep(seconds))
    subprocess.run(["ffmpeg", "-v", "error", "-i", folder / "in.wav", f"file:{folder / name}"], check=True)
    return AudioRef(str(folder / name))


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 1e-2),
        ("a.WAV", {"subtype": "PCM_24"}, 1e-6),
        ("a.wav", {"subtype": "DOUBLE"}, 1e-7),
        ("a.wav", {"subtype": "ULAW"}, 2e-2),
        ("a.raw", {"format": "WAV"}, 1e-4),
        ("a.flac", {}, 1e-4),
        ("a.mp3", {}, 0.1),
        ("a.ogg", {}, 0.1),
        ("a.opus", {"format": "OGG", "subtype": "OPUS"}, 0.1),
    ],
)
def test_whole_spans_and_blocks_agree(tmp_path, name, options, tolerance):
    ref = write(tmp_path / name, sweep(4), **options)
    whole, rate = decode(ref)
    assert (rate, whole.dtype, read_header(ref).duration_s) == (RATE, np.float32, 4)
    np.testing.assert_allclose(whole[500:-500], sweep(4)[500:-500], atol=tolerance)
    np.testing.assert_allclose(np.concatenate(list(iter_blocks(ref, 5000))), whole, atol=1e-6)
    span = ref._replace(start_s=2.5, end_s=3.0)
    assert read_header(span).frames == 12_000
    np.testing.assert_allclose(decode(span)[0], whole[60_000:72_000], atol=tolerance / 10)
    np.testing.assert_allclose(decode(span, 11_000, 5000)[0], whole[71_000:72_000], atol=tolerance / 10)
    assert len(decode(span, 13_000)[0]) == 0


@pytest.mark.parametrize("channels", [2, 3, 6])
def test_channels_are_averaged_or_picked(tmp_path, channels):
    ref = write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, (999, channels)))
    stored = soundfile.read(ref.location, dtype="float32")[0]
    np.testing.assert_array_equal(decode(ref)[0], stored.mean(1))
    np.testing.assert_array_equal(decode(ref._replace(channel=1))[0], stored[:, 1])
    assert rejection(ref._replace(channel=channels)).reason == "no_such_channel"


def test_each_fault_has_its_reason(tmp_path):
    good = write(tmp_path / "good.wav", sweep(1))
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("This is a note, and no recording of anything.")
    os.mkfifo(tmp_path / "pipe.wav")
    reasons = {name: rejection(AudioRef(f"{tmp_path}/{name}.wav")).reason for name in ("empty", "text", "pipe", "no")}
    assert list(reasons.values()) == ["audio_empty", "audio_unreadable", "audio_missing", "audio_missing"]
    assert rejection(good._replace(start_s=0.5, end_s=1.5)).reason == "span_past_end"
    assert rejection(good._replace(start_s=1.0)).reason == "span_past_end"
    assert read_header(good._replace(start_s=0.5, end_s=1.04)).duration_s == 0.5


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
def test_half_a_file_is_rejected(tmp_path, name):
    ref = write(tmp_path / name, sweep(4))
    os.truncate(ref.location, os.path.getsize(ref.location) // 2)
    error = rejection(ref)
    assert error.reason == "audio_unreadable" and "cut short" in error.detail


def test_a_long_mp3_is_opened_once_for_all_its_spans(tmp_path, monkeypatch):
    ref = write(tmp_path / "a.mp3", sweep(70))
    whole = soundfile.read(ref.location, dtype="float32")[0]
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *rest: opened.append(path) or real(path, *rest))
    for start in (65, 0, 69, 1, 2, 30):
        span = decode(ref._replace(start_s=start, end_s=start + 1))[0]
        np.testing.assert_allclose(span, whole[start * RATE : (start + 1) * RATE], atol=1e-5)
    assert opened == [ref.location]
    assert read_header(write(tmp_path / "a.mp3", sweep(1))).duration_s == 1


def test_an_mp3_may_start_with_padding(tmp_path):
    ref = write(tmp_path / "a.mp3", sweep(1))
    (tmp_path / "b.mp3").write_bytes(bytes(300) + (tmp_path / "a.mp3").read_bytes())
    np.testing.assert_array_equal(decode(AudioRef(str(tmp_path / "b.mp3")))[0], decode(ref)[0])


@needs_ffmpeg
@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_file_written_to_a_pipe_states_no_length(tmp_path, kind):
    ref = write(tmp_path / "in.wav", sweep(1))
    piped = subprocess.run(["ffmpeg", "-i", ref.location, "-f", kind, "-"], capture_output=True, check=True).stdout
    (tmp_path / "piped").write_bytes(piped)
    np.testing.assert_array_equal(decode(AudioRef(str(tmp_path / "piped")))[0], decode(ref)[0])


@needs_ffmpeg
def test_m4a_goes_through_ffmpeg(tmp_path, monkeypatch):
    ref = convert(tmp_path, "-y concat:a|b.m4a")
    whole, rate = decode(ref)
    assert (rate, len(whole)) == (RATE, 6 * RATE)
    assert np.abs(whole - sweep(6)).mean() < 0.01
    np.testing.assert_allclose(decode(ref._replace(start_s=4.25, end_s=5))[0], whole[102_000:120_000], atol=0.01)
    os.truncate(ref.location, 1000)
    assert rejection(ref).reason == "audio_unreadable"
    monkeypatch.setenv("PATH", "")
    error = rejection(ref)
    assert error.reason == READ_ERROR and "ffmpeg" in error.detail


@needs_ffmpeg
def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "other.wav", sweep(1))
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    assert rejection(AudioRef(str(tmp_path / "list.m4a"))).reason == "audio_unreadable"


@pytest.fixture
def member(tmp_path):
    """A minute of noise inside a tar, and its samples."""
    ref = write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, 60 * RATE))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(ref.location, "a@1.wav")
    with tarfile.open(tmp_path / "a.tar") as tar:
        info = tar.next()
    return AudioRef(str(tmp_path / "a.tar"), tar_member(info.name, info.offset_data, info.size)), decode(ref)[0]


class Watched:
    def __init__(self, fail_from=None):
        self.bytes_read, self.fail_from = 0, fail_from

    def open(self, location):
        self.file = pa.OSFile(location)
        self.size, self.close = self.file.size, self.file.close
        return self

    def read_at(self, count, offset):
        if self.fail_from is not None and offset + count > self.fail_from:
            raise OSError(errno.EIO, "Input/output error")
        self.bytes_read += count
        return self.file.read_at(count, offset)


def test_a_span_reads_only_its_part_of_the_file(member, monkeypatch):
    ref, samples = member
    watched = Watched()
    monkeypatch.setattr(storage, "open_file", watched.open)
    np.testing.assert_array_equal(decode(ref._replace(start_s=30, end_s=31))[0], samples[30 * RATE : 31 * RATE])
    assert watched.bytes_read < os.path.getsize(ref.location) / 10


@pytest.mark.parametrize("fail_from", [0, 500_000, 2_879_000])
def test_a_failed_read_is_not_blamed_on_the_file(member, monkeypatch, fail_from):
    monkeypatch.setattr(storage, "open_file", Watched(fail_from).open)
    assert rejection(member[0]).reason == READ_ERROR


def test_parquet_cells(tmp_path):
    cells = []
    for length in range(1000, 1005):
        soundfile.write(buffer := io.BytesIO(), sweep(1)[:length], RATE, format="FLAC")
        cells.append({"bytes": buffer.getvalue(), "path": None})
    pq.write_table(pa.table({"audio": cells}), tmp_path / "a.parquet", row_group_size=2)
    for row in (4, 0, 3):
        assert len(decode(AudioRef(str(tmp_path / "a.parquet"), parquet_member("audio", row)))[0]) == 1000 + row
