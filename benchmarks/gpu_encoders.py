"""Time Chatterbox's two encoders, at each precision, and Mimi on a GPU, one clip at a time and packed.

It needs only torch, NumPy, safetensors and this checkout: the weights are random and the audio is synthetic.

    python -m benchmarks.gpu_encoders
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from tests.answers.babble import RATE, babble
from tests.answers.random_weights import random_mimi, random_weights
from ttsray.nets.device import Device
from ttsray.nets.mimi.encoder import MimiEncoder
from ttsray.nets.s3 import S3Net
from ttsray.nets.shapes import MIMI_RATE, MimiSize, s3_shapes, voice_shapes
from ttsray.nets.voice import VoiceNet

_PROMPT = 3 * RATE
_ROUNDS = 3
_ROUND_S = 8  # a round stops early after this long, which bounds the whole run on a slow device
_COMPARED_CLIPS = 16

Clips = Sequence[np.ndarray]
Encode = Callable[[Clips], list[np.ndarray]]


def _encode(speech: S3Net, voice: VoiceNet, clips: Clips) -> list[np.ndarray]:
    """The work of the chatterbox recipe's actor. Returns the tokens."""
    voice.embed(clips)
    prompts = [clip[:_PROMPT] if len(clip) >= _PROMPT else np.pad(clip, (0, _PROMPT - len(clip))) for clip in clips]
    return speech.tokenize([*clips, *prompts])


def _times_real_time(encode: Encode, clips: Clips, rate: int, per_call: int) -> float:
    start, samples = time.perf_counter(), 0
    for first in range(0, len(clips), per_call):
        encode(clips[first : first + per_call])
        samples += sum(len(clip) for clip in clips[first : first + per_call])
        if time.perf_counter() - start > _ROUND_S:
            break
    return samples / rate / (time.perf_counter() - start)


def _row(title: str, encode: Encode, clips: Clips, rate: int, expected: list[np.ndarray]) -> str:
    per_call = min(len(clips), 256)
    changed = np.hstack(encode(clips[:_COMPARED_CLIPS])) != np.hstack(expected)
    encode(clips[:per_call])  # warms the allocator and the kernel plans up
    rounds = [[_times_real_time(encode, clips, rate, size) for size in (1, per_call)] for _ in range(_ROUNDS)]
    single, packed = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
    mismatch = f"{changed.mean():.2%} ({changed.sum()} of {changed.size})"
    return f"| {title} | {single:,.0f} | {packed:,.0f} | {packed / single:.1f} | {mismatch} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--clips", type=int, help="by default 1024 on a GPU and 8 on a CPU")
    parser.add_argument("--small", action="store_true", help="tiny models, to check that the script runs")
    args = parser.parse_args()
    if args.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device. Use --device cpu to run without one.")

    device, rng = Device(args.device), np.random.default_rng(0)
    count = args.clips or (1024 if device.wide else 8)
    clips = [babble(seconds, rng) for seconds in rng.triangular(1.1, 8.5, 10.1, count)]  # as in LJSpeech
    speech_weights = random_weights(s3_shapes(128, 2) if args.small else s3_shapes())
    voice_weights = random_weights(voice_shapes())
    cpu = Device("cpu")
    expected = _encode(S3Net(speech_weights, cpu), VoiceNet(voice_weights, cpu), clips[:_COMPARED_CLIPS])

    name = torch.cuda.get_device_name(device.where) if device.wide else f"CPU, {torch.get_num_threads()} threads"
    print(f"{name}; torch {torch.__version__}; {count} clips; speeds in times real time, medians of {_ROUNDS}\n")
    print("| Model | Batch of one | Packed | Gain | Tokens that differ from the CPU's fp32 |\n|---|---|---|---|---|")
    voice = VoiceNet(voice_weights, device)
    for precision in ("fp32", "tf32", "bf16"):
        encode = functools.partial(_encode, S3Net(speech_weights, device, precision), voice)
        print(_row(f"Chatterbox, {precision}", encode, clips, RATE, expected), flush=True)

    size = MimiSize(4, 32, 2, 48, 2, 64, 16) if args.small else MimiSize()
    mimi = functools.partial(MimiEncoder, random_mimi(size), size, 32, 250)
    clips = [np.resize(clip, len(clip) * MIMI_RATE // RATE) for clip in clips]  # the same lengths at Mimi's rate
    expected = mimi(cpu).encode(clips[:_COMPARED_CLIPS])
    print(_row("Mimi, 32 codebooks, fp32", mimi(device).encode, clips, MIMI_RATE, expected))


if __name__ == "__main__":
    main()
