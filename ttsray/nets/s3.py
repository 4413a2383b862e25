"""Chatterbox's S3 speech tokenizer (v2, 25 tokens a second), run on packed sequences."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ttsray.nets import mel
from ttsray.nets.device import Device, float32_mode
from ttsray.nets.layers import LayerNorm, Linear, Weights, rotary_speeds, rotary_turns, rotated
from ttsray.nets.packing import Packing, as_image_kernel, ceil_div, gather, join_windows, positions, taps

_BANDS = 128
_HEAD_WIDTH = 64
_MEMORY_REACH = 15
_FRAMES_PER_TOKEN = 4
_WINDOW_FRAMES = 3000
_WINDOW_STEP = 2600
_OVERLAP_TOKENS = 50  # dropped on each side of a seam between windows
_DYNAMIC_RANGE = 8.0  # in powers of ten, below the clip's loudest value
_DIGITS = 8
_DIGIT_SCALE = 0.9990000128746033


class _AudioWindow(NamedTuple):
    samples: np.ndarray
    frames: int
    peak: float = -np.inf
    """The largest log-mel value of the whole clip, where the window is only part of it."""

    @property
    def tokens(self) -> int:
        return ceil_div(self.frames, _FRAMES_PER_TOKEN)


def _windows(wave: np.ndarray) -> list[_AudioWindow]:
    """Stop at the first window that reaches the end. A further, short one would cost up to 50 tokens at its seam."""
    frames, centred = len(wave) // mel.HOP, mel.centred(wave)
    starts = range(0, max(frames - _WINDOW_FRAMES, 0) + _WINDOW_STEP, _WINDOW_STEP)
    bounds = [(start, min(start + _WINDOW_FRAMES, frames)) for start in starts]
    return [_AudioWindow(mel.frame_span(centred, start, end), end - start) for start, end in bounds]


class _S3Block:
    def __init__(self, weights: Weights, name: str, device: torch.device, dtype: torch.dtype) -> None:
        self._attention_norm = LayerNorm(weights, f"{name}.attn_ln", device)
        self._mlp_norm = LayerNorm(weights, f"{name}.mlp_ln", device)
        self._query, self._key, self._value, self._out, self._up, self._down = (
            Linear.named(weights, f"{name}.{layer}", device, dtype)
            for layer in ("attn.query", "attn.key", "attn.value", "attn.out", "mlp.0", "mlp.2")
        )
        memory = as_image_kernel(weights[f"{name}.attn.fsmn_block.weight"])
        memory[..., _MEMORY_REACH] += 1  # the filter's input is added to its output
        self._memory = memory.to(device, dtype)

    def __call__(self, x: Tensor, turns: Tensor, packing: Packing, batch: Mapping[str, Tensor]) -> None:
        """Add the block's output to ``x``, which stays float32 at every precision."""
        h = self._attention_norm(x).to(self._memory.dtype)
        q, k, v = rotated(self._query(h), turns), rotated(self._key(h), turns), self._value(h)
        x += self._out(packing.attend(q, k, v.unflatten(1, (-1, _HEAD_WIDTH)), batch))
        x += packing.convolve(v, self._memory, None, batch)
        x += self._down(self._up(self._mlp_norm(x), gelu=True))


class S3Net:
    """``weights`` are named as in the checkpoint, less its ``tokenizer.`` prefix."""

    def __init__(
        self, weights: Weights, device: Device, precision: str = "fp32", batch_tokens: int | None = None
    ) -> None:
        where, dtype = device.where, device.dtype(precision)
        self._device = device
        self._float32_mode = "tf32" if precision == "tf32" else "ieee"
        self._mel = mel.MelPower(_BANDS, where, weights.get("_mel_filters"), weights.get("window"))
        self._conv1, self._conv2 = (Linear.named(weights, f"encoder.conv{i}", where, dtype) for i in (1, 2))
        depth = sum(name.endswith(".attn_ln.weight") for name in weights)
        self._blocks = [_S3Block(weights, f"encoder.blocks.{i}", where, dtype) for i in range(depth)]
        self._project = Linear.named(weights, "quantizer._codebook.project_down", where)
        self._place_values = (3.0 ** torch.arange(_DIGITS)).to(where)
        places = torch.arange(_WINDOW_FRAMES // _FRAMES_PER_TOKEN)
        self._turns = rotary_turns(places, rotary_speeds(_HEAD_WIDTH)).to(where)
        self.batch_tokens = batch_tokens or device.budget(on_cpu=1500, most=16_384, bytes_each=160 << 10)

    def tokenize(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's tokens, from 0 to 6560, as int32. A clip needs more than 200 samples."""
        by_clip = [_windows(wave) for wave in waves]
        self._set_peaks([clip for clip in by_clip if len(clip) > 1])
        windows = [window for clip in by_clip for window in clip]
        rows = [window.tokens for window in windows]
        tokens = self._device.map(lambda batch: self._forward([windows[i] for i in batch]), rows, self.batch_tokens)
        return join_windows(tokens, by_clip, _OVERLAP_TOKENS)

    def _set_peaks(self, long_clips: list[list[_AudioWindow]]) -> None:
        """The windows of a long clip share one floor and may fall in different batches, so find its peak first."""
        windows = [window for clip in long_clips for window in clip]
        if not windows:
            return

        def frame_peaks(indices: list[int]) -> Tensor:
            tape, _, frames = mel.lay_out([windows[i].samples for i in indices], self._device.wide)
            return self._log_mel(self._device.upload(tape, frames=frames)).amax(1)

        rows = [window.frames for window in windows]
        peaks = self._device.map(frame_peaks, rows, self.batch_tokens * _FRAMES_PER_TOKEN)
        for clip, by_frame in zip(long_clips, join_windows(peaks, long_clips), strict=True):
            clip[:] = [window._replace(peak=float(by_frame.max())) for window in clip]

    def _log_mel(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self._mel(batch["samples"], batch["frames"]).clamp_(min=1e-10).log10_()

    def _forward(self, windows: Sequence[_AudioWindow]) -> Tensor:
        tape, lengths, frames = mel.lay_out([window.samples for window in windows], self._device.wide)
        halves = (lengths + 1) // 2
        tokens = (halves + 1) // 2
        packing = Packing(tokens, _MEMORY_REACH, self._device.wide)
        batch = self._device.upload(
            tape,
            frames=frames,
            owners=np.repeat(np.arange(len(windows)), lengths),
            peaks=np.array([window.peak for window in windows], np.float32),
            taps1=taps(lengths, halves, size=3, stride=2, left=1),
            taps2=taps(halves, tokens, size=3, stride=2, left=1),
            positions=positions(tokens),
            **packing.arrays,
        )

        x = self._log_mel(batch)
        floors = batch["peaks"].scatter_reduce(0, batch["owners"], x.amax(1), "amax") - _DYNAMIC_RANGE
        x = x.clamp_(min=floors.index_select(0, batch["owners"])[:, None]).add_(4).div_(4)
        with float32_mode(self._float32_mode):
            x = self._conv1(gather(x, batch["taps1"]).flatten(1), gelu=True)
            x = self._conv2(gather(x, batch["taps2"]).flatten(1), gelu=True).float()
            turns = self._turns.index_select(0, batch["positions"])
            for block in self._blocks:
                block(x, turns, packing, batch)
        digits = (self._project(x).tanh() * _DIGIT_SCALE).round() + 1
        return (digits * self._place_values).sum(1).int()
