"""The FCPE pitch tracker, for the weights that torchfcpe ships, run on many clips at once.

Clips lie end to end along one time axis. Zero rows between them are the padding of each convolution, and only the
group norm looks at a whole clip.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.functional import melscale_fbanks

from ttsray.nets.device import Device, Tape
from ttsray.nets.layers import LayerNorm, Linear, Weights
from ttsray.nets.packing import as_image_kernel, convolve_rows, gather, spans, taps
from ttsray.nets.shapes import RATE

_FFT_SIZE = 1024
_HOP = 160
_BANDS = 128
_GAP = 15  # frames: half of the widest kernel
_GROUPS = 4
_LAYERS = 6
_NEIGHBOURS = 4  # the pitch is a weighted mean of the likeliest bin and this many on either side


def _as_linear(weights: Weights, name: str, device: torch.device) -> Linear:
    """A convolution, applied to rows that hold its taps side by side."""
    return Linear(weights[f"{name}.weight"].transpose(1, 2).flatten(1), weights[f"{name}.bias"], device)


class _Layer:
    def __init__(self, weights: Weights, name: str, device: torch.device) -> None:
        self._norm = LayerNorm(weights, f"{name}.0", device)
        self._widen = _as_linear(weights, f"{name}.2", device)
        self._kernel = as_image_kernel(weights[f"{name}.4.conv.weight"]).to(device)
        self._bias = weights[f"{name}.4.conv.bias"].to(device)
        self._narrow = _as_linear(weights, f"{name}.6", device)

    def __call__(self, x: Tensor, real: Tensor) -> Tensor:
        y = F.glu(self._widen(self._norm(x))).mul_(real)
        return self._narrow(F.silu(convolve_rows(y, self._kernel, self._bias, padding=_GAP), inplace=True)).add_(x)


class FcpeNet:
    def __init__(self, weights: Weights, device: Device, threshold: float) -> None:
        where = device.where
        self._device = device
        self._threshold = threshold
        self._window = torch.hann_window(_FFT_SIZE).to(where)
        filters = melscale_fbanks(_FFT_SIZE // 2 + 1, 0, RATE / 2, _BANDS, RATE, "slaney", "slaney")
        self._mel = Linear(filters.T, None, where)
        self._first, self._second = (_as_linear(weights, f"input_stack.{index}", where) for index in (0, 3))
        self._scale, self._shift = (weights[f"input_stack.1.{name}"].to(where) for name in ("weight", "bias"))
        self._layers = [_Layer(weights, f"net.encoder_layers.{i}.conformer.net", where) for i in range(_LAYERS)]
        self._norm = LayerNorm(weights, "norm", where)
        projection = F.normalize(weights["output_proj.weight_v"], dim=1) * weights["output_proj.weight_g"]
        self._salience = Linear(projection, weights["output_proj.bias"], where)
        self._cents = weights["cent_table"].to(where)
        self._offsets = torch.arange(-_NEIGHBOURS, _NEIGHBOURS + 1).to(where)
        self._budget = device.budget(on_cpu=1200, most=40_000, bytes_each=40 << 10)

    def track(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Hz for each of a clip's ``samples // 160 + 1`` frames, and 0 where it is unvoiced."""
        counts = [len(wave) // _HOP + 1 for wave in waves]
        return self._device.map(lambda batch: self.forward([waves[i] for i in batch]), counts, self._budget)

    def forward(self, waves: Sequence[np.ndarray]) -> Tensor:
        tape = Tape.of([np.pad(wave, (_FFT_SIZE - _HOP) // 2, "reflect") for wave in waves], _HOP)
        counts = np.array([len(wave) // _HOP + 1 for wave in waves])
        frames = spans(tape.starts // _HOP, counts)
        frames[np.cumsum(counts) - 1] -= 1  # a clip's last frame repeats the one before it
        spaced = spans(np.cumsum(counts + _GAP) - counts - _GAP, counts)
        spread = np.full(spaced[-1] + 1, len(spaced))
        spread[spaced] = np.arange(len(spaced))
        batch = self._device.upload(
            tape,
            frames=frames,
            taps=taps(counts, counts, size=3, stride=1, left=1),
            members=np.repeat(np.eye(len(waves), dtype=np.float32), counts, axis=1),
            spaced=spaced,
            spread=spread,
            real=(spread < len(spaced)).astype(np.float32)[:, None],
        )

        bins = torch.fft.rfft(batch["samples"].unfold(0, _FFT_SIZE, _HOP)[batch["frames"]].mul_(self._window))
        x = self._mel(bins.real.square().addcmul_(bins.imag, bins.imag).add_(1e-9).sqrt_()).clamp_(min=1e-5).log_()
        x = F.leaky_relu_(self._group_norm(self._first(gather(x, batch["taps"]).flatten(1)), batch["members"]))
        x = gather(self._second(gather(x, batch["taps"]).flatten(1)), batch["spread"])
        for layer in self._layers:
            x = layer(x, batch["real"])
        return self._to_hz(self._salience(self._norm(x[batch["spaced"]])).sigmoid_())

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
