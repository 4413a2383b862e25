"""The rvc recipe as a plain loop over the usual libraries: its answer key, and the baseline for its speed."""

import contextlib
import functools
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import torch
import torchaudio

from ttsray.audio.silences import find_pieces
from ttsray.steps.prosody.pitch import coarse_pitch

MODEL = "facebook/wav2vec2-base-960h"
RATE = 40_000
STAGES = ("Decode, resample, filter and slice", "Content", "Pitch", "Energy", "Spectrogram, on load")


@contextlib.contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] += time.perf_counter() - start


@functools.cache
def _resampler(rate: int, target: int) -> torchaudio.transforms.Resample:
    return torchaudio.transforms.Resample(rate, target, lowpass_filter_width=64)


class PlainLoop:
    """The recipe's default work, one clip at a time, with soundfile, torchaudio, scipy, transformers and torchfcpe."""

    def __init__(self, model: str = MODEL) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            import torchfcpe
            import transformers

            self._content = transformers.AutoModel.from_pretrained(model).eval()
            self._pitch = torchfcpe.spawn_bundled_infer_model("cpu")
        self.seconds: dict[str, float] = defaultdict(float)

    def run(self, paths: Iterable[Path], out: Path) -> float:
        """Write each clip and its features to ``out``. Returns the clips' seconds, as ``audio_s`` counts them."""
        out.mkdir(parents=True, exist_ok=True)
        audio_s = 0.0
        for index, clip in enumerate(clip for path in paths for clip in self.clips(path)):
            soundfile.write(out / f"{index}.wav", clip["waveform"], RATE, "FLOAT")
            for name in ("content", "pitch_hz", "pitch_coarse"):
                np.save(out / f"{index}.{name}.npy", clip[name])
            audio_s += len(clip["waveform"]) / RATE
        return audio_s

    def clips(self, path: Path) -> Iterator[dict[str, np.ndarray]]:
        with timed(self.seconds, STAGES[0]):
            waveforms = list(self._slice(path))
            waves = [_resampler(RATE, 16_000)(torch.from_numpy(waveform))[None] for waveform in waveforms]
        for waveform, wave in zip(waveforms, waves, strict=True):
            with timed(self.seconds, STAGES[1]), torch.inference_mode():
                content = self._content(wave).last_hidden_state[0].numpy()
            with timed(self.seconds, STAGES[2]):
                hz = self._pitch.infer(wave[:, :, None], 16_000, threshold=0.006)[0, :, 0].numpy()
            yield {"waveform": waveform, "content": content, "pitch_hz": hz, "pitch_coarse": coarse_pitch(hz)}

    def _slice(self, path: Path) -> Iterator[np.ndarray]:
        source, rate = soundfile.read(path, dtype="float32", always_2d=True)
        samples = _resampler(rate, RATE)(torch.from_numpy(source.mean(axis=1))).numpy()
        samples = scipy.signal.sosfilt(scipy.signal.butter(5, 48, "highpass", output="sos", fs=RATE), samples)
        hop = round(0.015 * RATE)
        powers = np.lib.stride_tricks.sliding_window_view(np.pad(samples**2, 2 * hop), 4 * hop)[::hop].mean(axis=1)
        for first, last in find_pieces(np.sqrt(powers), 10 ** (-42 / 20)):
            rest = samples[first * hop : last * hop]
            while len(rest):
                is_last = len(rest) <= 4 * RATE
                clip, rest = (rest, rest[:0]) if is_last else (rest[: round(3.7 * RATE)], rest[round(3.4 * RATE) :])
                if len(clip) >= 0.76 * RATE:
                    yield (0.675 * clip / np.abs(clip).max() + 0.25 * clip).astype(np.float32)
