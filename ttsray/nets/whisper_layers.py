"""Whisper's encoder and decoder."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ttsray.nets.device import Device, float32_mode
from ttsray.nets.layers import LayerNorm, Linear, PackedLinear, Weights, has_onednn
from ttsray.nets.mel import MelPower, centred, lay_out
from ttsray.nets.packing import round_up
from ttsray.nets.whisper_shapes import FRAMES, HEAD_WIDTH, WINDOW

_HOP = WINDOW // FRAMES
_MARGIN, _STRIDE, _TAIL = 50, 7, 4  # frames of padding: all of its first second, then one in seven, and its last four
_LENGTH_STEP = 128  # frames: oneDNN builds a kernel for each length, so windows should come in few


class EncodedWindows(NamedTuple):
    """The encoder's output for some windows."""

    frames: Tensor
    """``[windows, frames, width]``"""
    bias: Tensor
    """``[windows, 1, frames]``: the log of how many frames each stands for, to add to attention's scores."""

    @classmethod
    def joined(cls, groups: Sequence["EncodedWindows"]) -> "EncodedWindows":
        """Padded to the longest."""
        if len(groups) == 1:
            return groups[0]
        most = max(group.frames.shape[1] for group in groups)
        frames, biases = zip(*(group.padded(most) for group in groups), strict=True)
        return cls(torch.cat(frames), torch.cat(biases))

    def padded(self, length: int) -> "EncodedWindows":
        """The added frames draw no attention."""
        added = length - self.frames.shape[1]
        return EncodedWindows(F.pad(self.frames, (0, 0, 0, added)), F.pad(self.bias, (0, added), value=-math.inf))


def _thinned(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames to compute of a window that holds so many samples, and their bias.

    The model knows no other length than 30 s. With the padding cut off, it misjudges silence and may not find the
    text's end. But neighbouring frames of padding are much alike, so one can draw the attention of several.
    """
    whole = min(samples // _HOP + _MARGIN, FRAMES - _TAIL)
    sampled = np.arange(whole + _STRIDE // 2, FRAMES - _TAIL, _STRIDE)
    kept = np.concatenate([np.arange(whole), sampled, np.arange(FRAMES - _TAIL, FRAMES)])
    return kept, np.repeat([0, math.log(_STRIDE), 0], [whole, len(sampled), _TAIL])


def _layers(weights: Weights, name: str) -> list[str]:
    count = sum(key.startswith(name) and key.endswith("fc1.weight") for key in weights)
    return [f"{name}.layers.{i}" for i in range(count)]


def _heads(rows: Tensor) -> Tensor:
    """``[batch, time, width]`` as ``[batch, heads, time, 64]``."""
    return rows.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)


class _WhisperBlock:
    """The self-attention and the feed-forward part, which the encoder's layers and the decoder's share."""

    def __init__(
        self, weights: Weights, name: str, where: torch.device, dtype: torch.dtype, linear: type[Linear]
    ) -> None:
        self._norms = [LayerNorm(weights, f"{name}.{norm}_layer_norm", where) for norm in ("self_attn", "final")]
        self._qkv = [linear.named(weights, f"{name}.self_attn.{part}_proj", where, dtype) for part in "qkv"]
        self._out, self._up, self._down = (
            linear.named(weights, f"{name}.{part}", where, dtype) for part in ("self_attn.out_proj", "fc1", "fc2")
        )

    def attend(self, x: Tensor, mask: Tensor | None, past: list[Tensor] | None = None) -> Tensor:
        """``past`` holds the keys and values of the tokens so far, and gains these."""
        normed = self._norms[0](x)
        query, *pair = (_heads(project(normed)).contiguous() for project in self._qkv)
        if past is not None:
            pair = past[:] = [torch.cat(both, 2) for both in zip(past, pair, strict=True)] if past else pair
        mixed = F.scaled_dot_product_attention(query, pair[0], pair[1], mask)
        return x.add_(self._out(mixed.transpose(1, 2).flatten(2)))

    def feed(self, x: Tensor) -> Tensor:
        return x.add_(self._down(self._up(self._norms[1](x), gelu=True)))


class Encoder:
    def __init__(self, weights: Weights, device: Device, dtype: torch.dtype, thin: bool) -> None:
        self._device, self._thin, where = device, thin, device.where
        self._mel = MelPower(weights["encoder.conv1.weight"].shape[1], where)
        self._convolutions = [
            Linear(weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"], where, dtype)
            for name in ("encoder.conv1", "encoder.conv2")
        ]
        self._positions = weights["encoder.embed_positions.weight"].to(where)
        linear = PackedLinear if has_onednn(where, dtype) else Linear
        self._blocks = [_WhisperBlock(weights, name, where, dtype, linear) for name in _layers(weights, "encoder")]
        self._norm = LayerNorm(weights, "encoder.layer_norm", where)

    def __call__(self, waves: Sequence[np.ndarray]) -> EncodedWindows:
        chosen = [_thinned(len(wave) if self._thin else WINDOW) for wave in waves]
        kept = np.zeros((len(waves), max(len(frames) for frames, _ in chosen)), np.int64)
        bias = np.full(kept.shape, -np.inf, np.float32)
        for row, (frames, weights) in enumerate(chosen):
            kept[row, : len(frames)], bias[row, : len(frames)] = frames, weights
        # The convolutions give one value all through the padding, but for its last frame. So a little of it is enough.
        count = min(FRAMES, max(map(len, waves)) // _HOP + _MARGIN)
        sources = np.maximum(kept - (FRAMES - count), np.minimum(kept, count - 2))
        sources += count * np.arange(len(waves))[:, None]
        tape, _, frames = lay_out([centred(np.pad(wave, (0, count * _HOP - len(wave)))) for wave in waves], wide=False)
        batch = self._device.upload(tape, frames=frames, kept=kept, sources=sources, bias=bias[:, None])

        with float32_mode("ieee"):
            power = self._mel(batch["samples"], batch["frames"]).unflatten(0, (len(waves), -1))[:, :-1]
        level = power.clamp(min=1e-10).log10()
        x = (level.maximum(level.amax((1, 2), keepdim=True) - 8) + 4) / 4
        for stride, convolve in enumerate(self._convolutions, 1):
            x = convolve(F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2), gelu=True)
        mask = batch["bias"][:, None].to(x.dtype) if self._thin else None
        x = x.flatten(0, 1)[batch["sources"]] + self._positions[batch["kept"]]
        for block in self._blocks:
            x = block.feed(block.attend(x, mask))
        return EncodedWindows(self._norm(x), batch["bias"].clone())  # or it would keep the samples alive


class _Sound:
    """The two products that cross-attention takes with the frames of some windows."""

    score: Callable[[Tensor], Tensor]
    mix: Callable[[Tensor], Tensor]

    def __init__(self, windows: EncodedWindows) -> None:
        self.windows = windows
        frames, bias = windows
        if frames.is_cpu and len(frames) == 1:
            frames, bias = windows.padded(round_up(frames.shape[1], _LENGTH_STEP))
            self.score = PackedLinear(frames[0], bias.flatten(), frames.device)
            self.mix = PackedLinear(frames[0].T, None, frames.device)
        else:
            self.score = lambda queries: bias.baddbmm(queries, frames.mT)
            self.mix = lambda shares: shares @ frames


class _Listening:
    """Cross-attention with no keys or values of its own: their projections move to the query and to the result.

    That is the same sum in another order. It saves projecting every frame twice for each layer, and all layers then
    read one small tensor for each window, so that many windows can be decoded at once.
    """

    def __init__(self, weights: Weights, name: str, where: torch.device) -> None:
        self._norm = LayerNorm(weights, f"{name}_layer_norm", where)
        self._query, self._out = (PackedLinear.named(weights, f"{name}.{part}_proj", where) for part in ("q", "out"))
        self._key, self._value = (
            weights[f"{name}.{part}_proj.weight"].to(where).unflatten(0, (-1, HEAD_WIDTH)) for part in "kv"
        )
        self._bias = weights[f"{name}.v_proj.bias"].to(where)

    def __call__(self, x: Tensor, state: "State") -> Tensor:
        query = self._query(self._norm(x)).unflatten(2, (-1, HEAD_WIDTH)) / math.sqrt(HEAD_WIDTH)
        query = torch.einsum("bthc,hcw->bthw", query, self._key)
        heard = []
        for asked, sound in zip(query.flatten(1, 2).chunk(len(state.sounds)), state.sounds, strict=True):
            shares = sound.score(asked).softmax(2)
            heard.append(sound.mix(shares))
        if state.attention is not None:
            state.attention.append(shares[0].unflatten(0, query.shape[1:3]))
        mixed = torch.cat(heard).view(query.shape)
        return x.add_(self._out(torch.einsum("bthw,hcw->bthc", mixed, self._value).flatten(2) + self._bias))


class State:
    """What the decoder keeps for the windows that it has not finished."""

    def __init__(self, sounds: list[EncodedWindows], depth: int) -> None:
        """``sounds`` are the encoder's outputs for the rows, in runs of one size."""
        self.sounds = [_Sound(windows) for windows in sounds]
        self.length = 0
        self.attention: list[Tensor] | None = None
        """For one row. If it is a list, each layer adds where the tokens listened: ``[tokens, heads, frames]``."""
        self.past: list[list[Tensor]] = [[] for _ in range(depth)]

    def keep(self, rows: Tensor) -> None:
        self.past = [[tensor[rows] for tensor in pair] for pair in self.past]
        if len(self.sounds) == 1:
            self.sounds = [_Sound(EncodedWindows(*(tensor[rows] for tensor in self.sounds[0].windows)))]
        else:
            self.sounds = [self.sounds[i] for i in rows.tolist()]


class Decoder:
    def __init__(self, weights: Weights, where: torch.device) -> None:
        self._tokens = weights["decoder.embed_tokens.weight"].to(where)
        self.logits = PackedLinear(self._tokens, None, where)
        self.positions = weights["decoder.embed_positions.weight"].to(where)
        self.layers: list[tuple[_WhisperBlock, _Listening]] = []
        for name in _layers(weights, "decoder"):
            block = _WhisperBlock(weights, name, where, torch.float32, PackedLinear)
            self.layers.append((block, _Listening(weights, f"{name}.encoder_attn", where)))
        self._norm = LayerNorm(weights, "decoder.layer_norm", where)

    def __call__(self, tokens: Tensor, state: State) -> Tensor:
        """The logits after each row's further ``tokens``."""
        start, new = state.length, tokens.shape[1]
        state.length += new
        mask = tokens.new_ones(new, state.length, dtype=torch.bool).tril(start) if new > 1 else None
        return self.logits(self.hidden(tokens, slice(start, state.length), mask, state)[:, -1])

    def hidden(self, tokens: Tensor, places: Tensor | slice, mask: Tensor | None, state: State) -> Tensor:
        """The output at each token. ``mask`` says which tokens each one sees, those of ``state`` first."""
        x = self._tokens[tokens] + self.positions[places]
        for (block, listen), past in zip(self.layers, state.past, strict=True):
            x = block.feed(listen(block.attend(x, mask, past), state))
        return self._norm(x)
