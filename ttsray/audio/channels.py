"""Several channels to one, and the check that their mean still holds the sound."""

import math

import numpy as np

from ttsray.core.errors import Rejection
from ttsray.core.rows import CHANNELS_CANCEL

# The energy of the channels' sum over the sum of their energies is 1 for unrelated channels, 2 for two equal ones,
# and 0 for two in opposite phase.
_CANCELLED = 0.2
_WINDOW_CANCELLED = 0.05  # one vowel can go far below 1 between two microphones that stand apart
_MAX_CANCELLED_SHARE = 0.2
_WINDOW_S = 0.5
_FAINTEST_POWER = 1e-7  # -70 dBFS: below it there is no speech to lose


class Mixer:
    """Takes one channel, or the mean of all, from each block of a span."""

    def __init__(self, channel: int | None, rate: int) -> None:
        self._channel, self._window = channel, round(_WINDOW_S * rate)
        self._samples = 0
        self._energy = self._summed = self._cancelled = 0.0

    def mono(self, block: np.ndarray) -> np.ndarray:
        channels = block.shape[1]
        if self._channel is not None or channels == 1:
            return np.ascontiguousarray(block[:, self._channel or 0])
        with np.errstate(invalid="ignore", over="ignore"):
            total = block[:, 0] + block[:, 1]  # many times faster than a mean over the short axis
            for index in range(2, channels):
                total += block[:, index]
            self._add(block, total)
            total /= channels
        return total

    def check(self, name: str) -> None:
        """Reject the span if the mean lost most of its sound, or all of a good part."""
        if not _FAINTEST_POWER * self._samples < self._energy < math.inf:
            return
        if self._summed < _CANCELLED * self._energy or self._cancelled > _MAX_CANCELLED_SHARE * self._energy:
            raise Rejection(
                CHANNELS_CANCEL,
                f"the channels of {name} are in opposite phase, so their mean loses the sound: "
                "give the row a channel column of 0, with --columns channel=NAME, or save one channel as a mono file",
            )

    def _add(self, block: np.ndarray, total: np.ndarray) -> None:
        self._samples += block.size
        for start in range(0, len(block), self._window):
            part, summed_part = block[start : start + self._window].ravel(), total[start : start + self._window]
            energy, summed = float(np.vecdot(part, part)), float(np.vecdot(summed_part, summed_part))
            self._energy += energy
            self._summed += summed
            if summed < _WINDOW_CANCELLED * energy:
                self._cancelled += energy
