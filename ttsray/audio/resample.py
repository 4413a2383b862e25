"""torchaudio's default ``Resample`` transform in NumPy: the same taps and output length, without the zeros.

Another filter would change speech tokens. torchaudio correlates every phase with a whole period of the input, though
only a dozen zero crossings of each are not zero. Here each group of neighbouring phases is one narrow matrix product.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ttsray.core.errors import Rejection

MAX_RATE = 768_000
"""The taps of an odd rate take memory in proportion to it, and a header that claims more is damaged."""

_ROLLOFF = 0.99
_GROUP_PHASES = 16
_BLOCK_SAMPLES = 1 << 17  # the input that every group reads in turn, which should stay in the cache
_MIN_BLOCK_ROWS = 64


class _Band(NamedTuple):
    inputs: slice
    outputs: slice
    taps: np.ndarray


class _Kernel(NamedTuple):
    """Each row of ``step_out`` outputs reads ``step_in`` inputs and ``reach`` more on either side."""

    step_in: int
    step_out: int
    reach: int
    bands: list[_Band]


def resample(
    samples: np.ndarray, rate: int, target_rate: int, *, zero_crossings: int = 6, length: int | None = None
) -> np.ndarray:
    """Resample mono float32 audio. Equal rates return the input itself.

    ``zero_crossings`` is torchaudio's ``lowpass_filter_width``, and ``length`` overrules its count of output samples.
    """
    if rate == target_rate:
        return samples[:length]
    if rate > MAX_RATE:
        raise Rejection("audio_unreadable", f"the sample rate is {rate} Hz, and the limit is {MAX_RATE}")
    step_in, step_out, reach, bands = _kernel(rate, target_rate, zero_crossings)
    if length is None:
        length = _output_length(len(samples), *period(rate, target_rate))
    rows = max(length // step_out, len(samples) // step_in) + 1

    padded = np.empty(rows * step_in + 2 * reach, np.float32)
    padded[:reach] = 0
    padded[reach : reach + len(samples)] = samples
    padded[reach + len(samples) :] = 0
    windows = np.ndarray((rows, step_in + 2 * reach), np.float32, padded, strides=(4 * step_in, 4))

    result = np.empty((rows, step_out), np.float32)
    block_rows = max(_BLOCK_SAMPLES // step_in, _MIN_BLOCK_ROWS)
    for row in range(0, rows, block_rows):
        source, target = windows[row : row + block_rows], result[row : row + block_rows]
        for inputs, outputs, taps in bands:
            np.matmul(source[:, inputs], taps, out=target[:, outputs])
    return result.reshape(-1)[:length]


def period(rate: int, target_rate: int) -> tuple[int, int]:
    """The input and output samples after which the two grids meet again."""
    common = math.gcd(rate, target_rate)
    return rate // common, target_rate // common


def _output_length(count: int, period_in: int, period_out: int) -> int:
    # torchaudio rounds the quotient to float32 before it takes the ceiling.
    return min(math.ceil(np.float32(period_out * count / period_in)), (count // period_in + 1) * period_out)


@functools.lru_cache(maxsize=12)
def _kernel(rate: int, target_rate: int, zero_crossings: int) -> _Kernel:
    period_in, period_out = period(rate, target_rate)
    cutoff = _ROLLOFF * min(period_in, period_out)
    reach = math.ceil(zero_crossings * period_in / cutoff)

    # BLAS reads a strided view in place only if its rows do not overlap, so a short period is taken several times.
    widest = math.ceil(_GROUP_PHASES * period_in / period_out) + 2 * reach + 1
    repeats = 1
    while repeats * period_in < widest:
        repeats *= 2

    bands = []
    for first in range(0, repeats * period_out, _GROUP_PHASES):
        last = min(first + _GROUP_PHASES, repeats * period_out) - 1
        start, stop = first * period_in // period_out, last * period_in // period_out + 2 * reach + 1
        repeat, phase = np.divmod(np.arange(first, last + 1), period_out)
        tap = np.arange(start - reach, stop - reach)[:, None] - repeat * period_in
        delay = phase.astype(np.float32) / np.float32(period_out)  # in float32, as torchaudio has it
        t = np.clip((tap / period_in - delay) * cutoff, -zero_crossings, zero_crossings)
        taps = np.sinc(t) * np.cos(t * np.pi / (2 * zero_crossings)) ** 2 * (cutoff / period_in)
        bands.append(_Band(slice(start, stop), slice(first, last + 1), taps.astype(np.float32)))
    return _Kernel(repeats * period_in, repeats * period_out, reach, bands)
