"""Speaker embeddings from the voice encoder that Chatterbox and Resemblyzer share."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field

from ttsray.core.errors import require_extra
from ttsray.core.model_files import ModelFinder
from ttsray.nets.shapes import EMBEDDING_WIDTH, voice_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.step import Encoder, EncoderPart, Files


class Voice(EncoderPart):
    kind: str = "voice"

    model: str = "hf://ResembleAI/chatterbox/ve.safetensors"
    """A weights file, or ``resemblyzer`` for the one that ships in that package."""

    raise_to_db: float | None = Field(None, ge=-100, le=0)
    """Clips quieter than this RMS level, in dBFS, are raised to it. Resemblyzer's weights expect -30."""

    min_samples = 201
    memory_bytes = 120 << 20

    def find_files(self, finder: ModelFinder) -> Files:
        files = {"weights": finder.file(_resemblyzer_weights() if self.model.lower() == "resemblyzer" else self.model)}
        _tensor_names(files)
        return files

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"speaker_emb": pa.list_(pa.float32(), EMBEDDING_WIDTH)}

    def load(self, files: Files, device: str) -> Encoder:
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.voice import VoiceNet

        weights = read_weights(files["weights"].path(), _tensor_names(files))
        return _VoiceEncoder(VoiceNet(weights, Device(device), self.raise_to_db).embed)


@dataclass
class _VoiceEncoder:
    embed: Callable[[Sequence[np.ndarray]], list[np.ndarray]]

    def encode(self, waves: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
        return {"speaker_emb": self.embed(waves)}


def _resemblyzer_weights() -> str:
    """Importing the package would load librosa and a compiled voice detector, which are not needed."""
    require_extra("resemblyzer", "units")
    spec = importlib.util.find_spec("resemblyzer")
    assert spec is not None and spec.origin is not None
    return str(Path(spec.origin).with_name("pretrained.pt"))


def _tensor_names(files: Files) -> dict[str, str]:
    return Checkpoint(files["weights"]).locate(
        voice_shapes(),
        lambda name: [name, name.replace("proj.", "linear.")],
        "a voice encoder, such as Chatterbox's ve.safetensors",
    )
