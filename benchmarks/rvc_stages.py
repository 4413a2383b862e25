"""Times real time for each stage of the rvc recipe on one core, beside a plain loop over the usual libraries.

python -m benchmarks.rvc_stages FOLDER [--minutes 2] [--model facebook/wav2vec2-base-960h]

The audio files under FOLDER are joined with pauses into one recording. ``PlainLoop`` can also be raced on its own.
"""

import argparse
import contextlib
import functools
import itertools
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import threadpoolctl
import torch
import torchaudio

from ttsray.audio.decode import AudioRef, decode
from ttsray.audio.resample import resample
from ttsray.audio.silences import find_pieces
from ttsray.core.model_files import ModelFinder
from ttsray.steps.prosody.energy import Energy
from ttsray.steps.prosody.pitch import Fcpe, coarse_pitch
from ttsray.steps.segmenters.slices import Slices
from ttsray.steps.speech.content import Content
from ttsray.targets.rvc.spectrogram import spectrogram

MODEL = "facebook/wav2vec2-base-960h"
RATE = 40_000
STAGES = ("Decode, resample, filter and slice", "Content", "Pitch", "Energy", "Spectrogram, on load")


def join_recording(folder: Path, to: Path, minutes: float, rate: int = 22_050) -> float:
    """Write the clips under a folder as one recording, with pauses of up to 1.5 s. Returns its seconds."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".wav", ".flac"))
    if not paths:
        raise SystemExit(f"{folder} holds no WAV or FLAC files.")
    rng = np.random.default_rng(0)
    with soundfile.SoundFile(to, "w", rate, 1) as file:
        for path in itertools.cycle(paths):
            file.write(resample(*decode(AudioRef(str(path))), rate))
            file.write(rng.normal(0, 3e-4, round(rng.uniform(0.1, 1.5) * rate)))
            if file.frames >= minutes * 60 * rate:
                break
        return file.frames / rate


@contextlib.contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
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
        with _timed(self.seconds, STAGES[0]):
            waveforms = list(self._slice(path))
            waves = [_resampler(RATE, 16_000)(torch.from_numpy(waveform))[None] for waveform in waveforms]
        for waveform, wave in zip(waveforms, waves, strict=True):
            with _timed(self.seconds, STAGES[1]), torch.inference_mode():
                content = self._content(wave).last_hidden_state[0].numpy()
            with _timed(self.seconds, STAGES[2]):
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


class _Stages:
    def __init__(self, model: str) -> None:
        parts = (Content(model=model), Fcpe(), Energy())
        self._encoders = [part.load(part.find_files(ModelFinder()), "cpu") for part in parts]

    def time(self, path: Path) -> dict[str, float]:
        seconds: dict[str, float] = defaultdict(float)
        part, ref = Slices(kind="slices"), AudioRef(str(path))
        with _timed(seconds, STAGES[0]):
            clips = [part.load(ref, cut) for cut in part.cuts(ref) if cut.reason is None]
        for stage, encoder in zip(STAGES[1:], self._encoders, strict=False):
            with _timed(seconds, stage):
                encoder.encode([clip.wave for clip in clips])
        with _timed(seconds, STAGES[4]):
            for clip in clips:
                spectrogram(clip.values["waveform"], RATE)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)

    stages, loop = _Stages(args.model), PlainLoop(args.model)
    ours, plain = [], []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "recording.wav")
        for minutes in (0.1, *[args.minutes] * args.rounds):  # the first round only warms up
            recording_s = join_recording(args.folder, path, minutes)
            ours.append(stages.time(path))
            loop.seconds = defaultdict(float)
            list(loop.clips(path))
            plain.append(loop.seconds)

    def speed(rounds: list[dict[str, float]], names: Iterable[str]) -> str:
        seconds = statistics.median(sum(taken[name] for name in names) for taken in rounds[1:])
        return f"{recording_s / seconds:,.1f}" if seconds else ""

    print(f"Times real time on one core, for a recording of {recording_s:.0f} s (median of {args.rounds}).\n")
    print("| Stage | ttsray | Plain loop |\n|---|---:|---:|")
    for label, names in [*((stage, [stage]) for stage in STAGES), ("The first three together", STAGES[:3])]:
        print(f"| {label} | {speed(ours, names)} | {speed(plain, names)} |")


if __name__ == "__main__":
    main()
