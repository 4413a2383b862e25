"""The speaker encoder of Chatterbox and Resemblyzer: an LSTM over overlapping windows of a mel spectrogram."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ttsray.nets import mel
from ttsray.nets.device import Device
from ttsray.nets.layers import Linear, Weights
from ttsray.nets.packing import gather, join_windows, taps
from ttsray.nets.shapes import EMBEDDING_WIDTH

_BANDS = 40
_WINDOW = 160
_STEP = 77
_LEAST_NEW_FRAMES = 45  # a last, partly empty window counts if it adds this many frames

_NOISE_TAKEN = 3  # times its mean, since a frame of noise is often well above that

_TRIM_HOP = 512
_TRIM_BLOCKS = 4
_TRIM_POWER_RATIO = 0.01  # 20 dB below the loudest frame
_TRIM_POWER_FLOOR = 1e-10


def trim(wave: np.ndarray) -> np.ndarray:
    """Cut off the quiet start and end. This runs on the host, since the result decides the shapes on the device."""
    whole = len(wave) // _TRIM_HOP * _TRIM_HOP
    blocks, rest = wave[:whole].reshape(-1, _TRIM_HOP), wave[whole:]
    energy = np.concatenate([[0, 0], np.einsum("ij,ij->i", blocks, blocks), [np.einsum("i,i", rest, rest), 0]])
    power = np.convolve(energy, np.ones(_TRIM_BLOCKS), "valid") / (_TRIM_HOP * _TRIM_BLOCKS)
    power = power.clip(min=_TRIM_POWER_FLOOR)
    loud = np.flatnonzero(power > power.max() * _TRIM_POWER_RATIO)
    return wave[loud[0] * _TRIM_HOP : (loud[-1] + 1) * _TRIM_HOP] if len(loud) else wave


def count_windows(frames: int) -> int:
    whole, rest = divmod(max(frames - _WINDOW + _STEP, 0), _STEP)
    return whole + (whole == 0 or rest >= _LEAST_NEW_FRAMES)


def _raised(wave: np.ndarray, level_db: float) -> np.ndarray:
    rms = float(np.sqrt(np.square(wave).mean(dtype=np.float64)))
    target = 10 ** (level_db / 20)
    return wave * (target / rms) if 0 < rms < target else wave


class VoiceNet:
    def __init__(self, weights: Weights, device: Device, raise_to_db: float | None = None) -> None:
        self._device = device
        self._raise_to_db = raise_to_db
        self._mel = mel.MelPower(_BANDS, device.where)
        self._lstm = torch.nn.LSTM(_BANDS, EMBEDDING_WIDTH, num_layers=3, batch_first=True)
        self._lstm.load_state_dict({name: weights[f"lstm.{name}"] for name in self._lstm.state_dict()})
        self._lstm.to(device.where).eval().requires_grad_(False)
        self._project = Linear.named(weights, "proj", device.where)
        self.batch_windows = device.budget(on_cpu=64, most=1024, bytes_each=3 << 20)

    def embed(self, waves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """One unit vector per clip. It is NaN where the network's output for a window is all zeros."""
        by_clip = [self._pieces(wave) for wave in waves]
        pieces = [piece for clip in by_clip for piece in clip]
        counts = [count for _, count in pieces]
        windows = self._device.map(lambda batch: self._forward([pieces[i] for i in batch]), counts, self.batch_windows)
        means = [embeddings.mean(0) for embeddings in join_windows(windows, by_clip)]
        return [mean / np.linalg.norm(mean) for mean in means]

    @torch.inference_mode()
    def embed_windows(self, waves: Sequence[np.ndarray], background: np.ndarray, level_db: float) -> np.ndarray:
        """A unit vector for each piece of speech, which is repeated to fill one window and brought to one level.

        The spectrum of ``background`` is taken off first: hiss or music would otherwise count as part of the voice.
        """

        def spectrum(wave: np.ndarray, frames: int) -> Tensor:
            samples = torch.from_numpy(np.resize(wave, (frames - 1) * mel.HOP + mel.FFT_SIZE)).to(self._device.where)
            return self._mel(samples, torch.arange(frames, device=samples.device))

        noise = spectrum(background, len(background) // mel.HOP + 1).mean(0)

        def window(wave: np.ndarray) -> Tensor:
            gain = 10 ** (level_db / 10) / max(float(wave.var()), 1e-12)
            return (spectrum(wave, _WINDOW) - _NOISE_TAKEN * noise).relu_() * gain

        embeddings = []
        for start in range(0, len(waves), self.batch_windows):
            windows = [window(wave) for wave in waves[start : start + self.batch_windows]]
            embeddings.append(self._embed(torch.stack(windows)).cpu())
        return torch.cat(embeddings).numpy()

    def _pieces(self, wave: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """A clip as runs of windows that each fit in a batch: their samples, and the number of windows."""
        wave = trim(wave if self._raise_to_db is None else _raised(wave, self._raise_to_db))
        frames = len(wave) // mel.HOP + 1
        windows, centred = count_windows(frames), mel.centred(wave)
        pieces = []
        for first in range(0, windows, self.batch_windows):
            count = min(self.batch_windows, windows - first)
            end = min(frames, (first + count - 1) * _STEP + _WINDOW)
            pieces.append((mel.frame_span(centred, first * _STEP, end), count))
        return pieces

    def _forward(self, pieces: Sequence[tuple[np.ndarray, int]]) -> Tensor:
        tape, lengths, frames = mel.lay_out([samples for samples, _ in pieces], self._device.wide)
        windows = taps(lengths, np.array([count for _, count in pieces]), _WINDOW, _STEP)
        batch = self._device.upload(tape, frames=frames, windows=windows)
        return self._embed(gather(self._mel(batch["samples"], batch["frames"]), batch["windows"]))

    def _embed(self, windows: Tensor) -> Tensor:
        _, (hidden, _) = self._lstm(windows)
        embeddings = self._project(hidden[-1]).relu_()
        return embeddings / embeddings.norm(dim=1, keepdim=True)
