"""Frame energy: the linear RMS level, at 100 frames a second."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ttsray.steps.step import Encoder, EncoderPart, Files

_WINDOW = 2048
_HOP = 160
_STEP = 32  # divides both, so each sample is squared and summed once


class Energy(EncoderPart):
    kind: str = "rms"

    min_samples = _WINDOW // 2 + 1
    memory_bytes = 0

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"energy": pa.list_(pa.float32())}

    def load(self, files: Files, device: str) -> Encoder:
        return _EnergyEncoder()


class _EnergyEncoder:
    def encode(self, waves: Sequence[np.ndarray]) -> Mapping[str, Sequence[np.ndarray]]:
        return {"energy": [_levels(wave) for wave in waves]}


def _levels(wave: np.ndarray) -> np.ndarray:
    padded = np.pad(wave, _WINDOW // 2, "reflect")
    steps = padded[: len(padded) // _STEP * _STEP].reshape(-1, _STEP)
    windows = np.lib.stride_tricks.sliding_window_view(np.vecdot(steps, steps), _WINDOW // _STEP)[:: _HOP // _STEP]
    return np.sqrt(windows.sum(axis=1) / _WINDOW)
