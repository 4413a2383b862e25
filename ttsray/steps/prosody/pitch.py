"""Pitch at 100 frames a second, in Hz and on RVC's coarse scale, from the FCPE model that torchfcpe ships."""

import numpy as np
from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.core.packages import require
from ttsray.nets.shapes import RATE
from ttsray.steps.step import Audio, Batch, Files, Run, Step

_LOWEST_HZ, _HIGHEST_HZ = 50, 1100


class Fcpe(Step):
    kind: str = "fcpe"

    threshold: float = Field(0.006, ge=0, lt=1)
    """A frame with no more confidence than this is unvoiced: 0 Hz."""

    memory_bytes = 120 << 20

    def inputs(self) -> list[Audio]:
        return [Audio(RATE, min_samples=512)]

    def outputs(self) -> list[Column]:
        dtypes = {"pitch_hz": "float32", "pitch_coarse": "int32"}
        return [Column(name, dtype, (None,), frames_per_s=100) for name, dtype in dtypes.items()]

    def find_files(self, finder: ModelFinder) -> Files:
        package = require("torchfcpe", "The pitch step", "torchfcpe")
        return {"weights": finder.file(str(package / "assets" / "fcpe_c_v001.pt"))}

    def load(self, files: Files, device: str) -> Run:
        import torch

        from ttsray.nets.device import Device
        from ttsray.nets.fcpe import FcpeNet

        weights = torch.load(files["weights"].path(), map_location="cpu", weights_only=True, mmap=True)["model"]
        net = FcpeNet(weights, Device(device), self.threshold)

        def run(batch: Batch) -> Batch:
            tracks = net.track(batch["audio"])
            return {"pitch_hz": tracks, "pitch_coarse": [coarse_pitch(track) for track in tracks]}

        return run


def coarse_pitch(hz: np.ndarray) -> np.ndarray:
    """1 to 255, evenly spaced in mels. Unvoiced frames give 1, which leaves 0 for padding."""
    low, high = np.log1p(_LOWEST_HZ / 700), np.log1p(_HIGHEST_HZ / 700)
    steps = 1 + 254 * (np.log1p(hz.astype(np.float64) / 700) - low) / (high - low)
    return np.rint(steps.clip(1, 255)).astype(np.int32)
