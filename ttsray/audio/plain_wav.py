"""A sound 16-bit WAV file, which most corpora are made of. libsndfile takes longer to open a clip than to read it."""

from collections.abc import Iterator

import numpy as np

from ttsray.audio.streams.source import Source
from ttsray.audio.streams.wav import PlainWavFormat


class PlainWavReader:
    def __init__(self, source: Source, plain: PlainWavFormat) -> None:
        self._source, self._data_at = source, plain.data_at
        self.sample_rate, self.channels, self.frames = plain.sample_rate, plain.channels, plain.frames

    def revision(self, span: range) -> int:
        return 0

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        width, stop = 2 * self.channels, min(start + count, self.frames)
        for first in range(start, stop, size):
            data = self._source.read(self._data_at + first * width, min(size, stop - first) * width)
            if not (frames := len(data) // width):
                return
            block = np.ndarray((frames, self.channels), "<i2", data).astype(np.float32)
            block *= 2**-15
            yield block
