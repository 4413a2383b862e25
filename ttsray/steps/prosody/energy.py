"""Frame energy: the linear RMS level, at 100 frames a second."""

import numpy as np

from ttsray.core.columns import Column
from ttsray.nets.shapes import RATE
from ttsray.steps.step import Audio, Files, Run, Step

_WINDOW = 2048
_HOP = 160
_STEP = 32  # divides both, so each sample is squared and summed once


class Energy(Step):
    kind: str = "rms"

    memory_bytes = 0

    def inputs(self) -> list[Audio]:
        return [Audio(RATE, min_samples=_WINDOW // 2 + 1)]

    def outputs(self) -> list[Column]:
        return [Column("energy", "float32", (None,), frames_per_s=RATE // _HOP)]

    def load(self, files: Files, device: str) -> Run:
        return lambda batch: {"energy": [_levels(wave) for wave in batch["audio"]]}


def _levels(wave: np.ndarray) -> np.ndarray:
    padded = np.pad(wave, _WINDOW // 2, "reflect")
    steps = padded[: len(padded) // _STEP * _STEP].reshape(-1, _STEP)
    windows = np.lib.stride_tricks.sliding_window_view(np.vecdot(steps, steps), _WINDOW // _STEP)[:: _HOP // _STEP]
    return np.sqrt(windows.sum(axis=1) / _WINDOW)
