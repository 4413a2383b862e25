"""The model of the snac package, with its three levels of codes laid out as frames of seven.

SNAC looks ahead, so silence after a clip would change its last codes. Clips lie on one tape instead, with gaps that
are cleared before each convolution: that is the padding which a clip has when it is alone.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ttsray.nets.device import Device, Tape
from ttsray.nets.packing import ceil_div, common_size, spans, starts_of
from ttsray.nets.shapes import SNAC_FRAME

_LEVELS = ([0], [1, 4], [2, 3, 5, 6])
"""Each level's places in a frame: a coarse code, then each middle one followed by its two fine ones."""
_REACH = 27  # steps on either side, of the widest convolution


class SnacNet:
    def __init__(self, model: Any, device: Device) -> None:
        self._model = model.eval().to(device.where)
        self._device = device
        self._gap_frames = ceil_div(_REACH, len(_LEVELS[-1]) * model.encoder_rates[-1])
        self._batch_frames = device.budget(on_cpu=1, most=2048, bytes_each=4 << 20)

    def encode(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's codes, as int16 ``[7, frames]``."""
        frames = [ceil_div(len(wave), SNAC_FRAME) for wave in waves]
        codes = self._device.map(lambda batch: self._forward([waves[i] for i in batch]), frames, self._batch_frames)
        return [np.ascontiguousarray(rows.T) for rows in codes]

    def _forward(self, waves: Sequence[np.ndarray]) -> Tensor:
        frames = np.array([ceil_div(len(wave), SNAC_FRAME) for wave in waves])
        starts = starts_of(frames + self._gap_frames)
        total = int(starts[-1] + frames[-1])
        total = common_size(total) if self._device.wide else total
        real = spans(starts, frames)
        tape = Tape(waves, starts * SNAC_FRAME, total * SNAC_FRAME)
        batch = self._device.upload(tape, real=real, gaps=np.setdiff1d(np.arange(total), real))

        codes = batch["real"].new_empty(total, sum(map(len, _LEVELS)))
        for places, level in zip(_LEVELS, self._levels(batch["samples"], batch["gaps"], total), strict=True):
            for column, place in enumerate(places):
                codes[:, place] = level.view(total, -1)[:, column]
        return codes.index_select(0, batch["real"]).to(torch.int16)

    def _levels(self, samples: Tensor, gaps: Tensor, frames: int) -> list[Tensor]:
        def clear_gaps(_: torch.nn.Module, inputs: tuple[Tensor]) -> None:
            inputs[0].unflatten(2, (frames, -1)).index_fill_(2, gaps, 0)

        with contextlib.ExitStack() as undo:
            for layer in self._model.encoder.modules():
                if isinstance(layer, torch.nn.Conv1d) and layer.kernel_size != (1,):
                    undo.enter_context(layer.register_forward_pre_hook(clear_gaps))
            with torch.jit.optimized_execution(False):  # or its rounding could change once it has seen a few clips
                return list(self._model.encode(samples[None, None]))

    @torch.inference_mode()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        with torch.random.fork_rng([]):  # the decoder adds noise
            torch.default_generator.manual_seed(0)
            levels = [torch.tensor(codes[places].T.reshape(1, -1), dtype=torch.int64) for places in _LEVELS]
            return np.asarray(self._model.decode(levels)[0, 0])
