"""Models that their makers ship as ONNX files."""

import onnxruntime


def open_session(path: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # each task has one core
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
