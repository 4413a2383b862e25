"""Time each network that runs on a GPU, one clip at a time and packed, and compare its values with the CPU's.

    python -m benchmarks.gpu_encoders [--only whisper,mimi] [--device cpu --small]

It needs this checkout, torch, torchaudio, safetensors and xxhash, and for SNAC the package snac. It downloads nothing:
the weights are random, in the released sizes, and the audio is synthetic. So it shows how far a lower precision moves
the numbers, and not whether a trained model would hear other words. It fails if fp32 differs from the CPU.
"""

import argparse
import functools
import importlib.util
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from tests.answers.babble import RATE, babble
from tests.answers.random_weights import random_fcpe, random_mimi, random_snac, random_weights
from tests.codec_models import SIZE, SNAC_CONFIG
from ttsray.core.errors import UsageError
from ttsray.nets.device import Device
from ttsray.nets.fcpe import FcpeNet
from ttsray.nets.mimi.encoder import MimiEncoder
from ttsray.nets.s3 import S3Net
from ttsray.nets.shapes import MIMI_RATE, MimiSize, s3_shapes, voice_shapes
from ttsray.nets.snac import SnacNet
from ttsray.nets.voice import VoiceNet
from ttsray.nets.wav2vec2 import Wav2Vec2Net
from ttsray.nets.wav2vec2_shapes import Build, wav2vec2_shapes
from ttsray.nets.whisper import WhisperNet
from ttsray.nets.whisper_shapes import Vocabulary, whisper_shapes

_ROUNDS = 3
_TURN_S = 2  # each way of batching has a turn in each round, which ends with the call that passes this time
_ROW_S = 15  # no further round starts after it, which bounds the run on a slow device
_COMPARED_CLIPS = 8
_TOLERANCE = 1e-3  # of the typical value
_MOST_DIFFERING = 0.01  # at fp32. Rounding decides a near tie, and a code that changes takes later ones along
_WHISPER_TOKENS = 32  # as in a clip of 8 s. A random model would not end its text

Clips = Sequence[np.ndarray]
Encode = Callable[[Clips], list[np.ndarray]]
Load = Callable[[Device, str], Encode]
"""Puts a network on a device, at a precision."""


def _voice(small: bool) -> Load:
    weights = random_weights(voice_shapes())
    for layer in range(3):
        weights[f"lstm.weight_ih_l{layer}"] *= 8  # or the biases would drown the sound
    return lambda device, _: VoiceNet(weights, device).embed


def _s3(small: bool) -> Load:
    weights = random_weights(s3_shapes(128, 2) if small else s3_shapes())
    return lambda device, precision: S3Net(weights, device, precision).tokenize


def _wav2vec2(small: bool, units: bool) -> Load:
    build = Build(channels=(16,) * 7, width=32, inner=48, heads=2, depth=2) if small else Build()
    weights = random_weights(wav2vec2_shapes(build, build.depth // 2 if units else build.depth))
    codebook = np.random.default_rng(0).normal(size=(256, build.width))

    def load(device: Device, _: str) -> Encode:
        net = Wav2Vec2Net(weights, build, device, normalize=units)
        return functools.partial(net.features, head=net.nearest(codebook) if units else None)

    return load


def _fcpe(small: bool) -> Load:
    weights = random_fcpe(16) if small else random_fcpe()
    return lambda device, _: FcpeNet(weights, device, threshold=0.006).track


def _mimi(small: bool, codebooks: int, window: int | None) -> Load:
    size = SIZE if small else MimiSize()
    weights = random_mimi(size)
    return lambda device, _: MimiEncoder(weights, size, codebooks, window, device).encode


def _snac(small: bool) -> Load:
    config = SNAC_CONFIG if small else SNAC_CONFIG | {"encoder_dim": 48}

    def load(device: Device, _: str) -> Encode:
        if not importlib.util.find_spec("snac"):
            raise UsageError("The package snac is not installed.")
        return SnacNet(random_snac(config), device).encode

    return load


def _whisper(small: bool) -> Load:
    """large-v3-turbo, with thinned padding. Its values are each clip's probabilities of the languages."""
    width, depths, tokens = (64, (1, 1), 200) if small else (1280, (32, 4), 51_866)
    languages = {str(token): token for token in range(100, 200)}
    vocabulary = Vocabulary(start=0, end=1, no_speech=2, languages=languages, task=[3, 4], never=[1], never_first=[1])
    positions = 2 + len(vocabulary.task) + _WHISPER_TOKENS
    weights = random_weights(whisper_shapes(128, width, depths, tokens, positions))

    def recognise(net: WhisperNet, clips: Clips) -> list[np.ndarray]:
        net.recognise(clips, [None] * len(clips))
        return list(net.language_probabilities(clips))

    return lambda device, precision: functools.partial(
        recognise, WhisperNet(weights, vocabulary, device, precision, thin=True)
    )


class Network(NamedTuple):
    make: Callable[[bool], Load]
    """Draws its weights, which may be small."""
    precisions: Sequence[str] = ("fp32",)
    rate: int = RATE


NETWORKS = {
    "voice": Network(_voice),
    "s3": Network(_s3, ("fp32", "tf32", "bf16")),
    "units": Network(functools.partial(_wav2vec2, units=True)),
    "content": Network(functools.partial(_wav2vec2, units=False)),
    "fcpe": Network(_fcpe),
    "mimi": Network(functools.partial(_mimi, codebooks=8, window=250), rate=MIMI_RATE),
    "qwen3": Network(functools.partial(_mimi, codebooks=16, window=None), rate=MIMI_RATE),
    "snac": Network(_snac, rate=MIMI_RATE),
    "whisper": Network(_whisper, ("fp32", "tf32", "bf16", "fp16")),
}


class Parity(NamedTuple):
    differing: float
    """The share of values."""
    error: float | None
    """The norm of the difference over that of the expected values. Codes have none."""

    @classmethod
    def of(cls, found: Clips, expected: Clips) -> "Parity":
        ours, theirs = (np.concatenate(rows, axis=None) for rows in (found, expected))
        if theirs.dtype.kind == "i":
            return cls(float(np.mean(ours != theirs)), None)
        typical = np.sqrt(np.mean(theirs**2))
        is_close = np.abs(ours - theirs) <= _TOLERANCE * typical
        return cls(float(np.mean(~is_close)), float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)))


class Bench:
    def __init__(self, device: str, clips: int, small: bool) -> None:
        self._device, self._small = device, small
        self._on_a_gpu = torch.device(device).type == "cuda"
        rng = np.random.default_rng(0)
        durations_s = rng.uniform(0.5, 3, clips) if small else rng.triangular(1.1, 8.5, 10.1, clips)  # as in LJSpeech
        self._clips = [babble(seconds, rng) for seconds in durations_s]
        self._per_call = min(clips, 256)  # half an hour, as in a GPU actor's batch
        self.wrong: list[str] = []

    def rows(self, name: str) -> Iterator[str]:
        network = NETWORKS[name]
        load = network.make(self._small)
        clips = [np.resize(clip, len(clip) * network.rate // RATE) for clip in self._clips]
        on_the_cpu = functools.cache(lambda: load(Device("cpu"), "fp32")(clips[:_COMPARED_CLIPS]))
        for precision in network.precisions:
            if self._on_a_gpu:
                torch.cuda.empty_cache()  # the size of a batch follows from the free memory
                torch.cuda.reset_peak_memory_stats(self._device)
            try:
                encode = load(Device(self._device, wide=True), precision)
            except UsageError as error:
                yield f"| {name} | {precision} | {error} |"
                continue
            found = encode(clips[: self._per_call])  # also warms the allocator up
            parity = Parity.of(found[:_COMPARED_CLIPS], on_the_cpu())
            if precision == "fp32" and parity.differing > _MOST_DIFFERING:
                self.wrong.append(name)
            single, packed = self._speeds(encode, clips, network.rate)
            del encode, found
            speeds = f"{single:,.0f} | {packed:,.0f} | {packed / single:.1f}"
            peak = f"{torch.cuda.max_memory_allocated(self._device) / 1e9:.1f}" if self._on_a_gpu else ""
            error_size = "" if parity.error is None else f"{parity.error:.0e}"
            yield f"| {name} | {precision} | {speeds} | {peak} | {parity.differing:.2%} | {error_size} |"

    def _speeds(self, encode: Encode, clips: Clips, rate: int) -> tuple[float, float]:
        """Of single clips, and of packed ones. A turn goes on from the last one's clips, so new lengths keep coming."""
        upcoming = itertools.cycle(clips)

        def turn(per_call: int) -> float:
            began, samples = time.perf_counter(), 0
            for _ in range(len(clips) // per_call):
                batch = list(itertools.islice(upcoming, per_call))
                encode(batch)
                samples += sum(map(len, batch))
                if time.perf_counter() - began > _TURN_S:
                    break
            return samples / rate / (time.perf_counter() - began)

        single, packed, deadline = [], [], time.perf_counter() + _ROW_S
        for _ in range(1 if self._small else _ROUNDS):
            single.append(turn(1))
            packed.append(turn(self._per_call))
            if time.perf_counter() > deadline:
                break
        return statistics.median(single), statistics.median(packed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda", help="a CPU takes the GPU's way of batching too")
    parser.add_argument("--only", default=",".join(NETWORKS), help="default: %(default)s")
    parser.add_argument("--clips", type=int, help="by default 1024 on a GPU and 4 on a CPU")
    parser.add_argument("--small", action="store_true", help="tiny models and short clips, to check the script")
    args = parser.parse_args()
    on_a_gpu, names = args.device.startswith("cuda"), args.only.split(",")
    if on_a_gpu and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device. Use --device cpu to run without one.")
    if not set(names) <= set(NETWORKS):
        parser.error(f"--only takes some of {','.join(NETWORKS)}.")

    bench = Bench(args.device, args.clips or (1024 if on_a_gpu else 4), args.small)
    machine = torch.cuda.get_device_name(args.device) if on_a_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"{machine}; torch {torch.__version__}; speeds in times real time; values beside the CPU's at fp32\n")
    print("| Network | Precision | Batch of one | Packed | Gain | Peak GB | Values that differ | Relative error |")
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    for name in names:
        for row in bench.rows(name):
            print(row, flush=True)
    if bench.wrong:
        sys.exit(f"At fp32, these differ from the CPU: {', '.join(bench.wrong)}.")


if __name__ == "__main__":
    main()
