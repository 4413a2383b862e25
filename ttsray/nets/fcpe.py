"""The FCPE pitch tracker, for the weights that torchfcpe ships, run on many clips at once.

Clips are packed end to end. Only the convolutions and the group norm need to know where each begins.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.functional import melscale_fbanks

from ttsray.nets.device import Device
from ttsray.nets.layers import LayerNorm, Linear, Weights
from ttsray.nets.mel import HOP, lay_out
from ttsray.nets.packing import Packing, as_image_kernel, gather, taps
from ttsray.nets.shapes import RATE

_FFT_SIZE = 1024
_BANDS = 128
_REACH = 15  # frames: half of the widest kernel
_GROUPS = 4
_LAYERS = 6
_NEIGHBOURS = 4  # the pitch is a weighted mean of the likeliest bin and this many on either side


class _FcpeBlock:
    def __init__(self, weights: Weights, name: str, device: torch.device) -> None:
        self._norm = LayerNorm(weights, f"{name}.0", device)
        self._widen = Linear.named(weights, f"{name}.2", device)
        self._kernel = as_image_kernel(weights[f"{name}.4.conv.weight"]).to(device)
        self._bias = weights[f"{name}.4.conv.bias"].to(device)
        self._narrow = Linear.named(weights, f"{name}.6", device)

    def __call__(self, x: Tensor, packing: Packing, batch: Mapping[str, Tensor]) -> Tensor:
        gated = F.glu(self._widen(self._norm(x)))
        mixed = packing.convolve(gated, self._kernel, self._bias, batch)
        return self._narrow(F.silu(mixed, inplace=True)).add_(x)


class FcpeNet:
    def __init__(self, weights: Weights, device: Device, threshold: float) -> None:
        where = device.where
        self._device = device
        self._threshold = threshold
        self._window = torch.hann_window(_FFT_SIZE).to(where)
        filters = melscale_fbanks(_FFT_SIZE // 2 + 1, 0, RATE / 2, _BANDS, RATE, "slaney", "slaney")
        self._mel = Linear(filters.T, None, where)
        self._first, self._second = (Linear.named(weights, f"input_stack.{index}", where) for index in (0, 3))
        self._scale, self._shift = (weights[f"input_stack.1.{name}"].to(where) for name in ("weight", "bias"))
        self._blocks = [_FcpeBlock(weights, f"net.encoder_layers.{i}.conformer.net", where) for i in range(_LAYERS)]
        self._norm = LayerNorm(weights, "norm", where)
        projection = F.normalize(weights["output_proj.weight_v"], dim=1) * weights["output_proj.weight_g"]
        self._salience = Linear(projection, weights["output_proj.bias"], where)
        self._cents = weights["cent_table"].to(where)
        self._offsets = torch.arange(-_NEIGHBOURS, _NEIGHBOURS + 1).to(where)
        self._budget = device.budget(on_cpu=1200, most=40_000, bytes_each=40 << 10)

    def track(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Hz for each of a clip's ``samples // 160 + 1`` frames, and 0 where it is unvoiced."""
        counts = [len(wave) // HOP + 1 for wave in waves]
        return self._device.map(lambda batch: self._forward([waves[i] for i in batch]), counts, self._budget)

    def _forward(self, waves: Sequence[np.ndarray]) -> Tensor:
        mirrored = [np.pad(wave, (_FFT_SIZE - HOP) // 2, "reflect") for wave in waves]
        tape, whole, frames = lay_out(mirrored, self._device.wide, _FFT_SIZE)
        ends, counts = np.cumsum(whole), whole + 1  # a clip's last frame repeats the one before it
        packing = Packing(counts, _REACH, self._device.wide)
        batch = self._device.upload(
            tape,
            frames=np.insert(frames, ends, frames[ends - 1]),
            taps=taps(counts, counts, size=3, stride=1, left=1),
            members=np.repeat(np.eye(len(waves), dtype=np.float32), counts, axis=1),
            **packing.arrays,
        )

        x = self._log_mel(batch["samples"]).index_select(0, batch["frames"])
        x = self._first(gather(x, batch["taps"]).flatten(1))
        x = F.leaky_relu_(self._group_norm(x, batch["members"]))
        x = self._second(gather(x, batch["taps"]).flatten(1))
        for block in self._blocks:
            x = block(x, packing, batch)
        return self._to_hz(self._salience(self._norm(x)).sigmoid_())

    def _log_mel(self, samples: Tensor) -> Tensor:
        bins = torch.fft.rfft(samples.unfold(0, _FFT_SIZE, HOP) * self._window)
        magnitudes = bins.real.square().addcmul_(bins.imag, bins.imag).add_(1e-9).sqrt_()
        return self._mel(magnitudes).clamp_(min=1e-5).log_()

    def _group_norm(self, x: Tensor, members: Tensor) -> Tensor:
        """``members`` is ``[clips, frames]``, with a 1 where the frame belongs to the clip."""
        members = members.double()

        def clip_means(groups: Tensor) -> Tensor:
            means = members @ groups.mean(2).double() / members.sum(1, keepdim=True)
            return (members.T @ means).float()[:, :, None]

        groups = x.view(len(x), _GROUPS, -1)
        groups = groups - clip_means(groups)
        groups *= (clip_means(groups.square()) + 1e-5).rsqrt()
        return torch.addcmul(self._shift, groups.view_as(x), self._scale)

    def _to_hz(self, salience: Tensor) -> Tensor:
        confidence, best = salience.max(dim=1)
        near = (best[:, None] + self._offsets).clamp_(0, salience.shape[1] - 1)
        shares = salience.gather(1, near)
        cents = (self._cents[near] * shares).sum(1) / shares.sum(1)
        return torch.where(confidence > self._threshold, 10 * 2 ** (cents / 1200), 0)
