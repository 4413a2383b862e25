"""Models that their makers ship as ONNX files, with one input and one output."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

# It reports to its makers by default, and reads this switch as it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


class OnnxSession:
    def __init__(self, path: str, sizes: Mapping[str, Sequence[int]] | None = None) -> None:
        """``sizes`` take the place of the graph's constants of those names."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # each task has one core
        self._constants = []  # onnxruntime does not copy them
        for name, values in (sizes or {}).items():
            self._constants.append(onnxruntime.OrtValue.ortvalue_from_numpy(np.array(values, np.int64)))
            options.add_initializer(name, self._constants[-1])
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def run(self, batch: np.ndarray) -> np.ndarray:
        return np.asarray(self._session.run(None, {self._input: batch})[0])
