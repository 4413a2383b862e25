"""pyannote's segmentation model, through onnxruntime: who of up to three people speaks in each frame of 10 s."""

import numpy as np

from ttsray.nets.onnx import OnnxSession
from ttsray.nets.shapes import RATE

_WINDOW = 10 * RATE
_HOP, _FIRST_CENTRE = 270, 495


class SegmentationNet:
    def __init__(self, path: str) -> None:
        self._session = OnnxSession(path)

    def probabilities(self, by_frame: np.ndarray) -> np.ndarray:
        """From ``[frames, samples]`` to ``[frames, 7]``: of silence, of each person alone, and of each pair.

        The people's numbers hold only within this window.
        """
        window = np.pad(by_frame.ravel(), (0, _WINDOW - by_frame.size))
        (logarithms,) = self._session.run(window[None, None])
        centres = (np.arange(len(by_frame)) + 0.5) * by_frame.shape[1]
        nearest = np.round((centres - _FIRST_CENTRE) / _HOP).astype(int).clip(0, len(logarithms) - 1)
        return np.asarray(np.exp(logarithms[nearest]))
