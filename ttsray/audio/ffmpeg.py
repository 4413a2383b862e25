"""The formats that libsndfile lacks (M4A, AAC, WMA, videos), through the ``ffmpeg`` and ``ffprobe`` programs."""

import bisect
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from ttsray.audio.ffmpeg_programs import MediaFile, TrackFormat, decoding, require_programs
from ttsray.audio.tracks import UnbrokenSound, find_track

HEAD_BYTES = 1024

_SKIP_FRAMES = 1 << 17
GRID_S = 120
"""A span is decoded from the last multiple of this, so neighbours share one process. An AAC decoder draws noise, and
only a fixed starting point gives a span the same samples whatever was read before it."""
_TAIL_S = 2  # by which a span may overlap the one before it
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


class FfmpegReader:
    def __init__(self, path: str, demuxer: str, name: str) -> None:
        require_programs(name)
        self._file, self.format = MediaFile(path, demuxer, name), demuxer
        info = os.stat(path)
        self._track, self._stretches, self._clock = find_track(self._file, (info.st_size, info.st_mtime_ns))
        self.sample_rate, self.channels = self._track.sample_rate, self._track.channels
        self.frames = self._stretches[-1].played.stop
        self._pass: _Pass | None = None

    def close(self) -> None:
        if self._pass:
            self._pass.close()
            self._pass = None

    def revision(self, span: range) -> int:
        first = self._stretches[0].played
        if self._track.number or span.stop > first.stop:
            return 2
        needs_seek = span.start >= 2 * self.sample_rate
        return int(first.start > 0 or (needs_seek and not isinstance(self._clock, range)))

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        stop = min(start + count, self.frames)
        if start >= stop:
            return
        decoder = self._pass_to(next(self._parts(start, self.frames), UnbrokenSound(range(0), 0)).decoded_start)
        for first in range(start, stop, size):
            block = np.zeros((min(size, stop - first), self.channels), np.float32)
            for played, decoded_start in self._parts(first, first + len(block)):
                offset = played.start - first
                frames = decoder.read(decoded_start, block[offset : offset + len(played)])
                if frames < len(played):  # the file has less than it promised
                    if offset + frames:
                        yield block[: offset + frames]
                    return
            yield block

    def _parts(self, start: int, stop: int) -> Iterator[UnbrokenSound]:
        """What lies of the track's stretches between these frames."""
        earliest = bisect.bisect_right(self._stretches, start, key=lambda stretch: stretch.played.stop)
        for number in range(earliest, len(self._stretches)):
            played, decoded_start = self._stretches[number]
            if played.start >= stop:
                return
            first = max(played.start, start)
            yield UnbrokenSound(range(first, min(played.stop, stop)), decoded_start + first - played.start)

    def _pass_to(self, frame: int) -> "_Pass":
        on_grid_s = min(frame // (GRID_S * self.sample_rate) * GRID_S, len(self._clock))
        second = max(0, on_grid_s - 1)  # an early one: the first frames after a seek are wrong
        if not (self._pass and self._pass.second == second and self._pass.reaches(frame)):
            self.close()
            seek = ("-ss", f"{self._clock[second]:.6f}") if second else ()
            self._pass = _Pass(self._file, self._track, second, seek)
        return self._pass


class _Pass:
    """One process, which decodes from a whole second on."""

    def __init__(self, file: MediaFile, track: TrackFormat, second: int, seek: tuple[str, ...]) -> None:
        self.second, self._position = second, second * track.sample_rate
        self._tail, self._tail_frames = np.empty((0, track.channels), np.float32), _TAIL_S * track.sample_rate
        self._stack = ExitStack()
        self._output = self._stack.enter_context(decoding(file, track, "f32le", seek))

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
