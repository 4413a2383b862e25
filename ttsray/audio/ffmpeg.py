"""The formats that libsndfile lacks (M4A, AAC, WMA, videos), through the ``ffmpeg`` and ``ffprobe`` programs."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import numpy as np

from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR

HEAD_BYTES = 1024

_PROBE_TIMEOUT_S = 120
_SKIP_FRAMES = 1 << 17
_GRID_S = 120
"""A span is decoded from the last multiple of this, so neighbours share one process. An AAC decoder draws noise, and
only a fixed starting point gives a span the same samples whatever was read before it."""
_TAIL_S = 2  # by which a span may overlap the one before it
_MAX_SEEK_S = 100 * 3600  # a damaged header may claim years
_CLOCK_SLACK_S = 0.03  # time stamps are rounded, and a codec's delay is counted in different ways
_LATE_S, _MAX_LATE_S = 0.15, 600  # less is a codec's delay, and more a damaged time stamp
_JUMP_S = 0.25
_DEMUXERS = {  # none of them opens another file
    "mov": rb".{4}(ftyp|moov|mdat|wide|free|skip)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "asf": rb"\x30\x26\xb2\x75",
    "aac": rb"\0*\xff[\xf0\xf1\xf8\xf9]",
    "avi": rb"RIFF.{4}AVI ",
    "flv": rb"FLV\x01",
    "mpegts": rb"(G.{187}){4}|(.{4}G.{187}){4}",
    "mpeg": rb"\0\0\x01\xba",
    "ac3": rb"\x0b\x77",
    "amr": rb"#!AMR",
    "ape": rb"MAC ",
    "wv": rb"wvpk",
    "caf": rb"caff",
    "w64": rb"riff\x2e\x91",
}


def demuxer_for(head: bytes) -> str | None:
    """ffmpeg's name for the container that starts with these ``HEAD_BYTES``.

    Naming it keeps ffmpeg from guessing, and so from following a playlist that poses as audio.
    """
    return next((name for name, pattern in _DEMUXERS.items() if re.match(pattern, head, re.DOTALL)), None)


class _Track(NamedTuple):
    sample_rate: int
    channels: int
    frames: int
    clock: Sequence[float]
    """The file's time at each whole second of sound. It differs where the sound starts late or has gaps."""


class FfmpegReader:
    def __init__(self, path: str, demuxer: str, name: str) -> None:
        if not (shutil.which("ffmpeg") and shutil.which("ffprobe")):
            raise Rejection(READ_ERROR, f"{name} needs ffmpeg and ffprobe, which are not on PATH: install FFmpeg")
        self._input = ("-v", "error", "-protocol_whitelist", "file", "-f", demuxer, "-i", f"file:{path}")
        self._name, self.format = name, demuxer
        info = os.stat(path)
        track = _probe(self._input, name, (info.st_size, info.st_mtime_ns))
        self.sample_rate, self.channels, frames, self._clock = track
        # Subtitles count from the start of the picture, so sound that starts later gets silence in front.
        late_s = self._clock[0] if self._clock else 0
        self._silence = round(late_s * self.sample_rate) if _LATE_S < late_s < _MAX_LATE_S else 0
        self.frames = self._silence + frames
        self._pass: _Pass | None = None

    def close(self) -> None:
        if self._pass:
            self._pass.close()
            self._pass = None

    def is_revised(self, span: range) -> bool:
        needs_seek = span.start >= 2 * self.sample_rate
        return bool(self._silence) or (needs_seek and not isinstance(self._clock, range))

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        silence, start = max(0, self._silence - start), max(0, start - self._silence)
        rate = self.sample_rate
        # A whole second, and an early one: the first frames after a seek are wrong.
        second = max(0, min(start // (_GRID_S * rate) * _GRID_S, len(self._clock)) - 1)
        if not (self._pass and self._pass.second == second and self._pass.reaches(start)):
            self.close()
            seek = ("-ss", f"{self._clock[second]:.6f}") if second else ()
            self._pass = _Pass((*seek, *self._input), second, rate, self.channels, self._name)
        while count:
            block = np.zeros((min(size, count), self.channels), np.float32)
            silent = min(silence, len(block))
            heard = self._pass.read(start, block[silent:])
            if not silent + heard:
                return
            silence, start, count = silence - silent, start + heard, count - silent - heard
            yield block[: silent + heard]


class _Pass:
    """One process, which decodes from a whole second on."""

    def __init__(self, source: tuple[str, ...], second: int, rate: int, channels: int, name: str) -> None:
        self.second, self._position, self._tail_frames = second, second * rate, _TAIL_S * rate
        self._tail = np.empty((0, channels), np.float32)
        self._stack = ExitStack()
        self._output = self._stack.enter_context(_ffmpeg(source, rate, channels, "f32le", name))

    def reaches(self, frame: int) -> bool:
        return not self._output.closed and frame >= self._position - len(self._tail)

    def read(self, start: int, block: np.ndarray) -> int:
        """Returns the number of frames, which is short at the end of the file."""
        while self._position < start:
            if not self._advance(np.empty((min(start - self._position, _SKIP_FRAMES), block.shape[1]), np.float32)):
                return 0
        again = self._tail[len(self._tail) - (self._position - start) :][: len(block)]
        block[: len(again)] = again
        return len(again) + self._advance(block[len(again) :])

    def close(self) -> None:
        self._output.close()  # the rest is not needed, and neither is ffmpeg's verdict on it
        self._stack.close()

    def _advance(self, block: np.ndarray) -> int:
        if self._output.closed or not len(block):
            return 0
        frames: int = self._output.readinto(block) // block[0].nbytes  # type: ignore[attr-defined]
        self._position += frames
        self._tail = np.concatenate([self._tail, block[:frames][-self._tail_frames :]])[-self._tail_frames :]
        if frames < len(block):
            self._stack.close()
        return frames


@functools.lru_cache(maxsize=1024)
def _probe(source: tuple[str, ...], name: str, stamp: tuple[int, int]) -> _Track:
    entries = "stream=sample_rate,channels,duration,start_time:format=start_time"
    command = ["ffprobe", *source, "-select_streams", "a:0", "-show_entries", entries, "-of", "json"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise Rejection(READ_ERROR, f"ffprobe gave no answer for {name} in {_PROBE_TIMEOUT_S} s") from error
    if done.returncode:
        raise _failure(name, done.returncode, done.stderr)
    answer = json.loads(done.stdout)
    if not answer.get("streams"):
        raise Rejection("no_sound_track", f"{name} has no sound track")
    stream, start_s = answer["streams"][0], float(answer.get("format", {}).get("start_time", 0))
    rate, channels = int(stream.get("sample_rate", 0)), int(stream.get("channels", 0))
    if not rate or not channels:
        raise Rejection("audio_unreadable", f"the sound track of {name} is empty, or in an unknown format")
    clock: Sequence[float]
    if "mov" in source and float(stream.get("duration", 0)) > 0:
        frames = round(float(stream["duration"]) * rate)
        late_s = float(stream.get("start_time", start_s)) - start_s
        clock = array("d", (second + late_s for second in range(min(frames // rate, _MAX_SEEK_S) + 1)))
    else:  # the other containers state no length, or guess it from the bit rate
        frames, clock = _count(source, name, rate, channels, start_s)
    if len(clock) >= frames // rate and all(
        abs(time_s - second) < _CLOCK_SLACK_S for second, time_s in enumerate(clock)
    ):
        clock = range(len(clock))
    return _Track(rate, channels, frames, clock)


def _count(source: tuple[str, ...], name: str, rate: int, channels: int, start_s: float) -> tuple[int, Sequence[float]]:
    frames, clock, lead_s, in_order = 0, array("d"), None, True
    with _ffmpeg(("-copyts", *source), rate, channels, "framecrc", name) as output:
        for line in output:
            if not line.startswith(b"#"):
                _, _, stamp, _, size = map(int, line.split(b",")[:5])
                now_s = (stamp - frames) / rate - start_s
                lead_s = now_s if lead_s is None else max(lead_s, now_s)
                in_order &= now_s > lead_s - _JUMP_S
                frames += size // (4 * channels)
                clock.extend(second + now_s for second in range(len(clock), -(-frames // rate)))
    if not in_order:  # joined files: a time names several places, so every span is decoded from the start
        return frames, clock[:1]
    return frames, clock


@contextmanager
def _ffmpeg(source: tuple[str, ...], rate: int, channels: int, muxer: str, name: str) -> Iterator[IO[bytes]]:
    command = ["ffmpeg", "-nostdin", "-threads", "1", *source, "-map", "0:a:0", "-ar", str(rate), "-ac", str(channels)]
    command += ["-c:a", "pcm_f32le", "-f", muxer, "pipe:1"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout
            if not process.stdout.closed and process.wait():
                log.seek(0)
                raise _failure(name, process.returncode, log.read(4096))
        finally:
            process.kill()


def _failure(name: str, status: int, log: bytes) -> Rejection:
    """Only a complaint about the data is held against the file. A killed or broken ffmpeg is not."""
    message = " ".join(log.decode(errors="replace").split())[-200:]
    bad_data = any(sign in log for sign in (b"Invalid data", b"Invalid argument", b"End of file", b"not found"))
    reason = "audio_unreadable" if status > 0 and bad_data else READ_ERROR
    return Rejection(reason, f"ffmpeg could not read {name}: {message or f'exit status {status}'}")
