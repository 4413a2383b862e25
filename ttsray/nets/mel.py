"""The mel power spectrogram that the voice encoder and the S3 tokenizer share, for many clips at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ttsray.nets.device import Tape
from ttsray.nets.packing import common_size, spans
from ttsray.nets.shapes import RATE

FFT_SIZE = 400
HOP = 160

_LINEAR_HZ_PER_MEL = 200 / 3
_KNEE_HZ = 1000.0
_LOG_STEP = np.log(6.4) / 27


def mel_filters(bands: int) -> np.ndarray:
    """Slaney's triangular filters from 0 Hz to half the rate, each of unit area: ``[bands, bins]``."""
    knee = _KNEE_HZ / _LINEAR_HZ_PER_MEL
    mels = np.linspace(0, knee + np.log(RATE / 2 / _KNEE_HZ) / _LOG_STEP, bands + 2)
    corners = np.where(mels < knee, mels * _LINEAR_HZ_PER_MEL, _KNEE_HZ * np.exp(_LOG_STEP * (mels - knee)))[:, None]
    low, middle, high = corners[:-2], corners[1:-1], corners[2:]
    hz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE)
    triangles = np.minimum((hz - low) / (middle - low), (high - hz) / (high - middle)).clip(min=0)
    # Rounding twice gives the very filters that the models were trained with.
    return (triangles.astype(np.float32) * (2 / (high - low))).astype(np.float32)


def centred(wave: np.ndarray) -> np.ndarray:
    """Mirror a clip's ends, so that frame ``i`` is centred on sample ``i * HOP``."""
    half = FFT_SIZE // 2
    return np.concatenate([wave[half:0:-1], wave, wave[-2 : -half - 2 : -1]])


def frame_span(centred_wave: np.ndarray, start: int, end: int) -> np.ndarray:
    """The samples under the frames from ``start`` up to ``end``."""
    return centred_wave[start * HOP : (end - 1) * HOP + FFT_SIZE]


def lay_out(pieces: Sequence[np.ndarray], wide: bool, fft_size: int = FFT_SIZE) -> tuple[Tape, np.ndarray, np.ndarray]:
    """The tape of such spans, the number of frames in each, and where those frames lie on the tape."""
    tape = Tape.of(pieces, HOP)
    if wide:
        tape = tape._replace(size=common_size(tape.size))
    counts = np.array([(len(piece) - fft_size) // HOP + 1 for piece in pieces])
    return tape, counts, spans(tape.starts // HOP, counts)


class MelPower:
    def __init__(
        self, bands: int, device: torch.device, filters: Tensor | None = None, window: Tensor | None = None
    ) -> None:
        self._filters = (torch.from_numpy(mel_filters(bands)) if filters is None else filters).to(device)
        self._window = (torch.hann_window(FFT_SIZE) if window is None else window).to(device)

    def __call__(self, samples: Tensor, frames: Tensor) -> Tensor:
        """``[frames, bands]`` for the chosen frames of a tape."""
        spectrum = torch.fft.rfft(samples.unfold(0, FFT_SIZE, HOP) * self._window)
        power = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
        return (power @ self._filters.T).index_select(0, frames)
