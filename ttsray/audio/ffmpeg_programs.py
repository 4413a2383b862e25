"""Run ``ffprobe`` and ``ffmpeg`` on a file, and turn their failures into rejections."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR

_PROBE_TIMEOUT_S = 120


class MediaFile(NamedTuple):
    path: str
    demuxer: str
    name: str
    """As messages call it."""

    @property
    def arguments(self) -> tuple[str, ...]:
        return "-v", "error", "-protocol_whitelist", "file", "-f", self.demuxer, "-i", f"file:{self.path}"


class TrackFormat(NamedTuple):
    number: int
    """Among the file's sound tracks."""
    sample_rate: int
    channels: int


def require_programs(name: str) -> None:
    if not (shutil.which("ffmpeg") and shutil.which("ffprobe")):
        raise Rejection(READ_ERROR, f"{name} needs ffmpeg and ffprobe, which are not on PATH: install FFmpeg")


def probe(file: MediaFile, entries: str) -> dict[str, Any]:
    """What the file's header says of itself and of its sound tracks."""
    command = ["ffprobe", *file.arguments, "-select_streams", "a", "-show_entries", entries, "-of", "json"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise Rejection(READ_ERROR, f"ffprobe gave no answer for {file.name} in {_PROBE_TIMEOUT_S} s") from error
    if done.returncode:
        raise _failure(file.name, done.returncode, done.stderr)
    return dict(json.loads(done.stdout))


@contextmanager
def decoding(file: MediaFile, track: TrackFormat, muxer: str, options: Sequence[str] = ()) -> Iterator[IO[bytes]]:
    """ffmpeg's output. Close it to stop early: ffmpeg's verdict on the rest of the file then does not count."""
    command = ["ffmpeg", "-nostdin", "-threads", "1", *options, *file.arguments, "-map", f"0:a:{track.number}"]
    command += ["-ar", str(track.sample_rate), "-ac", str(track.channels), "-c:a", "pcm_f32le", "-f", muxer, "pipe:1"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout
            if not process.stdout.closed and process.wait():
                log.seek(0)
                raise _failure(file.name, process.returncode, log.read(4096))
        finally:
            process.kill()


def _failure(name: str, status: int, log: bytes) -> Rejection:
    """Only a complaint about the data is held against the file. A killed or broken ffmpeg is not."""
    message = " ".join(log.decode(errors="replace").split())[-200:]
    bad_data = any(sign in log for sign in (b"Invalid data", b"Invalid argument", b"End of file", b"not found"))
    reason = "audio_unreadable" if status > 0 and bad_data else READ_ERROR
    return Rejection(reason, f"ffmpeg could not read {name}: {message or f'exit status {status}'}")
