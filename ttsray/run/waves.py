"""Lay a batch's waveforms out for the trip to an actor."""

import numpy as np
import pyarrow as pa

from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR

_SPARE_SAMPLES = 4  # resampling rounds a length up
_SLOTS, _LENGTHS = "_wave_", "_samples_"  # each is followed by a rate


class Waves:
    """One buffer with a slot per clip, sized from the headers. Joining the clips afterwards would cost more."""

    def __init__(self, durations_s: np.ndarray, rate: int) -> None:
        self._rate = rate
        self._offsets = np.append(0, np.cumsum((durations_s * rate).astype(np.int64) + _SPARE_SAMPLES))
        self._lengths = np.zeros(len(durations_s), np.int64)
        # Arrow's allocator keeps its pages from one batch to the next, and NumPy's does not.
        self._samples = np.frombuffer(pa.allocate_buffer(4 * int(self._offsets[-1])), np.float32)

    def keep(self, row: int, wave: np.ndarray) -> None:
        start = self._offsets[row]
        if start + len(wave) > self._offsets[row + 1]:
            raise Rejection(READ_ERROR, "the file grew during the run")
        self._samples[start : start + len(wave)] = wave
        self._lengths[row] = len(wave)

    def columns(self) -> dict[str, pa.Array]:
        return _columns(self._rate, self._samples, self._offsets, self._lengths)


class JoinedWaves:
    """For clips whose lengths are guesses. The slots are laid out once the clips are there."""

    def __init__(self, durations_s: np.ndarray, rate: int) -> None:
        self._rate = rate
        self._waves = [np.empty(0, np.float32)] * len(durations_s)

    def keep(self, row: int, wave: np.ndarray) -> None:
        self._waves[row] = wave

    def columns(self) -> dict[str, pa.Array]:
        lengths = np.array([len(wave) for wave in self._waves])
        samples = np.concatenate(self._waves, dtype=np.float32)
        return _columns(self._rate, samples, np.append(0, np.cumsum(lengths)), lengths)


def read_waves(rows: pa.Table, rate: int) -> list[np.ndarray]:
    slots, lengths = (rows[name] for name in _names(rate))
    return [slot.values.to_numpy()[:length] for slot, length in zip(slots, lengths.to_pylist(), strict=True)]


def without_waves(rows: pa.Table) -> pa.Table:
    return rows.drop_columns([name for name in rows.column_names if name.startswith((_SLOTS, _LENGTHS))])


def _columns(rate: int, samples: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> dict[str, pa.Array]:
    slots_name, lengths_name = _names(rate)
    return {slots_name: pa.LargeListArray.from_arrays(offsets, samples), lengths_name: pa.array(lengths)}


def _names(rate: int) -> tuple[str, str]:
    return f"{_SLOTS}{rate}", f"{_LENGTHS}{rate}"
