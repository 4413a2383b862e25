"""Times real time for each stage of the rvc recipe on one core, beside a plain loop over the usual libraries.

python -m benchmarks.rvc_stages FOLDER [--minutes 2] [--model facebook/wav2vec2-base-960h]

The audio files under FOLDER are joined with pauses into one recording.
"""

import argparse
import itertools
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile
import threadpoolctl
import torch

from tests.answers.rvc_loop import MODEL, RATE, STAGES, PlainLoop, timed
from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.audio.resample import resample
from ttsray.core.model_files import ModelFinder
from ttsray.steps.prosody.energy import Energy
from ttsray.steps.prosody.pitch import Fcpe
from ttsray.steps.segmenters.slices import Slices
from ttsray.steps.speech.content import Content
from ttsray.train.rvc.spectrogram import spectrogram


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


class _Stages:
    def __init__(self, model: str) -> None:
        parts = (Content(model=model), Fcpe(), Energy())
        self._encoders = [part.load(part.find_files(ModelFinder()), "cpu") for part in parts]

    def time(self, path: Path) -> dict[str, float]:
        seconds: dict[str, float] = defaultdict(float)
        part, ref = Slices(kind="slices"), AudioRef(str(path))
        with timed(seconds, STAGES[0]):
            cuts = part.load({}, "cpu")(ref, read_header(ref))
            clips = [part.read(ref, cut) for cut in cuts if cut.reason is None]
            waves = [part.at_rate(clip.sound, 16_000) for clip in clips]
        for stage, encoder in zip(STAGES[1:], self._encoders, strict=False):
            with timed(seconds, stage):
                encoder({"audio": waves})
        with timed(seconds, STAGES[4]):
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
