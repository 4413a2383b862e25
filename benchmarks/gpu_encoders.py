"""Time Chatterbox's two encoders on a GPU, one clip at a time and packed, at each precision.

It needs only torch, NumPy, safetensors and this checkout: the weights are random and the audio is synthetic.

    python -m benchmarks.gpu_encoders
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from tests.answers.babble import RATE, babble
from tests.answers.random_weights import random_weights
from ttsray.nets.device import Device
from ttsray.nets.s3 import S3Net
from ttsray.nets.shapes import s3_shapes, voice_shapes
from ttsray.nets.voice import VoiceNet

_PROMPT = 3 * RATE
_ROUNDS = 3
_ROUND_S = 8  # a round stops early after this long, which bounds the whole run on a slow device
_COMPARED_CLIPS = 16

Clips = Sequence[np.ndarray]


def _encode(speech: S3Net, voice: VoiceNet, clips: Clips) -> list[np.ndarray]:
    """The work of the chatterbox recipe's actor. Returns the tokens."""
    voice.embed(clips)
    prompts = [clip[:_PROMPT] if len(clip) >= _PROMPT else np.pad(clip, (0, _PROMPT - len(clip))) for clip in clips]
    return speech.tokenize([*clips, *prompts])


def _times_real_time(encode: Callable[[Clips], object], clips: Clips, per_call: int) -> float:
    start, samples = time.perf_counter(), 0
    for first in range(0, len(clips), per_call):
        encode(clips[first : first + per_call])
        samples += sum(len(clip) for clip in clips[first : first + per_call])
        if time.perf_counter() - start > _ROUND_S:
            break
    return samples / RATE / (time.perf_counter() - start)


def _row(speech: S3Net, voice: VoiceNet, clips: Clips, per_call: int, expected: np.ndarray) -> list[str]:
    def encode(some: Clips) -> list[np.ndarray]:
        return _encode(speech, voice, some)

    changed = np.concatenate(encode(clips[:_COMPARED_CLIPS])) != expected
    encode(clips[:per_call])  # warms the allocator and the kernel plans up
    rounds = [[_times_real_time(encode, clips, size) for size in (1, per_call)] for _ in range(_ROUNDS)]
    single, packed = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
    mismatch = f"{changed.mean():.2%} ({changed.sum()} of {changed.size})"
    return [f"{single:,.0f}", f"{packed:,.0f}", f"{packed / single:.1f}", mismatch]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--clips", type=int, help="by default 1024 on a GPU and 8 on a CPU")
    parser.add_argument("--small", action="store_true", help="a tiny tokenizer, to check that the script runs")
    args = parser.parse_args()
    if args.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device. Use --device cpu to run without one.")

    device, rng = Device(args.device), np.random.default_rng(0)
    count = args.clips or (1024 if device.wide else 8)
    clips = [babble(seconds, rng) for seconds in rng.triangular(1.1, 8.5, 10.1, count)]  # as in LJSpeech
    speech_weights = random_weights(s3_shapes(128, 2) if args.small else s3_shapes())
    voice_weights = random_weights(voice_shapes())
    cpu = Device("cpu")
    expected = np.concatenate(
        _encode(S3Net(speech_weights, cpu), VoiceNet(voice_weights, cpu), clips[:_COMPARED_CLIPS])
    )

    name = torch.cuda.get_device_name(device.where) if device.wide else f"CPU, {torch.get_num_threads()} threads"
    print(f"{name}; torch {torch.__version__}; {count} clips; speeds in times real time, medians of {_ROUNDS}\n")
    print(
        "| Precision | Batch of one | Packed | Gain | Tokens that differ from the CPU's fp32 |\n|---|---|---|---|---|"
    )
    voice = VoiceNet(voice_weights, device)
    for precision in ("fp32", "tf32", "bf16"):
        cells = _row(S3Net(speech_weights, device, precision), voice, clips, min(count, 256), expected)
        print(f"| {precision} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
