"""The kind ``melvq``: codes that ttts's quantiser has already written beside the audio."""

import io
import pickle
import struct
import warnings
import zipfile
from typing import Literal

import numpy as np
from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.step import Files, Run, Sidecar, Step

SUFFIXES = {"master": ".melvq.pth", "v2": ".vq.pth"}
"""By branch of ttts. Each has its own quantiser, so one's codes never stand in for the other's."""
_MAX_BYTES = 16 << 20  # an hour of codes takes under 1 MB

# torch.load lets through whatever its archive reader or its unpickler met.
_LOAD_ERRORS = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, struct.error, RuntimeError, EOFError, OSError),
    *(ValueError, TypeError, LookupError, AttributeError, AssertionError, OverflowError),
)


class _Malformed(Exception):
    """What is wrong with a file of codes."""


class MelVq(Step):
    kind: str = "melvq"

    vocab_size: int = Field(8192, gt=0, lt=2**31)
    """Codes must lie below it."""

    branch: Literal["master", "v2"] = "master"

    earlier_values = {"branch": "master"}  # noqa: RUF012

    def inputs(self) -> list[Sidecar]:
        return [Sidecar(SUFFIXES[self.branch], "codes_missing")]

    def outputs(self) -> list[Column]:
        return [Column("speech_tokens", "int32", (None,), vocab_size=self.vocab_size, pad_id=0)]

    def load(self, files: Files, device: str) -> Run:
        def codes(data: bytes) -> np.ndarray | Rejection:
            try:
                return self._parse(data)
            except _Malformed as problem:
                return Rejection("codes_malformed", f"the {SUFFIXES[self.branch]} file {problem}")

        return lambda batch: {"speech_tokens": list(map(codes, batch[Sidecar.key]))}

    def _parse(self, data: bytes) -> np.ndarray:
        codes = _load(data)
        for _ in range(3):  # leading axes of length one
            if isinstance(codes, list | tuple) and len(codes) == 1 and not isinstance(codes[0], int):
                codes = _as_list(codes[0])
        if not isinstance(codes, list | tuple) or not codes or any(type(code) is not int for code in codes):
            raise _Malformed("does not hold one sequence of whole numbers")
        if min(codes) < 0 or max(codes) >= self.vocab_size:
            raise _Malformed(f"has codes from {min(codes)} to {max(codes)}, and speech.vocab_size is {self.vocab_size}")
        return np.array(codes, np.int32)


def _load(data: bytes) -> object:
    import torch

    try:
        if _unpacked_size(data) > _MAX_BYTES:
            raise _Malformed(f"is larger than {_MAX_BYTES >> 20} MB")
        with warnings.catch_warnings(action="ignore"):
            return _as_list(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))
    except _LOAD_ERRORS as error:
        raise _Malformed(f"is no torch file of lists or tensors ({type(error).__name__})") from error


def _unpacked_size(data: bytes) -> int:
    if not data.startswith(b"PK"):
        return len(data)
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())


def _as_list(value: object) -> object:
    import torch

    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_meta or value.is_quantized:
        return value
    return value.tolist() if 0 < value.numel() <= _MAX_BYTES else None
