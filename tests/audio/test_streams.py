"""Files whose first header is wrong or tells only a part. The answers come from their parts, each read on its own."""

import errno
import functools
import os
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from tests.audio.signals import RATE, encoded, plainly_read, rejection, saved, sweep
from ttsray.audio.containers import parquet_member, tar_member
from ttsray.audio.decode import AudioRef, Header, decode, iter_blocks, read_header
from ttsray.core import storage
from ttsray.core.rows import READ_ERROR

A, B = sweep(2), sweep(3)[RATE // 2 :]
ID3V1 = b"TAG" + bytes(125)
MP3_FRAME = 576
MP3_DELAY = 1105  # LAME's and the decoder's, which only a Xing header lets a decoder drop
KINDS = {"wav": ("WAV",), "flac": ("FLAC",), "mp3": ("MP3",), "vorbis": ("OGG", "VORBIS"), "opus": ("OGG", "OPUS")}


@pytest.fixture(autouse=True)
def no_ffmpeg(monkeypatch):
    monkeypatch.setenv("PATH", "")


@functools.cache
def pair(kind):
    return encoded(A, *KINDS[kind]), encoded(B, *KINDS[kind])


def id3v2(content=bytes(90)):
    return b"ID3\3\0\0" + bytes(len(content) >> shift & 127 for shift in (21, 14, 7, 0)) + content


def patched(content, at, new):
    return content[:at] + new + content[at + len(new) :]


def without_xing(mp3):
    """The MP3 as an encoder writes it to a pipe, and its length."""
    frames = struct.unpack_from(">I", mp3, 21)[0]
    kbps = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)[mp3[2] >> 4]
    return mp3[kbps * 3 :], frames * MP3_FRAME


def wav_with_size(content, size):
    return patched(patched(content, 4, struct.pack("<I", min(size + 36, 2**32 - 1))), 40, struct.pack("<I", size))


def assert_plays(ref, want, tolerance=0.0):
    """By its header, whole, in blocks, and in spans that start all over it."""
    assert read_header(ref).frames == len(want)
    np.testing.assert_allclose(decode(ref)[0], want, atol=tolerance, rtol=0)
    blocks = list(iter_blocks(ref, 7000))
    assert {len(block) for block in blocks[:-1]} == {7000}
    np.testing.assert_allclose(np.concatenate(blocks), want, atol=tolerance, rtol=0)
    for start in (len(want) * 2 // 5, len(want) - 9600):
        span = decode(ref._replace(start_s=start / RATE, end_s=(start + 9600) / RATE))[0]
        np.testing.assert_allclose(span, want[start : start + 9600], atol=tolerance and 0.01, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tail", [b"", ID3V1])
def test_an_ordinary_file_is_what_soundfile_reads(tmp_path, kind, tail):
    content = pair(kind)[0] + (b"" if kind in ("vorbis", "opus") else tail)
    ref = saved(tmp_path / "a", content)
    assert read_header(ref) == Header(RATE, 1, len(A), 0)
    np.testing.assert_array_equal(decode(ref)[0], plainly_read(content))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("joint", ["bare", "tags", "twice"])
def test_joined_files_play_one_after_the_other(tmp_path, kind, joint):
    first, second = pair(kind)[0], pair(kind)[joint != "twice"]
    # A cover picture may hold anything, frames of an MP3 included.
    between = ID3V1 + id3v2(pair("mp3")[1][:2000]) if joint == "tags" else b""
    ref = saved(tmp_path / "a", first + between + second)
    assert_plays(ref, np.concatenate([plainly_read(first), plainly_read(second)]), 1e-4)
    revisions = [read_header(ref._replace(end_s=end_s)).revision for end_s in (2, 2.1, None)]
    assert revisions == [kind == "wav" and joint != "tags", 1, 1]  # libsndfile refuses WAVs that touch
    np.testing.assert_array_equal(decode(ref._replace(end_s=2))[0], plainly_read(first))


@pytest.mark.parametrize("kind", ["wav", "mp3", "vorbis"])
def test_a_later_stream_is_brought_to_the_first_one_s_rate(tmp_path, kind):
    stereo = np.stack([sweep(2, 44_100)] * 2, axis=1)
    ref = saved(tmp_path / "a", pair(kind)[0] + encoded(stereo, *KINDS[kind], rate=44_100))
    assert read_header(ref) == Header(RATE, 2, 4 * RATE, 1)
    whole = decode(ref)[0]
    assert np.abs(whole - np.concatenate([A, A])).mean() < (1e-4 if kind == "wav" else 0.01)
    np.testing.assert_allclose(decode(ref, 60_001, 5000)[0], whole[60_001:65_001], atol=1e-5)


def test_streams_that_cannot_be_joined_are_rejected(tmp_path):
    mixed = b"".join(encoded(np.stack([A] * count, axis=1), "WAV") for count in (2, 6))
    assert "2 and 6 channels" in rejection(saved(tmp_path / "a", mixed)).detail
    for kind in ("wav", "mp3"):
        first, second = pair(kind)
        assert "cut short" in rejection(saved(tmp_path / kind, first + second[: len(second) // 2])).detail


@pytest.mark.parametrize("start", ["loud", "silent"])
@pytest.mark.parametrize("front", [b"", id3v2(), bytes(300), b"\x17" * 100], ids=["bare", "tag", "zeros", "mid-frame"])
def test_a_variable_rate_mp3_without_a_xing_header(tmp_path, start, front):
    """libsndfile takes the first frame's bit rate for that of all, and so guesses too short or too long."""
    noise, silence = np.random.default_rng(0).uniform(-0.3, 0.3, RATE), np.zeros(RATE)
    whole = encoded(np.concatenate([noise, A] if start == "loud" else [silence, noise, A]), "MP3")
    piped, frames = without_xing(whole)
    assert not 0.9 < soundfile.info(saved(tmp_path / "b", piped).location).frames / frames < 1.1
    ref = saved(tmp_path / "a.mp3", front + piped)
    assert read_header(ref) == Header(RATE, 1, frames, 1)
    samples, want = decode(ref)[0], plainly_read(whole)
    np.testing.assert_allclose(samples[MP3_DELAY:][: len(want)], want, atol=1e-6)
    assert_plays(ref, samples, 1e-6)
    if start == "loud" and not front:
        assert read_header(ref._replace(end_s=0.5)).revision == 0
        np.testing.assert_array_equal(decode(ref._replace(end_s=0.5))[0], plainly_read(piped)[: RATE // 2])


def test_a_constant_rate_mp3_without_a_xing_header_keeps_its_guessed_length(tmp_path):
    piped, frames = without_xing(encoded(A, "MP3", bitrate_mode="CONSTANT", compression_level=0.5))
    ref = saved(tmp_path / "a.mp3", id3v2(bytes(500)) + piped)
    guess = soundfile.info(ref.location).frames
    assert guess > frames and read_header(ref) == Header(RATE, 1, guess, 0)
    np.testing.assert_array_equal(decode(ref)[0], plainly_read(piped))


def test_an_mp3_is_read_past_damage(tmp_path):
    piped, frames = without_xing(pair("mp3")[0])
    ref = saved(tmp_path / "a.mp3", piped + np.random.default_rng(0).bytes(5000) + piped)
    assert len(decode(ref)[0]) == read_header(ref).frames == 2 * frames


@pytest.mark.parametrize(("kind", "at", "count"), [("mp3", 21, 30), ("flac", 22, 10_000)])
def test_a_header_that_counts_too_few(tmp_path, kind, at, count):
    content = pair(kind)[0]
    ref = saved(tmp_path / "a", patched(content, at, struct.pack(">I", count)))
    assert_plays(ref, plainly_read(content), 1e-6)
    assert read_header(ref).revision == 1


@pytest.mark.parametrize("size", [0, 4096, 2_000_000_000, 2**31 - 1, 2**32 - 1])
def test_a_wav_whose_size_was_never_filled_in(tmp_path, size):
    first, second = pair("wav")
    ref = saved(tmp_path / "a.wav", wav_with_size(first, size))
    assert_plays(ref, plainly_read(first))
    assert read_header(ref).revision == (size <= 4096)
    joined = saved(tmp_path / "b.wav", wav_with_size(first, size) + wav_with_size(second, size))
    assert_plays(joined, np.concatenate([plainly_read(first), plainly_read(second)]))


@pytest.mark.parametrize(
    "tail", [b"LIST" + struct.pack("<I", 9000) + b"x" * 9000, id3v2(b"x" * 9000), bytes(9000), b"x" * 99]
)
def test_what_follows_a_wav_s_sound_is_not_sound(tmp_path, tail):
    assert read_header(saved(tmp_path / "a.wav", pair("wav")[0] + tail)) == Header(RATE, 1, len(A), 0)


def test_an_empty_wav_stays_empty_and_a_short_one_is_rejected(tmp_path):
    assert read_header(saved(tmp_path / "a.wav", encoded(A[:0], "WAV") + b"LIST\4\0\0\0INFO")).frames == 0
    for content in (wav_with_size(pair("wav")[0], 1_999_999_998), encoded(A, "RF64")[:50_000]):
        assert "cut short" in rejection(saved(tmp_path / "b.wav", content)).detail


def test_64_bit_wavs(tmp_path):
    rf64, want = encoded(A, "RF64"), plainly_read(pair("wav")[0])
    assert_plays(saved(tmp_path / "piped", patched(rf64, 20, bytes(24))), want)
    assert_plays(saved(tmp_path / "bw64", patched(rf64, 0, b"BW64")), want)
    integers = (np.stack([A, A / 2], axis=1).astype(np.float64) * 2**63).astype("<i8").tobytes()
    header = b"RIFF....WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 2, RATE, 16 * RATE, 16, 64) + b"data...."
    assert_plays(saved(tmp_path / "int64", wav_with_size(header + integers, len(integers))), 0.75 * A, 1e-7)


def test_a_span_in_the_last_page_of_a_vorbis_file(tmp_path):
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, 5 * RATE + 100)
    ref = saved(tmp_path / "a.ogg", content := encoded(samples, "OGG"))
    whole = plainly_read(content)
    for start in (RATE, len(whole) - 1000):
        span = ref._replace(start_s=start / RATE, end_s=(start + 300) / RATE)
        np.testing.assert_array_equal(decode(span)[0], whole[start : start + 300])
        direct = soundfile.read(ref.location, 300, start, dtype="float32")[0]
        assert read_header(span).revision == (not np.array_equal(direct, whole[start : start + 300]))


@pytest.mark.parametrize("kind", ["mp3", "flac"])
def test_members_of_archives_are_mended_too(tmp_path, kind):
    content, want = b"".join(pair(kind)), np.concatenate([plainly_read(part) for part in pair(kind)])
    tar = saved(tmp_path / "a.tar", bytes(512) + content + pair(kind)[0])
    assert_plays(tar._replace(member=tar_member("a", 512, len(content))), want, 1e-6)
    pq.write_table(pa.table({"audio": pa.array([content], pa.binary())}), tmp_path / "a.parquet")
    assert_plays(AudioRef(str(tmp_path / "a.parquet"), parquet_member("audio", 0)), want, 1e-6)


class Bucket:
    """An object store that counts the bytes that it hands out."""

    def __init__(self, monkeypatch, content):
        self.content, self.bytes_read, self.fails = content, 0, False
        self.ref = AudioRef("s3://bucket/a")
        monkeypatch.setattr(storage, "open_file", lambda location: self)
        monkeypatch.setattr(storage, "stat", lambda location: storage.FileStat(len(self.content), hash(self.content)))

    def size(self):
        return len(self.content)

    def close(self):
        pass

    def read_at(self, count, offset):
        if self.fails and offset:
            raise OSError(errno.EIO, "Input/output error")
        self.bytes_read += count
        return self.content[offset : offset + count]


@functools.cache
def long_file(kind):
    """A megabyte or two, and its length."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (250_000, 4))
    if kind == "cbr":
        piped, frames = without_xing(encoded(A, "MP3", bitrate_mode="CONSTANT", compression_level=0.5))
        return piped * 100, frames * 100
    if kind == "vorbis":
        return encoded(np.tile(noise, (2, 1)), "OGG", compression_level=0), 500_000
    return encoded(noise, *KINDS[kind]), 250_000


@pytest.mark.parametrize("kind", ["wav", "flac", "cbr", "vorbis"])
def test_a_remote_file_is_searched_only_if_it_looks_joined(monkeypatch, kind):
    content, frames = long_file(kind)
    bucket = Bucket(monkeypatch, content)
    assert read_header(bucket.ref)[2:] == (frames, 0)
    assert bucket.bytes_read < len(content) * 0.6
    more, more_frames = without_xing(pair("mp3")[0]) if kind == "cbr" else (content, frames)
    copies = 20 if kind == "cbr" else 1
    bucket.content = content + more * copies
    assert read_header(bucket.ref)[2:] == (frames + more_frames * copies, 1)


def test_a_long_search_is_made_once_and_a_failed_one_is_not_blamed_on_the_file(monkeypatch):
    piped, frames = without_xing(pair("mp3")[0])
    bucket = Bucket(monkeypatch, piped * 200)
    bucket.fails = True
    assert rejection(bucket.ref._replace(end_s=2)).reason == READ_ERROR
    bucket.fails = False
    assert read_header(bucket.ref).frames == 200 * frames
    bucket.bytes_read = 0
    assert len(decode(bucket.ref._replace(start_s=1, end_s=2))[0]) == RATE
    assert bucket.bytes_read < len(bucket.content) / 2


def test_an_ordinary_mp3_is_not_searched(tmp_path, monkeypatch):
    ref = saved(tmp_path / "a.mp3", content := encoded(np.random.default_rng(0).uniform(-0.5, 0.5, 15 * RATE), "MP3"))
    counts, real = [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, count, offset: counts.append(count) or real(file, count, offset))
    assert read_header(ref).duration_s == 15
    assert sum(counts) < len(content) / 2
