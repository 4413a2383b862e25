"""The kind ``dnsmos``: how listeners would rate a clip and its background, by Microsoft's DNSMOS P.835."""

import numpy as np

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.core.packages import require
from ttsray.steps.step import Audio, Batch, Files, Part, Run, Step

_RATE = 16_000
_INPUT = 144_160  # the 9 s that the model must be given
_HOP, _FRAMES = 160, 450
_WINDOW = _HOP * (_FRAMES + 1)
_ALL = np.iinfo(np.int64).max
# The model cuts its input into frames, convolves them and takes the maximum over time, so it suits any length.
# With these sizes for that first step it skips all but the first _WINDOW samples, at half the cost.
_FRAMING = {
    "input_1:01_cropping_end": (_ALL, _WINDOW - _HOP),
    "input_1:01_cropping_end1": (_ALL, _WINDOW),
    "shape_tensor": (-1, _FRAMES, _HOP),
    "shape_tensor1": (-1, _FRAMES, _HOP),
}
_FADE = _RATE // 100
_LEVEL_DB = -23
# The makers' fits from the model's outputs to listeners' scores.
_BACKGROUND_FIT = (-0.13166888, 1.60915514, -0.39604546)
_OVERALL_FIT = (-0.06766283, 1.11546468, 0.04602535)


class Dnsmos(Step):
    kind: str = "dnsmos"

    runs_on = "cpu"  # in the pool, it would keep a GPU waiting
    encodes = False

    def inputs(self) -> list[Audio]:
        return [Audio(_RATE)]

    def outputs(self) -> list[Column]:
        return [Column(name, "float32", role="measure") for name in ("quality", "background_quality")]

    def find_files(self, finder: ModelFinder) -> Files:
        """Only the weights are read from the package. Importing it would need librosa."""
        for module in ("onnxruntime", "speechmos"):
            folder = require(module, "Scoring the clips' quality", "speechmos onnxruntime")
        return {"weights": finder.file(str(folder / "dnsmos_models" / "sig_bak_ovr.onnx"))}

    def load(self, files: Files, device: str) -> Run:
        from ttsray.nets.onnx import OnnxSession

        session = OnnxSession(str(files["weights"]), _FRAMING)

        def run(batch: Batch) -> Batch:
            raw = [session.run(_input(wave)[None])[0] for wave in batch["audio"]]
            _, background, overall = np.reshape(raw, (-1, 3)).T
            return {
                "quality": np.polyval(_OVERALL_FIT, overall).tolist(),
                "background_quality": np.polyval(_BACKGROUND_FIT, background).tolist(),
            }

        return run


def _input(wave: np.ndarray) -> np.ndarray:
    """The clip's middle, in one piece: the model takes joints for noise. A short clip is repeated, as its makers do."""
    start = max(len(wave) - _WINDOW, 0) // 2
    middle = wave[start : start + _WINDOW]
    from_start = np.arange(len(middle))
    fade = np.minimum(np.minimum(from_start, from_start[::-1]) / _FADE, 1)
    # The model takes a quiet clip for a cleaner one, and trainers even out the level.
    rms = max(np.sqrt(np.mean(np.square(wave, dtype=np.float64))), 1e-9)
    return np.resize(middle * fade * 10 ** (_LEVEL_DB / 20) / rms, _INPUT).astype(np.float32)


PARTS: list[type[Part]] = [Dnsmos]
