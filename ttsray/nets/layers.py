"""Checkpoint reading, and the layers that hold most of the arithmetic."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

Weights = Mapping[str, Tensor]

_TYPICAL_ROWS = 16


def read_weights(path: Path, names: Mapping[str, str] | None = None) -> dict[str, Tensor]:
    """Map a checkpoint into memory, so that only the tensors that are used get read.

    ``names`` gives the file's name for each tensor wanted.
    """
    if path.suffix.lower() == ".safetensors":
        state = load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        state = state.get("model_state", state)
    return dict(state) if names is None else {name: state[stored].float() for name, stored in names.items()}


def has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32


class Linear:
    """With AVX-512 this calls oneDNN, since torch's default library, MKL, leaves it unused on AMD processors.

    With AVX2 alone, MKL is the faster of the two.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        self._dtype = dtype
        self._onednn = has_onednn(device, dtype)
        self._weight = (weight.contiguous() if self._onednn else weight).to(device, dtype)
        self._bias = None if bias is None else bias.to(device, dtype)

    @classmethod
    def named(cls, weights: Weights, name: str, device: torch.device, dtype: torch.dtype = torch.float32) -> "Linear":
        """A 1-D convolution becomes a layer over rows that hold its taps side by side."""
        weight = weights[f"{name}.weight"]
        return cls(weight.movedim(1, -1).flatten(1), weights.get(f"{name}.bias"), device, dtype)

    @classmethod
    def nearness(cls, codebook: Tensor, device: torch.device) -> "Linear":
        """A row's largest output is that of the codebook's entry that lies nearest to it."""
        return cls(codebook, codebook.square().sum(1) / -2, device)

    def __call__(self, rows: Tensor, gelu: bool = False) -> Tensor:
        rows = rows.to(self._dtype)
        if self._onednn:
            activation = "gelu" if gelu else "none"
            return torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, activation, [], "none")
        result = F.linear(rows, self._weight, self._bias)
        return torch.ops.aten.gelu_(result) if gelu else result

    def add_to(self, total: Tensor, rows: Tensor) -> Tensor:
        """``total += self(rows)``, within the matrix product where the library can."""
        if self._onednn or self._bias is not None:
            return total.add_(self(rows))
        return total.addmm_(rows, self._weight.T)


class PackedLinear(Linear):
    """On a CPU it keeps its weights in oneDNN's order. Otherwise each product rearranges them, which for the few rows
    of a decoding step takes longer than the arithmetic."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(weight, bias, device, dtype)
        has_avx = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
        self._onednn |= device.type == "cpu" and dtype == torch.float32 and has_avx
        if self._onednn:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), _TYPICAL_ROWS)


class LayerNorm:
    def __init__(self, weights: Weights, name: str, device: torch.device, eps: float = 1e-5) -> None:
        self._weight = weights[f"{name}.weight"].to(device)
        self._bias = weights[f"{name}.bias"].to(device)
        self._eps = eps

    def __call__(self, rows: Tensor) -> Tensor:
        return F.layer_norm(rows, self._weight.shape, self._weight, self._bias, self._eps)


def rotary_speeds(head_width: int) -> Tensor:
    """In radians a position, for each pair of a head's channels."""
    return 1.0 / 10_000 ** (torch.arange(0, head_width, 2) / head_width)


def rotary_turns(positions: Tensor, speeds: Tensor) -> Tensor:
    angles = positions[:, None, None] * speeds
    return torch.polar(torch.ones_like(angles), angles)


def rotated(rows: Tensor, turns: Tensor) -> Tensor:
    """Rotary positions. A head's channels come out in another order, the same for queries and keys."""
    real, imaginary = rows.float().unflatten(1, (-1, 2, turns.shape[-1])).unbind(2)
    return torch.view_as_real(torch.complex(real, imaginary).mul_(turns)).flatten(2).to(rows.dtype)
