"""WAV, FLAC, MP3, Ogg and the other formats of libsndfile."""

import re
from collections.abc import Iterator

import numpy as np
import soundfile

from ttsray.audio.streams.wav import PLACEHOLDER_BYTES
from ttsray.core.errors import Rejection
from ttsray.core.rows import CUT_SHORT

SYSTEM_ERROR = 2
"""libsndfile's code for a failed system call."""

_UNKNOWN_FRAMES = 1 << 60
_SHORT_WAV = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_MP3_LEAD_IN_FRAMES = 32 * 1152  # an MP3 frame draws on the bytes of earlier ones
_VORBIS_PAGE_FRAMES = 256 * 1024  # 255 packets of the usual largest size


class SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Keeps soundfile from seeking after each read, which is slow and corrupts MP3. ``seek`` still works."""
        return False


class SndfileReader:
    def __init__(self, file: SoundFile, name: str, frames: int | None = None, halved: bool = False) -> None:
        """``frames`` and ``halved`` are those of a ``Stream``."""
        self._file, self._halved = file, halved
        self._position = 0
        self.format: str = file.format
        self.sample_rate: int = file.samplerate
        self.channels: int = file.channels // 2 if halved else file.channels
        self.frames: int = file.frames if frames is None else frames
        if self.frames > _UNKNOWN_FRAMES:  # written to a pipe
            self.frames = sum(map(len, self.blocks(0, self.frames, 1 << 16)))
        elif short := _SHORT_WAV.search(file.extra_info):
            promised, held = int(short[1]), int(short[2])
            if held < 0.98 * promised and promised < PLACEHOLDER_BYTES:
                raise Rejection("audio_unreadable", f"{name} {CUT_SHORT}: it holds {held:,} of {promised:,} bytes")

    def revision(self, span: range) -> int:
        if not (span and span.start and self._file.subtype == "VORBIS" and self._lead_in(span.start)):
            return 0
        count = min(len(span), 4096)
        self._file.seek(span.start)
        direct, self._position = self._read(count), -1
        return int(not np.array_equal(direct, next(self.blocks(span.start, count, count), direct)))

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        if start != self._position:
            lead_in = min(start, self._lead_in(start))
            self._file.seek(start - lead_in)
            self._file.read(lead_in, "float32")
            self._position = start
        while count and len(block := self._read(min(size, count))):
            count -= len(block)
            self._position += len(block)
            yield block

    def _lead_in(self, start: int) -> int:
        if self._file.subtype == "VORBIS":  # a seek into the last page misses by what the encoder trimmed from it
            return max(0, start + _VORBIS_PAGE_FRAMES - self.frames)
        return _MP3_LEAD_IN_FRAMES if self.format == "MP3" else 0

    def _read(self, frames: int) -> np.ndarray:
        if self._file.subtype != "PCM_16":
            block = self._file.read(frames, "float32", always_2d=True)
            return block[:, 1::2] if self._halved else block
        # The same values in one system call. To convert them itself, libsndfile reads 8 kB at a time.
        block = self._file.read(frames, "int16", always_2d=True).astype(np.float32)
        block *= 2**-15
        return block
