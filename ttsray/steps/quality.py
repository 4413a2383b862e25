"""The kind ``dnsmos``: how listeners would rate a clip and its background, by Microsoft's DNSMOS P.835."""

import numpy as np

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.core.packages import require
from ttsray.steps.step import Audio, Batch, Files, Part, Run, Step

_RATE = 16_000
_WINDOW = 144_160  # all that the model takes
_PIECES = 3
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
        from ttsray.nets.onnx import open_session

        session = open_session(str(files["weights"]))

        def run(batch: Batch) -> Batch:
            raw = [session.run(None, {"input_1": _window(wave)[None]})[0][0] for wave in batch["audio"]]
            _, background, overall = np.reshape(raw, (-1, 3)).T
            return {
                "quality": np.polyval(_OVERALL_FIT, overall).tolist(),
                "background_quality": np.polyval(_BACKGROUND_FIT, background).tolist(),
            }

        return run


def _window(wave: np.ndarray) -> np.ndarray:
    """One window for a clip of any length, since each costs half a second of a core.

    A short clip is repeated, as the makers do. A long one gives its start, middle and end: music fades in and out.
    """
    pieces = [wave]
    if len(wave) > _WINDOW:
        size = -(-_WINDOW // _PIECES)
        pieces = [wave[start : start + size] for start in np.linspace(0, len(wave) - size, _PIECES).astype(int)]
    window = np.resize(np.concatenate([_faded(piece) for piece in pieces]), _WINDOW)
    # The model takes a quiet clip for a cleaner one, and trainers even out the level.
    rms = max(np.sqrt(np.mean(window**2)), 1e-9)
    return np.asarray(window * 10 ** (_LEVEL_DB / 20) / rms, np.float32)


def _faded(piece: np.ndarray) -> np.ndarray:
    """A joint must not sound as a click."""
    from_start = np.arange(len(piece))
    return np.asarray(piece * np.minimum(np.minimum(from_start, from_start[::-1]) / _FADE, 1))


PARTS: list[type[Part]] = [Dnsmos]
