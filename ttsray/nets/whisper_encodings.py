"""Whisper's encoder, for the steps of one process that listen to the same clips."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from ttsray.nets.device import float32_mode
from ttsray.nets.whisper_layers import EncodedWindows, Encoder

_MOST_BYTES = 1 << 30  # beyond it, a window is encoded again


class SharedEncoder:
    """Once a step ``expects_reuse``, each window's output is kept until that step has had its turn at the batch.

    Outputs are found by the window's samples, so a step gets the values that it would have computed.
    """

    def __init__(self, encoder: Encoder, mode: str) -> None:
        self._encoder, self._mode = encoder, mode
        self._kept: dict[int, EncodedWindows] = {}
        self.expects_reuse = False

    def __call__(self, waves: Sequence[np.ndarray]) -> EncodedWindows:
        keys = [xxhash.xxh3_128_intdigest(wave.tobytes()) for wave in waves] if self.expects_reuse else []
        if len(keys) == 1 and keys[0] in self._kept:
            return self._kept[keys[0]]
        with float32_mode(self._mode):
            encoded = self._encoder(waves)
        has_room = sum(window.frames.nbytes for window in self._kept.values()) < _MOST_BYTES
        for row, key in enumerate(keys if has_room else ()):
            self._kept[key] = EncodedWindows(encoded.frames[row : row + 1], encoded.bias[row : row + 1])
        return encoded

    @contextlib.contextmanager
    def last_use(self) -> Iterator[None]:
        """Around the last step's work on a batch."""
        try:
            yield
        finally:
            self._kept.clear()

    @contextlib.contextmanager
    def reusing(self) -> Iterator[None]:
        """Around work that listens twice to the same windows, and leaves none to another step."""
        before, self.expects_reuse = self.expects_reuse, True
        try:
            with self.last_use():
                yield
        finally:
            self.expects_reuse = before
