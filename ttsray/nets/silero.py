"""Silero's voice detector over all frames at once. Its package calls the network once a frame, nine times as slowly."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

FRAME = 512
_CONTEXT = 64
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
_FRAMES_AT_ONCE = 256


class SileroNet:
    def __init__(self, path: str) -> None:
        self._weights = load_file(path)
        width = self._weights["lstm_cell.weight_hh"].shape[1]
        self._lstm = torch.nn.LSTM(width, width).requires_grad_(False)
        names = self._lstm.state_dict()
        self._lstm.load_state_dict({name: self._weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in names})

    @torch.inference_mode()
    def speech(self, wave: np.ndarray) -> np.ndarray:
        """The probability of speech in each frame of 16 kHz audio."""
        padded = torch.from_numpy(np.pad(wave, (_CONTEXT, -len(wave) % FRAME)))
        frames = padded.unfold(0, FRAME + _CONTEXT, FRAME)
        states, _ = self._lstm(torch.cat([self._encode(some) for some in frames.split(_FRAMES_AT_ONCE)]))
        logits = states.relu() @ self._weights["final_conv.weight"].flatten() + self._weights["final_conv.bias"]
        return logits.sigmoid().numpy()

    def _encode(self, frames: torch.Tensor) -> torch.Tensor:
        basis = self._weights["stft_conv.weight"]
        mirrored = functional.pad(frames[:, None], (0, _CONTEXT), "reflect")
        real, imaginary = functional.conv1d(mirrored, basis, stride=basis.shape[2] // 2).chunk(2, dim=1)
        x = torch.hypot(real, imaginary)
        for name, stride in _STRIDES.items():
            x = functional.conv1d(x, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"], stride, 1).relu_()
        return x[:, :, 0]
