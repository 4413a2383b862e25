"""From 24 kHz audio to Mimi's codes.

Clips lie on one tape, each in whole frames and after a spare one. Every convolution is causal and takes only the rows
that it is given, so its padding is made by clearing the rows just before each clip.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ttsray.nets.device import Device, Tape
from ttsray.nets.layers import Linear, Weights
from ttsray.nets.mimi.transformer import Transformer
from ttsray.nets.packing import ceil_div, gather, positions, spans, starts_of, taps
from ttsray.nets.shapes import MIMI_FRAME, MIMI_STRIDES, MimiSize, mimi_codebook

_LEAD = 1400  # the samples before a frame that reach its last strided convolution
_CPU_FRAMES = 128  # in the convolutions at a time, which bounds a long clip's memory
_CPU_TILE = 1 << 18  # values of a stage's input at a time, so that its passes stay in the cache


def entries(weights: Weights, codebook: int) -> Tensor:
    name = mimi_codebook(codebook)
    return weights[f"{name}.embed_sum"] / weights[f"{name}.cluster_usage"].clamp(min=1e-5)[:, None]


def _elu(x: Tensor) -> Tensor:
    """The median of ``x``, 0 and ``exp(x) - 1``. On a CPU, torch's own ELU takes twice as long, as does ``exp``."""
    if not x.is_cpu:
        return F.elu(x)
    curve = (x * math.log2(math.e)).exp2_().sub_(1)
    return torch.clamp(x.new_zeros(()), min=x, max=curve, out=curve)


def _taps(weights: Weights, name: str, count: int) -> list[Tensor]:
    """A kernel as ``count`` matrices, earliest first. They lie column by column, which MKL multiplies faster."""
    return [tap.T for tap in weights[f"{name}.weight"].permute(2, 1, 0).contiguous().flatten(0, 1).chunk(count)]


class _Convolution:
    """Three taps over ``[time, channels]``, with no padding.

    The convolutions are matrix products because oneDNN's rearrange their weights for every short input, which takes
    several times as long as encoding it, and cuDNN's make a plan for each new length.
    """

    def __init__(self, weights: Weights, name: str, device: torch.device) -> None:
        first, *others = _taps(weights, name, 3)
        self._first = Linear(first, weights[f"{name}.bias"], device)
        self._second, self._third = (Linear(tap, None, device) for tap in others)

    def __call__(self, rows: Tensor) -> Tensor:
        result = self._first(rows[:-2])
        self._second.add_to(result, rows[1:-1])
        return self._third.add_to(result, rows[2:])


class _StridedConvolution:
    """Its kernel spans two blocks of ``stride`` rows, and two neighbouring outputs share the block between them.

    So a pair of outputs takes three matrix products instead of four (Winograd's F(2, 2)).
    """

    def __init__(self, weights: Weights, name: str, device: torch.device) -> None:
        earlier, later = _taps(weights, name, 2)
        self._block = earlier.shape[1]
        self._earlier, self._later = Linear(earlier, None, device), Linear(later, None, device)
        self._both = Linear(earlier + later, weights[f"{name}.bias"], device)

    def __call__(self, rows: Tensor) -> Tensor:
        blocks = rows.view(-1, self._block)
        before, shared, after = blocks[:-1:2], blocks[1::2], blocks[2::2]
        result = self._both(shared).repeat_interleave(2, dim=0)[: len(blocks) - 1]
        self._earlier.add_to(result[::2], before - shared)
        self._later.add_to(result[1::2], after - shared[: len(after)])
        return result


class _Starts(NamedTuple):
    """Where clips begin, in rows, on the host and on the device."""

    known: np.ndarray
    sent: Tensor

    def within(self, first: int, end: int) -> "_Starts":
        a, b = np.searchsorted(self.known, [first, end])
        return _Starts(self.known[a:b] - first, self.sent[a:b] - first)

    def at(self, scale: int, offset: int) -> "_Starts":
        return _Starts(self.known * scale + offset, self.sent * scale + offset)

    def clear(self, x: Tensor, count: int) -> Tensor:
        if len(self.known):
            rows = self.sent[:, None] - torch.arange(1, count + 1, device=x.device)
            x.index_fill_(0, rows.flatten(), 0)
        return x


class _Stage:
    """A residual block and a strided convolution. The first stage also has the convolution of the samples."""

    def __init__(self, weights: Weights, number: int, channels: int, device: Device) -> None:
        self.stride = MIMI_STRIDES[number]
        where, block = device.where, f"encoder.layers.{3 * number + 1}.block"
        self._first = None if number else Linear.named(weights, "encoder.layers.0.conv", where)
        self._narrow = _Convolution(weights, f"{block}.1.conv", where)
        self._widen = Linear.named(weights, f"{block}.3.conv", where)
        self._down = _StridedConvolution(weights, f"encoder.layers.{3 * number + 3}.conv", where)
        self._lead = self.stride + 2 + (0 if number else 6)
        # The later stages' weights outweigh their input, and are best read once.
        self._tile = None if device.wide or number > 1 else _CPU_TILE // channels // self.stride * self.stride

    def __call__(self, x: Tensor, starts: _Starts) -> Tensor:
        if self._tile is None:
            return self._forward(x, starts)
        # A CPU's tape has one clip, which starts well within the first tile.
        tiles = [x[first : first + self._lead + self._tile] for first in range(0, len(x) - self._lead, self._tile)]
        later = starts.within(0, 0)
        return torch.cat([self._forward(tile, later if number else starts) for number, tile in enumerate(tiles)])

    def _forward(self, x: Tensor, starts: _Starts) -> Tensor:
        if self._first:
            x, starts = self._first(x[:, 0].unfold(0, 7, 1)), starts.at(1, -6)
        starts.clear(x, 2)
        x = self._widen(_elu(self._narrow(_elu(x)))).add_(x[2:])
        return self._down(starts.at(1, -2).clear(_elu(x), self.stride))


class MimiEncoder:
    def __init__(self, weights: Weights, size: MimiSize, codebooks: int, window: int | None, device: Device) -> None:
        where = device.where
        self._device = device
        self._stages = [_Stage(weights, number, size.filters << number, device) for number in range(4)]
        self._last = Linear.named(weights, "encoder.layers.14.conv", where)
        self._halve = Linear.named(weights, "downsample.conv", where)
        self._transformer = Transformer(weights, "encoder_transformer", size, window, where)
        self._projections = [
            Linear.named(weights, f"quantizer.{kind}_residual_vector_quantizer.input_proj", where)
            for kind in ("semantic", "acoustic")
        ]
        self._entries = [entries(weights, number).to(where) for number in range(codebooks)]
        self._nearness = [Linear.nearness(table, where) for table in self._entries]
        # A CPU gains nothing from a batch. With each clip alone, not even its rounding depends on the others.
        self.batch_frames = device.budget(on_cpu=1, most=4096, bytes_each=4 << 20)
        self._frames_at_once = 2 * self.batch_frames if device.wide else _CPU_FRAMES

    def encode(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's codes, as int16 ``[codebooks, frames]``. Its last frame is filled up with silence."""
        frames = [ceil_div(len(wave), MIMI_FRAME) for wave in waves]
        codes = self._device.map(lambda batch: self._forward([waves[i] for i in batch]), frames, self.batch_frames)
        return [np.ascontiguousarray(rows.T) for rows in codes]

    def _forward(self, waves: Sequence[np.ndarray]) -> Tensor:
        frames = np.array([ceil_div(len(wave), MIMI_FRAME) for wave in waves])
        starts = starts_of(frames + 1)
        total = int(starts[-1] + frames[-1])
        tape = Tape([np.zeros(0), *waves], np.array([0, *(starts * MIMI_FRAME + _LEAD)]), total * MIMI_FRAME + _LEAD)
        lengths = 2 * frames  # the transformer's rows
        on_tape = np.append(spans(2 * starts, lengths), 2 * total)
        halve = np.maximum(2 * positions(frames)[:, None] + np.arange(-2, 2), 0)  # it pads with a clip's first row
        batch = self._device.upload(
            tape,
            starts=starts,
            last=on_tape[taps(lengths, lengths, size=3, stride=1, left=2)],
            halve=halve + np.repeat(starts_of(lengths), frames)[:, None],
            positions=positions(lengths),
        )
        x = self._convolved(batch["samples"], _Starts(starts, batch["starts"]), total)
        x = self._last(gather(_elu(x), batch["last"]).flatten(1))
        x = self._transformer(x, lengths, batch)
        return self._quantised(self._halve(gather(x, batch["halve"]).flatten(1)))

    def _convolved(self, samples: Tensor, starts: _Starts, frames: int) -> Tensor:
        parts = []
        for first in range(0, frames, self._frames_at_once):
            end = min(first + self._frames_at_once, frames)
            x = samples[first * MIMI_FRAME : end * MIMI_FRAME + _LEAD, None]
            own_starts, per_frame = starts.within(first, end), MIMI_FRAME
            for stage in self._stages:
                lead = len(x) - (end - first) * per_frame
                x = stage(x, own_starts.at(per_frame, lead))
                per_frame //= stage.stride
            parts.append(x)
        return torch.cat(parts)

    def _quantised(self, x: Tensor) -> Tensor:
        semantic, rest = (project(x) for project in self._projections)
        codes = [self._nearness[0](semantic).argmax(1)]
        for table, nearness in zip(self._entries[1:], self._nearness[1:], strict=True):
            codes.append(nearness(rest).argmax(1))
            rest -= table.index_select(0, codes[-1])
        return torch.stack(codes, 1).to(torch.int16)
