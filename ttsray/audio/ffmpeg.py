"""The formats that libsndfile lacks (M4A, AAC, WebM, WMA), through the ``ffmpeg`` and ``ffprobe`` programs."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator

import numpy as np

from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR

_PROBE_TIMEOUT_S = 120
_COUNTING_FRAMES = 1 << 18


def demuxer_for(head: bytes) -> str | None:
    """ffmpeg's name for the container that starts with these bytes.

    Naming it keeps ffmpeg from guessing, and so from following a playlist that poses as audio.
    """
    if head[4:8] == b"ftyp":
        return "mov"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    if head.startswith(b"\x30\x26\xb2\x75"):
        return "asf"
    return "aac" if head[:2] in (b"\xff\xf0", b"\xff\xf1", b"\xff\xf8", b"\xff\xf9") else None


class FfmpegReader:
    def __init__(self, path: str, demuxer: str, name: str) -> None:
        if not (shutil.which("ffmpeg") and shutil.which("ffprobe")):
            raise Rejection(READ_ERROR, f"{name} needs ffmpeg and ffprobe, which are not on PATH: install FFmpeg")
        self._input = ("-v", "error", "-protocol_whitelist", "file", "-f", demuxer, "-i", f"file:{path}")
        self._name = name
        info = os.stat(path)
        self.sample_rate, self.channels, self.frames = _probe(self._input, name, (info.st_size, info.st_mtime_ns))

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        return _blocks(self._input, self._name, self.sample_rate, self.channels, start, count, size)


@functools.lru_cache(maxsize=1024)
def _probe(source: tuple[str, ...], name: str, stamp: tuple[int, int]) -> tuple[int, int, int]:
    entries = "stream=sample_rate,channels,duration"
    command = ["ffprobe", *source, "-select_streams", "a:0", "-show_entries", entries, "-of", "json"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise Rejection(READ_ERROR, f"ffprobe gave no answer for {name} in {_PROBE_TIMEOUT_S} s") from error
    if done.returncode:
        raise _failure(name, done.returncode, done.stderr)
    stream = (json.loads(done.stdout).get("streams") or [{}])[0]
    rate, channels = int(stream.get("sample_rate", 0)), int(stream.get("channels", 0))
    if not rate or not channels:
        raise Rejection("audio_unreadable", f"{name} has no audio stream")
    if "mov" in source and float(stream.get("duration", 0)) > 0:
        return rate, channels, round(float(stream["duration"]) * rate)
    # The other containers state no length, or guess it from the bit rate.
    return rate, channels, sum(map(len, _blocks(source, name, rate, channels, 0, 1 << 62, _COUNTING_FRAMES)))


def _blocks(
    source: tuple[str, ...], name: str, rate: int, channels: int, start: int, count: int, size: int
) -> Iterator[np.ndarray]:
    seek_s = max(0, start // rate - 1)  # a whole second, and an early one: the first frames after a seek are wrong
    command = ["ffmpeg", "-nostdin", "-threads", "1", *(("-ss", str(seek_s)) if seek_s else ()), *source]
    command += ["-map", "0:a:0", "-ar", str(rate), "-ac", str(channels), "-f", "f32le", "pipe:1"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        try:
            process.stdout.read((start - seek_s * rate) * channels * 4)
            while count:
                block = np.empty((min(size, count), channels), np.float32)
                frames = process.stdout.readinto(block) // (4 * channels)  # type: ignore[attr-defined]
                if frames < len(block) and process.wait():
                    log.seek(0)
                    raise _failure(name, process.returncode, log.read(4096))
                if not frames:
                    return
                count -= frames
                yield block[:frames]
        finally:
            process.kill()


def _failure(name: str, status: int, log: bytes) -> Rejection:
    """Only a complaint about the data is held against the file. A killed or broken ffmpeg is not."""
    message = " ".join(log.decode(errors="replace").split())[-200:]
    bad_data = any(sign in log for sign in (b"Invalid data", b"Invalid argument", b"End of file", b"not found"))
    reason = "audio_unreadable" if status > 0 and bad_data else READ_ERROR
    return Rejection(reason, f"ffmpeg could not read {name}: {message or f'exit status {status}'}")
