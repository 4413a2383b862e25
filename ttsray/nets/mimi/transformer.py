"""Mimi's causal transformer, on packed sequences."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ttsray.nets.layers import LayerNorm, Linear, Weights, rotary_speeds, rotary_turns, rotated
from ttsray.nets.packing import MASK_ROW, round_up
from ttsray.nets.shapes import MimiSize

_QUERIES = 64  # rows that attend together, to their own keys and the window before them

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class _MimiBlock:
    def __init__(self, weights: Weights, name: str, device: torch.device) -> None:
        self._attention_norm = LayerNorm(weights, f"{name}.input_layernorm", device)
        self._mlp_norm = LayerNorm(weights, f"{name}.post_attention_layernorm", device)
        layers = [*(f"self_attn.{projection}_proj" for projection in "qkvo"), "mlp.fc1", "mlp.fc2"]
        self._query, self._key, self._value, self._out, self._up, self._down = (
            Linear.named(weights, f"{name}.{layer}", device) for layer in layers
        )
        self._attention_scale = weights[f"{name}.self_attn_layer_scale.scale"].to(device)
        self._mlp_scale = weights[f"{name}.mlp_layer_scale.scale"].to(device)

    def __call__(self, x: Tensor, turns: Tensor, attend: Attend) -> None:
        h = self._attention_norm(x)
        q, k = rotated(self._query(h), turns), rotated(self._key(h), turns)
        x.addcmul_(self._out(attend(q, k, self._value(h).view(q.shape))), self._attention_scale)
        x.addcmul_(self._down(self._up(self._mlp_norm(x), gelu=True)), self._mlp_scale)


class Transformer:
    """A row attends to ``window`` rows, itself among them, or without one to all that its sequence has had."""

    def __init__(self, weights: Weights, name: str, size: MimiSize, window: int | None, device: torch.device) -> None:
        self._window = window
        self._blocks = [_MimiBlock(weights, f"{name}.layers.{i}", device) for i in range(size.depth)]
        self._speeds = rotary_speeds(size.width // size.heads).to(device)

    def __call__(self, x: Tensor, lengths: np.ndarray, on_device: Mapping[str, Tensor]) -> Tensor:
        """In place. ``on_device`` holds each row's position in its sequence, as ``positions``."""
        positions, longest = on_device["positions"], int(lengths.max())
        turns = rotary_turns(positions, self._speeds)
        window = min(self._window or longest, longest)
        attend = _causal if window == len(x) else _banded(positions.clamp(max=window - 1), window)
        for block in self._blocks:
            block(x, turns, attend)
        return x


def _causal(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    queries, keys, values = (x.transpose(0, 1)[None] for x in (q, k, v))
    return F.scaled_dot_product_attention(queries, keys, values, is_causal=True)[0].transpose(0, 1).flatten(1)


def _banded(reach: Tensor, window: int) -> Attend:
    """Each row attends to itself and ``reach`` rows before it. Time and memory grow as rows times ``window``."""
    rows, spare = len(reach), -len(reach) % _QUERIES
    before = round_up(window, MASK_ROW)
    span = torch.arange(before + _QUERIES, device=reach.device)
    distances = span[before:, None] - span
    hidden = (distances < 0) | (distances > F.pad(reach, (0, spare)).view(-1, 1, _QUERIES, 1))
    mask = torch.zeros_like(hidden, dtype=torch.float32).masked_fill_(hidden, -torch.inf)

    def blocks(x: Tensor, earlier: int) -> Tensor:
        return F.pad(x, (0, 0, 0, 0, earlier, spare)).unfold(0, earlier + _QUERIES, _QUERIES).transpose(2, 3)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        result = F.scaled_dot_product_attention(blocks(q, 0), blocks(k, before), blocks(v, before), mask)
        return result.transpose(1, 2).flatten(2).flatten(0, 1)[:rows]

    return attend
