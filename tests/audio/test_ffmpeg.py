"""Containers that only ffmpeg reads or writes."""

import subprocess

import numpy as np
import pytest

from tests.audio.signals import encoded, needs_ffmpeg, plainly_read, rejection, saved, sweep
from ttsray.audio import ffmpeg, kept, readers
from ttsray.audio.containers import tar_member
from ttsray.audio.decode import AudioRef, decode, iter_blocks, read_header

pytestmark = needs_ffmpeg

RATE = 22_050
SOUND = sweep(4, RATE)
WAV = encoded(SOUND, "WAV", rate=RATE)
VIDEOS = {"mov": "aac", "avi": "pcm_s16le", "flv": "aac", "ts": "aac", "wmv": "wmav2"}
GAPS = {"mkv": "flac", "mp4": "aac", "ts": "aac", "flv": "aac", "webm": "libvorbis -vn"}
DROPOUTS = "asetpts=PTS+(gte(T\\,1)*1.5+gte(T\\,3)*0.5)/TB"
SIZED = dict.fromkeys(["mka", "webm", "avi", "wma", "flv", "caf", "w64", "spx", "wv"], "") | {
    "m4a": "-movflags faststart",
    "mp4": "-movflags empty_moov -frag_duration 1000000",
    "wav": "-c:a adpcm_yamaha",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One ffmpeg writes them all: most of its time goes into starting."""
    folder = tmp_path_factory.mktemp("media")
    (folder / "in.wav").write_bytes(WAV)
    command = "ffmpeg -v error -f lavfi -i color=s=16x16:r=5:d=5 -i in.wav -itsoffset 1 -i in.wav"
    command += "".join(f" -map 0 -map 1 -c:a {codec} video.{name}" for name, codec in VIDEOS.items())
    command += " -map 0 -map 1 -c:a flac video.mkv -map 0 -map 2 -c:a flac late.mkv -map 0 mute.mp4"
    command += "".join(f" -map 0 -map 1 -af {DROPOUTS} -c:a {codec} gaps.{name}" for name, codec in GAPS.items())
    command += "".join(f" -map 1 {options} whole.{name}" for name, options in SIZED.items())
    command += " -map 1 -write_id3v2 1 tagged.aac"
    command += " -map 1 -c:a alac a.m4a -map 1 -c:a flac a.oga -map 1 -q:a 4 -write_xing 0 a.mp3"
    subprocess.run(command.split(), cwd=folder, check=True)
    return folder


def position(part, whole):
    return np.fft.irfft(np.fft.rfft(whole, 1 << 17) * np.fft.rfft(part, 1 << 17).conj()).argmax()


def assert_holds_the_sound(samples, slack_s=0.1):
    """A lossy codec adds up to a frame or two at either end."""
    middle = SOUND[RATE // 2 : -RATE // 2]
    at = position(middle, samples)
    assert abs(at - RATE // 2) <= slack_s * RATE and abs(len(samples) - len(SOUND)) <= slack_s * RATE
    assert np.abs(samples[at : at + len(middle)] - middle).mean() < 0.02


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_gives_its_sound(folder, name):
    ref = AudioRef(str(folder / f"video.{name}"))
    samples, rate = decode(ref)
    assert (rate, len(samples)) == (RATE, read_header(ref).frames)
    assert_holds_the_sound(samples)


def test_a_video_without_sound_is_rejected_by_name(folder):
    assert rejection(AudioRef(str(folder / "mute.mp4"))).reason == "no_sound_track"


def test_times_count_from_the_start_of_the_picture(folder):
    ref, want = AudioRef(str(folder / "late.mkv")), np.concatenate([np.zeros(RATE), plainly_read(WAV)])
    np.testing.assert_array_equal(decode(ref)[0], want)
    assert read_header(ref).revision == 1
    at = position(decode(ref._replace(start_s=3.5, end_s=4.5))[0], want)
    assert at / RATE == pytest.approx(3.5, abs=0.002)  # Matroska's times are whole milliseconds


@pytest.mark.parametrize("name", GAPS)
def test_a_span_after_a_gap_in_the_sound_is_what_a_player_plays_then(folder, name, monkeypatch):
    monkeypatch.setattr(ffmpeg, "GRID_S", 3)  # so that the last span needs a seek past a gap
    ref = AudioRef(str(folder / f"gaps.{name}"))
    assert read_header(ref).duration_s == pytest.approx(6, abs=0.15)
    assert not decode(ref._replace(start_s=1.4, end_s=2.4))[0].any()
    for start_s, sound_s in [(0.3, 0.3), (3, 1.5), (5.4, 3.4)]:
        span = decode(ref._replace(start_s=start_s, end_s=start_s + 0.5))[0]
        assert position(span, SOUND) / RATE == pytest.approx(sound_s, abs=0.06)
    assert [read_header(ref._replace(end_s=end_s)).revision for end_s in (0.9, 3)] == [0, 2]
    np.testing.assert_array_equal(np.concatenate(list(iter_blocks(ref, 7000))), decode(ref)[0])


@pytest.mark.parametrize("name", SIZED)
def test_a_file_that_lacks_its_end_is_rejected(folder, tmp_path, name):
    whole = folder / f"whole.{name}"
    assert read_header(AudioRef(str(whole))).revision < 2
    ref = saved(tmp_path / whole.name, whole.read_bytes()[: whole.stat().st_size * 17 // 20])
    assert rejection(ref).reason == "audio_unreadable"


@pytest.mark.parametrize(
    ("gains", "marks", "chosen"),
    [((1, 0.5), ("comment", "default"), 1), ((1, 0.5), ("comment", "0"), 1), ((0, 0.5), ("default", "0"), 1),
     ((1, 0.5), ("default", "default"), 0), ((0, 0), ("0", "0"), 0)],
    ids=["default", "commentary", "silent", "first", "all-silent"],
)  # fmt: skip
def test_the_track_is_the_one_that_a_player_takes_unless_it_is_silent(folder, tmp_path, gains, marks, chosen):
    command = ["ffmpeg", "-v", "error", "-i", folder / "in.wav", "-map", "0", "-map", "0", "-c:a", "pcm_f32le"]
    for track in (0, 1):
        command += [f"-filter:a:{track}", f"volume={gains[track]}", f"-disposition:a:{track}", marks[track]]
    subprocess.run([*command, tmp_path / "a.mkv"], check=True)
    ref = AudioRef(str(tmp_path / "a.mkv"))
    np.testing.assert_allclose(decode(ref)[0], gains[chosen] * SOUND, atol=1e-4)
    assert read_header(ref).revision == 2 * chosen


def test_a_member_of_an_archive_is_read_on_a_system_without_proc(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "_DESCRIPTORS", str(tmp_path / "proc"))
    content = (folder / "a.m4a").read_bytes()
    ref = saved(tmp_path / "a.tar", bytes(512) + content)._replace(member=tar_member("a.m4a", 512, len(content)))
    np.testing.assert_array_equal(decode(ref)[0], plainly_read(WAV))


def test_tagged_aac_joined_inside_a_tar(folder, tmp_path):
    content = (folder / "tagged.aac").read_bytes() * 2
    ref = saved(tmp_path / "a.tar", bytes(512) + content)._replace(member=tar_member("a.aac", 512, len(content)))
    for half in np.split(decode(ref)[0], 2):
        assert_holds_the_sound(half)


def test_a_span_of_joined_files_whose_times_start_again(folder, tmp_path):
    ref = saved(tmp_path / "a.mkv", (folder / "video.mkv").read_bytes() * 2)
    assert read_header(ref)[2:] == (8 * RATE, 0)
    np.testing.assert_array_equal(decode(ref._replace(start_s=6, end_s=7))[0], plainly_read(WAV)[2 * RATE : 3 * RATE])


def test_joined_m4a(folder, tmp_path):
    ref = saved(tmp_path / "a.m4a", (folder / "a.m4a").read_bytes() * 2)
    np.testing.assert_array_equal(decode(ref)[0], np.tile(plainly_read(WAV), 2))


def test_what_ffmpeg_writes_as_ogg_flac_or_bare_mp3_is_read_without_it(folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ref = AudioRef(str(folder / "a.oga"))
    np.testing.assert_array_equal(decode(ref)[0], plainly_read(WAV))
    np.testing.assert_array_equal(decode(ref._replace(start_s=3))[0], plainly_read(WAV)[3 * RATE :])
    assert_holds_the_sound(decode(AudioRef(str(folder / "a.mp3")))[0])


def test_the_spans_of_a_long_file_share_a_process_and_do_not_depend_on_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(ffmpeg, "GRID_S", 10)
    monkeypatch.setattr(kept, "_LONG_S", 5)
    noise = "ffmpeg -v error -f lavfi -i anoisesrc=d=25:r=8000:a=0.3:seed=1 -b:a 16k book.m4b"
    subprocess.run(noise.split(), cwd=tmp_path, check=True)
    refs = [AudioRef(str(tmp_path / "book.m4b"), None, start_s, start_s + 2.5) for start_s in range(0, 22, 2)]
    whole, _ = decode(AudioRef(refs[0].location))
    started, start = [], ffmpeg._Pass.__init__
    monkeypatch.setattr(ffmpeg._Pass, "__init__", lambda *arguments: started.append(start(*arguments)))

    in_order = [decode(ref)[0] for ref in refs]
    assert len(started) == 3
    for number in (7, 3, 8, 6):
        np.testing.assert_array_equal(decode(refs[number])[0], in_order[number])
    assert [position(samples, whole[:131_072]) for samples in in_order[:7]] == list(range(0, 112_000, 16_000))
