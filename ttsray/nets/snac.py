"""The model of the snac package, with its three levels of codes laid out as frames of seven."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttsray.nets.device import Device, Tape

_FRAME = 2048
_LEVELS = ([0], [1, 4], [2, 3, 5, 6])
"""Each level's places in a frame: a coarse code, then each middle one followed by its two fine ones."""


class SnacNet:
    def __init__(self, model: Any, device: Device) -> None:
        self._model = model.eval().to(device.where)
        self._device = device

    def encode(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's codes, as int16 ``[7, frames]``. SNAC looks ahead, so padding for a batch would change them."""
        frames = [-(-len(wave) // _FRAME) for wave in waves]
        codes = self._device.map(lambda batch: self._forward(waves[batch[0]]), frames, budget=1)
        return [np.ascontiguousarray(rows.T) for rows in codes]

    def _forward(self, wave: np.ndarray) -> Tensor:
        samples = self._device.upload(Tape.of([wave], _FRAME))["samples"]
        with torch.jit.optimized_execution(False):  # or its rounding could change once it has seen a few clips
            levels = self._model.encode(samples[None, None])
        rows = {
            place: codes[0, i :: len(places)]
            for places, codes in zip(_LEVELS, levels, strict=True)
            for i, place in enumerate(places)
        }
        return torch.stack([rows[place] for place in sorted(rows)], 1).to(torch.int16)

    @torch.inference_mode()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        with torch.random.fork_rng([]):  # the decoder adds noise
            torch.default_generator.manual_seed(0)
            levels = [torch.tensor(codes[places].T.reshape(1, -1), dtype=torch.int64) for places in _LEVELS]
            return np.asarray(self._model.decode(levels)[0, 0])
