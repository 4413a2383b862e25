"""The arithmetic that Chatterbox's two encoders and Mimi's need, counting a multiply-add as two operations.

python -m benchmarks.flops    sets the counts for the speech tokenizer and Mimi beside torch's own
"""

import math
from collections.abc import Iterable

import numpy as np

from ttsray.nets.shapes import MIMI_FRAME, MIMI_STRIDES, RATE, MimiSize
from ttsray.nets.voice import count_windows, trim


def s3_flops(samples: int, width: int = 1280, depth: int = 6) -> int:
    """For one sequence of up to 30 s."""
    halves = (samples // 160 + 1) // 2
    tokens = (halves + 1) // 2
    block = 12 * width * width + 2 * tokens * width + 31 * width
    return 2 * (halves * 3 * 128 * width + tokens * (3 * width * width + depth * block + 8 * width))


def voice_flops(samples: int) -> int:
    """For a clip with this many samples left after trimming."""
    step = 4 * 256 * (40 + 5 * 256)
    return 2 * count_windows(samples // 160 + 1) * (160 * step + 256 * 256)


def chatterbox_flops(waves: Iterable[np.ndarray], prompt_s: float = 3.0) -> int:
    """Speech tokens, prompt tokens and speaker embeddings for clips at 16 kHz."""
    return sum(s3_flops(len(wave)) + s3_flops(int(prompt_s * RATE)) + voice_flops(len(trim(wave))) for wave in waves)


def mimi_flops(samples: int, codebooks: int = 8, window: int = 250) -> int:
    """For a clip at 24 kHz, as the model defines it. ttsray's strided convolutions save an eighth of this."""
    size, frames = MimiSize(), math.ceil(samples / MIMI_FRAME)
    rows, channels = frames * MIMI_FRAME, size.filters
    total = rows * 7 * channels
    for stride in MIMI_STRIDES:
        residual, strided = 2 * channels**2, 4 * channels**2  # for each row that enters the stage
        total += rows * (residual + strided)
        rows, channels = rows // stride, 2 * channels
    total += rows * 3 * channels * size.width
    attended = sum(min(row + 1, window) for row in range(rows))
    total += size.depth * size.width * (rows * (4 * size.width + 2 * size.inner) + 2 * attended)
    total += frames * (4 * size.width**2 + size.entry_width * (2 * size.width + codebooks * size.entries))
    return 2 * total


def _compare_with_torch() -> None:
    import torch
    import transformers
    from torch.utils.flop_counter import FlopCounterMode

    from tests.answers.upstream import blank_speech_tokenizer

    samples = 52 * MIMI_FRAME
    tokenizer, mimi = blank_speech_tokenizer(), transformers.MimiModel(transformers.MimiConfig())
    mel = tokenizer.log_mel_spectrogram(torch.randn(samples))[None]
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        tokenizer.quantize(mel, torch.tensor([mel.shape[2]]))
    print(f"S3, counted here: {s3_flops(samples):,}; by torch: {counter.get_total_flops():,}")
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        mimi.encode(torch.randn(1, 1, samples), num_quantizers=8)
    by_torch = f"by torch, which misses attention and the codebooks: {counter.get_total_flops():,}"
    print(f"Mimi, counted here: {mimi_flops(samples):,}; {by_torch}")


if __name__ == "__main__":
    _compare_with_torch()
