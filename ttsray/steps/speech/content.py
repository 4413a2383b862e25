"""Content features for voice conversion: what is said, 50 times a second, from a HuBERT-family model."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from ttsray.core.model_files import ModelFinder
from ttsray.steps.speech.wav2vec2 import FRAMES_PER_S, MIN_SAMPLES, Wav2Vec2, find_model
from ttsray.steps.step import Encoder, EncoderPart, Facts, Files

_V1_LAYER = 9

# The names under which Applio, RVC and the hub's own conversion keep ContentVec.
_CONTENTVEC = re.compile(r"(^|[/\\])(content[-_]?vec(-best)?|hubert_base)/*(@[^/]+)?$", re.IGNORECASE)


class Content(EncoderPart):
    kind: str = "content"
    model: str = "lengyue233/content-vec-best"

    features: Literal["v1", "v2"] = "v2"
    """v1 is layer 9 through the checkpoint's ``final_proj``. v2 is the last layer."""

    normalize: bool = False
    """Scale each clip to zero mean and unit variance. It must match what the converter does at inference."""

    min_samples = MIN_SAMPLES
    memory_bytes = 700 << 20

    def find_files(self, finder: ModelFinder) -> Files:
        files = find_model(self.model, finder)
        self._model(files)
        return files

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"content": pa.list_(pa.list_(pa.float32(), self._model(files).width))}

    def facts(self, files: Files) -> Facts:
        model = self._model(files)
        config = model.config
        base = (config.model_type, config.hidden_size, config.num_hidden_layers) == ("hubert", 768, 12)
        usual = base and model.has_final_proj and bool(_CONTENTVEC.search(self.model))
        described = {"model": self.model, "usual": usual, "features": self.features, "width": model.width}
        return Facts(other=described | {"frames_per_s": FRAMES_PER_S})

    def load(self, files: Files, device: str) -> Encoder:
        return _ContentEncoder(self._model(files).load(device, self.normalize).features)

    def _model(self, files: Files) -> Wav2Vec2:
        return Wav2Vec2(files, _V1_LAYER, final_proj=True) if self.features == "v1" else Wav2Vec2(files, None)


@dataclass
class _ContentEncoder:
    features: Callable[[Sequence[np.ndarray]], list[np.ndarray]]

    def encode(self, waves: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
        return {"content": self.features(waves)}
