"""The wav2vec2 and HuBERT networks, up to a chosen layer, run on packed sequences."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ttsray.nets.device import Device, Tape
from ttsray.nets.layers import LayerNorm, Linear, Weights
from ttsray.nets.packing import Packing, as_image_kernel, ceil_div, join_windows, positions, spans
from ttsray.nets.wav2vec2_shapes import FIELD, HOP, POSITION, Build

_WINDOW_FRAMES = 2000
_CONTEXT_FRAMES = 100  # computed and dropped on each side of a seam between windows
_CPU_CHUNK_FRAMES = 64  # the first convolution's output takes 128 kB a frame, and should stay in the cache
_NORM_EPS = 1e-5

Head = Callable[[Tensor], Tensor]


def _count_frames(samples: int) -> int:
    return (samples - FIELD) // HOP + 1


def _windows(wave: np.ndarray) -> list[np.ndarray]:
    step = _WINDOW_FRAMES - 2 * _CONTEXT_FRAMES
    starts = range(0, max(_count_frames(len(wave)) - _WINDOW_FRAMES, 0) + step, step)
    size = (_WINDOW_FRAMES - 1) * HOP + FIELD
    *full, last = (wave[start * HOP :] for start in starts)
    return [*(rest[:size] for rest in full), last]


def _standardized(wave: np.ndarray) -> np.ndarray:
    return (wave - wave.mean()) / np.sqrt(wave.var() + np.float32(1e-7))


class _Convolutions:
    """From samples to frames. No frame reaches past its own clip, so all the clips on a tape are convolved as one."""

    def __init__(self, weights: Weights, build: Build, device: torch.device) -> None:
        names = [f"feature_extractor.conv_layers.{i}" for i in range(len(build.strides))]
        self._sizes, self._strides = build.kernels, build.strides
        self._layers = [Linear.named(weights, f"{name}.conv", device) for name in names]
        self._norms = [] if build.group_norm else [LayerNorm(weights, f"{name}.layer_norm", device) for name in names]
        self._first = weights[f"{names[0]}.conv.weight"][:, 0].T.to(device, torch.float64)
        self._gain, self._shift = (weights[f"{names[0]}.layer_norm.{part}"].to(device) for part in ("weight", "bias"))

    def lay_out(self, waves: Sequence[np.ndarray]) -> tuple[Tape, dict[str, np.ndarray]]:
        """The tape, and for each hop of it the clip that it belongs to and that clip's first-layer steps left."""
        tape = Tape.of(waves, HOP, tail=self._sizes[0])
        sizes = np.array([len(wave) for wave in waves])
        hops = ceil_div(sizes, HOP)
        steps = (sizes - self._sizes[0]) // self._strides[0] + 1
        left = np.repeat(steps, hops) - positions(hops) * (HOP // self._strides[0])
        return tape, {"owners": np.repeat(np.arange(len(waves)), hops), "steps_left": left}

    def __call__(self, batch: Mapping[str, Tensor], clips: int, chunk: int) -> Tensor:
        """One row for each hop of the tape but the last."""
        owners, per_hop = batch["owners"], HOP // self._strides[0]
        steps = batch["samples"].unfold(0, self._sizes[0], self._strides[0])[: len(owners) * per_hop]
        steps = steps.unflatten(0, (-1, per_hop))
        if not self._norms:
            steps = F.pad(steps, (0, 1), value=1.0)
            kernels = self._normalizing_kernels(steps, batch, clips)
        frames = []
        for start in range(0, len(owners) - 1, chunk):
            hops = slice(start, start + chunk + 1)
            if self._norms:
                x = self._layer(0, steps[hops].flatten(0, 1))
            else:
                x = F.gelu(torch.bmm(steps[hops], kernels.index_select(0, owners[hops])).flatten(0, 1))
            for layer in range(1, len(self._layers)):
                taps = x.unfold(0, self._sizes[layer], self._strides[layer]).mT.flatten(1)
                x = self._layer(layer, taps)
            frames.append(x)
        return torch.cat(frames)

    def _layer(self, layer: int, taps: Tensor) -> Tensor:
        if self._norms:
            return F.gelu(self._norms[layer](self._layers[layer](taps)))
        return self._layers[layer](taps, gelu=True)

    def _normalizing_kernels(self, steps: Tensor, batch: Mapping[str, Tensor], clips: int) -> Tensor:
        """For each clip, the first convolution with its group norm folded in. The last row is the bias.

        That norm takes each channel's mean and variance over the whole clip. The convolution is linear, so both follow
        from the moments of its few inputs, and its large output never has to exist all at once.
        """
        inside = torch.arange(steps.shape[1], device=steps.device) < batch["steps_left"][:, None]
        inputs = steps.double().mul_(inside[:, :, None])
        by_hop = inputs.mT @ inputs
        sums = by_hop.new_zeros(clips, *by_hop.shape[1:]).index_add_(0, batch["owners"], by_hop)
        moments = sums / sums[:, -1:, -1:]
        mean = moments[:, -1:, :-1] @ self._first
        variance = (moments[:, :-1, :-1] @ self._first * self._first).sum(1, keepdim=True) - mean**2
        scale = self._gain * (variance + _NORM_EPS).rsqrt()
        return torch.cat([self._first * scale, self._shift - mean * scale], dim=1).float()


class _PositionFilter:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        self._affine = None
        if f"{POSITION}.conv.weight" in weights:
            kernel = weights[f"{POSITION}.conv.weight"]
            gain, shift, mean, variance = (
                weights[f"{POSITION}.batch_norm.{part}"].to(device)
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gain * (variance + _NORM_EPS).rsqrt()
            self._affine = (scale, shift - mean * scale)
        else:
            direction = weights[f"{POSITION}.conv.weight_v"]
            kernel = direction * (weights[f"{POSITION}.conv.weight_g"] / direction.square().sum((0, 1)).sqrt())
        self.reach = kernel.shape[2] // 2
        self._kernel = as_image_kernel(kernel).to(device)
        self._bias = weights[f"{POSITION}.conv.bias"].to(device)

    def __call__(self, x: Tensor, packing: Packing, batch: Mapping[str, Tensor]) -> Tensor:
        if self._affine:
            x = x * self._affine[0] + self._affine[1]
        return F.gelu(packing.convolve(x, self._kernel, self._bias, batch))


class _Wav2Vec2Block:
    def __init__(self, weights: Weights, name: str, build: Build, device: torch.device) -> None:
        self._build = build
        self._attention_norm = LayerNorm(weights, f"{name}.layer_norm", device, build.eps)
        self._mlp_norm = LayerNorm(weights, f"{name}.final_layer_norm", device, build.eps)
        *self._inputs, self._out = (
            Linear.named(weights, f"{name}.attention.{layer}_proj", device) for layer in ("q", "k", "v", "out")
        )
        self._up = Linear.named(weights, f"{name}.feed_forward.intermediate_dense", device)
        self._down = Linear.named(weights, f"{name}.feed_forward.output_dense", device)

    def __call__(self, x: Tensor, packing: Packing, batch: Mapping[str, Tensor]) -> Tensor:
        def attend(h: Tensor) -> Tensor:
            q, k, v = (layer(h).unflatten(1, (self._build.heads, -1)) for layer in self._inputs)
            return self._out(packing.attend(q, k, v, batch))

        if self._build.norm_first:
            x = attend(self._attention_norm(x)).add_(x)
            return self._down(self._up(self._mlp_norm(x), gelu=True)).add_(x)
        x = self._attention_norm(attend(x).add_(x))
        return self._mlp_norm(self._down(self._up(x, gelu=True)).add_(x))


class Wav2Vec2Net:
    """``weights`` are named as in transformers' bare model. The layers that run are those among them.

    ``normalize`` scales each clip to zero mean and unit variance.
    """

    def __init__(self, weights: Weights, build: Build, device: Device, normalize: bool) -> None:
        where = device.where

        def norm(name: str) -> Head:
            return LayerNorm(weights, name, where, build.eps) if f"{name}.weight" in weights else torch.nn.Identity()

        self._device = device
        self._build = build
        self._normalize = normalize
        self._convolutions = _Convolutions(weights, build, where)
        self._feature_norm = norm("feature_projection.layer_norm")
        self._project = Linear.named(weights, "feature_projection.projection", where)
        self._position = _PositionFilter(weights, where)
        self._encoder_norm = norm("encoder.layer_norm")
        depth = sum(name.endswith(".final_layer_norm.weight") for name in weights)
        self._blocks = [_Wav2Vec2Block(weights, f"encoder.layers.{i}", build, where) for i in range(depth)]
        self._final: Head = (
            Linear.named(weights, "final_proj", where) if "final_proj.weight" in weights else torch.nn.Identity()
        )
        self.batch_frames = device.budget(on_cpu=1500, most=8192, bytes_each=600 << 10)

    def features(self, waves: Sequence[np.ndarray], head: Head | None = None) -> list[np.ndarray]:
        """``[frames, width]`` for each clip of 400 samples or more, or what ``head`` makes of them on the device."""
        by_clip = [_windows(_standardized(wave) if self._normalize else wave) for wave in waves]
        windows = [window for clip in by_clip for window in clip]

        def forward(indices: list[int]) -> Tensor:
            x = self._forward([windows[i] for i in indices])
            return head(x) if head else x

        rows = self._device.map(forward, [_count_frames(len(window)) for window in windows], self.batch_frames)
        return join_windows(rows, by_clip, _CONTEXT_FRAMES)

    def nearest(self, codebook: np.ndarray) -> Head:
        """A head that gives each frame the index of the nearest row of ``codebook``."""
        nearness = Linear.nearness(torch.tensor(codebook, dtype=torch.float32), self._device.where)
        return lambda x: nearness(x).argmax(1).int()

    def _forward(self, waves: Sequence[np.ndarray]) -> Tensor:
        tape, arrays = self._convolutions.lay_out(waves)
        lengths = np.array([_count_frames(len(wave)) for wave in waves])
        packing = Packing(lengths, self._position.reach, self._device.wide)
        batch = self._device.upload(tape, frames=spans(tape.starts // HOP, lengths), **arrays, **packing.arrays)

        x = self._convolutions(batch, len(waves), tape.size if self._device.wide else _CPU_CHUNK_FRAMES)
        x = self._project(self._feature_norm(x.index_select(0, batch["frames"])))
        x += self._position(x, packing, batch)
        if not self._build.norm_first:
            x = self._encoder_norm(x)
        for block in self._blocks:
            x = block(x, packing, batch)
        return self._final(self._encoder_norm(x) if self._build.norm_first else x)
