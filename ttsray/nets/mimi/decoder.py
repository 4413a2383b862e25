"""From Mimi's codes back to sound, a clip at a time on the CPU, for listening."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ttsray.nets.layers import Weights
from ttsray.nets.mimi.encoder import entries
from ttsray.nets.mimi.transformer import Transformer
from ttsray.nets.shapes import MIMI_STRIDES, MimiSize


class MimiDecoder:
    def __init__(self, weights: Weights, size: MimiSize, codebooks: int, window: int | None) -> None:
        self._weights = weights
        self._entries = [entries(weights, number) for number in range(codebooks)]
        self._transformer = Transformer(weights, "decoder_transformer", size, window, torch.device("cpu"))

    @torch.inference_mode()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        """``[codebooks, frames]`` gives 1,920 samples a frame, at 24 kHz."""
        rows = torch.stack([table[row.tolist()] for table, row in zip(self._entries, codes, strict=True)])
        x = self._project("semantic", rows[0]) + self._project("acoustic", rows[1:].sum(0))
        x = F.conv_transpose1d(x, self._weights["upsample.conv.weight"], stride=2, groups=len(x))[:, :-2]
        steps = x.shape[1]
        x = self._transformer(x.T.contiguous(), np.array([steps]), {"positions": torch.arange(steps)}).T
        x = self._convolve("0", x)
        for stage, stride in enumerate(reversed(MIMI_STRIDES)):
            x = F.conv_transpose1d(F.elu(x), *self._layer(str(3 * stage + 2)), stride)[:, :-stride]
            block = f"{3 * stage + 3}.block"
            x = x + self._convolve(f"{block}.3", F.elu(self._convolve(f"{block}.1", F.elu(x))))
        return self._convolve("14", F.elu(x))[0].numpy()

    def _project(self, kind: str, rows: Tensor) -> Tensor:
        return self._weights[f"quantizer.{kind}_residual_vector_quantizer.output_proj.weight"][..., 0] @ rows.T

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"decoder.layers.{name}.conv.weight"], self._weights[f"decoder.layers.{name}.conv.bias"]

    def _convolve(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self._layer(name)
        return F.conv1d(F.pad(x, (weight.shape[-1] - 1, 0)), weight, bias)
