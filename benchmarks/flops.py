"""The arithmetic that Chatterbox's two encoders need, counting a multiply-add as two operations.

python -m benchmarks.flops    sets the count for the speech tokenizer beside torch's own
"""

from collections.abc import Iterable

import numpy as np

from ttsray.nets.voice import count_windows, trim

RATE = 16_000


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


if __name__ == "__main__":
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from tests.answers.upstream import blank_speech_tokenizer

    model = blank_speech_tokenizer()
    mel = model.log_mel_spectrogram(torch.randn(100_000))[None]
    with FlopCounterMode(display=False) as counter:
        model.quantize(mel, torch.tensor([mel.shape[2]]))
    print(f"counted here: {s3_flops(100_000):,}; by torch: {counter.get_total_flops():,}")
