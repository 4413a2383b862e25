"""Pitch at 100 frames a second, in Hz and on RVC's coarse scale, from the FCPE model that torchfcpe ships."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field

from ttsray.core.errors import require_extra
from ttsray.core.model_files import ModelFinder
from ttsray.steps.step import Encoder, EncoderPart, Files

_LOWEST_HZ, _HIGHEST_HZ = 50, 1100


class Fcpe(EncoderPart):
    kind: str = "fcpe"

    threshold: float = Field(0.006, ge=0, lt=1)
    """A frame with no more confidence than this is unvoiced: 0 Hz."""

    min_samples = 512
    memory_bytes = 120 << 20

    def find_files(self, finder: ModelFinder) -> Files:
        require_extra("torchfcpe", "rvc")
        spec = importlib.util.find_spec("torchfcpe")
        assert spec and spec.origin
        return {"weights": finder.file(str(Path(spec.origin).parent / "assets" / "fcpe_c_v001.pt"))}

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"pitch_hz": pa.list_(pa.float32()), "pitch_coarse": pa.list_(pa.int32())}

    def load(self, files: Files, device: str) -> Encoder:
        import torch

        from ttsray.nets.device import Device
        from ttsray.nets.fcpe import FcpeNet

        weights = torch.load(files["weights"].path(), map_location="cpu", weights_only=True, mmap=True)["model"]
        return _PitchEncoder(FcpeNet(weights, Device(device), self.threshold).track)


@dataclass
class _PitchEncoder:
    track: Callable[[Sequence[np.ndarray]], list[np.ndarray]]

    def encode(self, waves: Sequence[np.ndarray]) -> Mapping[str, Sequence[np.ndarray]]:
        tracks = self.track(waves)
        return {"pitch_hz": tracks, "pitch_coarse": [coarse_pitch(track) for track in tracks]}


def coarse_pitch(hz: np.ndarray) -> np.ndarray:
    """1 to 255, evenly spaced in mels. Unvoiced frames give 1, which leaves 0 for padding."""
    low, high = np.log1p(_LOWEST_HZ / 700), np.log1p(_HIGHEST_HZ / 700)
    steps = 1 + 254 * (np.log1p(hz.astype(np.float64) / 700) - low) / (high - low)
    return np.rint(steps.clip(1, 255)).astype(np.int32)
