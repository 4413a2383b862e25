"""Content features for voice conversion: what is said, 50 times a second, from a HuBERT-family model."""

import re
from typing import Any, Literal

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.nets.shapes import RATE
from ttsray.steps.speech.wav2vec2 import FRAMES_PER_S, MIN_SAMPLES, Wav2Vec2, find_model
from ttsray.steps.step import Audio, Files, Run, Step

_V1_LAYER = 9

# The names under which Applio, RVC and the hub's own conversion keep ContentVec.
_CONTENTVEC = re.compile(r"(^|[/\\])(content[-_]?vec(-best)?|hubert_base)/*(@[^/]+)?$", re.IGNORECASE)


class Content(Step):
    kind: str = "content"
    model: str = "lengyue233/content-vec-best"

    features: Literal["v1", "v2"] = "v2"
    """v1 is layer 9 through the checkpoint's ``final_proj``. v2 is the last layer."""

    normalize: bool = False
    """Scale each clip to zero mean and unit variance. It must match what the converter does at inference."""

    not_fingerprinted = ("model",)
    memory_bytes = 700 << 20

    def inputs(self) -> list[Audio]:
        return [Audio(RATE, min_samples=MIN_SAMPLES)]

    def outputs(self, width: int | None = None) -> list[Column]:
        return [Column("content", "float32", (None, width), frames_per_s=FRAMES_PER_S)]

    def find_files(self, finder: ModelFinder) -> Files:
        files = find_model(self.model, finder)
        self._model(files)  # checks the weights
        return files

    def final_outputs(self, files: Files) -> list[Column]:
        return self.outputs(self._model(files).width)

    def stored_facts(self, files: Files) -> dict[str, Any]:
        model = self._model(files)
        config = model.config
        base = (config.model_type, config.hidden_size, config.num_hidden_layers) == ("hubert", 768, 12)
        usual = base and model.has_final_proj and bool(_CONTENTVEC.search(self.model))
        described = {"model": self.model, "usual": usual, "features": self.features, "width": model.width}
        return described | {"frames_per_s": FRAMES_PER_S}

    def load(self, files: Files, device: str) -> Run:
        net = self._model(files).load(device, self.normalize)
        return lambda batch: {"content": net.features(batch["audio"])}

    def _model(self, files: Files) -> Wav2Vec2:
        return Wav2Vec2(files, _V1_LAYER, final_proj=True) if self.features == "v1" else Wav2Vec2(files, None)
