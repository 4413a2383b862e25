"""Integrated loudness of mono audio, by ITU-R BS.1770. torchaudio's would cost an export the import of torch."""

import functools
import math

import numpy as np

_STEP_S, _BLOCK_STEPS = 0.1, 4
_OFFSET_DB = -0.691
_ABSOLUTE_GATE = 10 ** ((-70 - _OFFSET_DB) / 10)
_RELATIVE_GATE = 0.1


def gain_to(samples: np.ndarray, rate: int, lufs: float) -> float:
    """The factor that brings a clip to this loudness. A clip shorter than the standard's 0.4 s counts as one block."""
    import scipy.signal

    squares, step = np.square(scipy.signal.sosfilt(_k_weighting(rate), samples)), round(_STEP_S * rate)
    powers = squares.mean(keepdims=True)
    if len(squares) >= _BLOCK_STEPS * step:
        steps = squares[: len(squares) // step * step].reshape(-1, step).mean(axis=1)
        powers = np.convolve(steps, np.full(_BLOCK_STEPS, 1 / _BLOCK_STEPS), "valid")
    if not powers.any():
        return 1.0
    target = 10 ** ((lufs - _OFFSET_DB) / 10)
    # The absolute gate must see the clip at about the level that it will have.
    powers = powers[powers * (target / powers.mean()) > _ABSOLUTE_GATE]
    return math.sqrt(target / powers[powers > _RELATIVE_GATE * powers.mean()].mean())


@functools.cache
def _k_weighting(rate: int) -> np.ndarray:
    """A shelf of 4 dB for the head, then a high-pass: the analogue filters behind the standard's 48 kHz tables."""

    def section(hz: float, q: float, high: float, middle: float, low: float) -> list[float]:
        k = math.tan(math.pi * hz / rate)

        def polynomial(high: float, middle: float, low: float) -> list[float]:
            return [high + middle * k / q + low * k**2, 2 * (low * k**2 - high), high - middle * k / q + low * k**2]

        below = polynomial(1, 1, 1)
        return [value / below[0] for value in polynomial(high, middle, low) + below]

    shelf = 10 ** (4 / 20)
    return np.array([section(1682, 0.7072, shelf, math.sqrt(shelf), 1), section(38.135, 0.5003, 1.005, 0, 0)])
