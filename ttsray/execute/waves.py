"""Load the clips of a unit, and lay their waveforms out for the trip to an actor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.arrays import to_rows
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.execute.find_clips import audio_refs
from ttsray.plan.spec import Layout
from ttsray.steps.segmenters.clips import Clip, Cut
from ttsray.steps.step import ENCODER_RATE, EncoderPart, SidecarPart


def clip_loader(layout: Layout, rows: pa.Table) -> Callable[[int], Clip]:
    """A function from a row's number to its clip, with the values of any file that is read beside it."""
    recipe, refs = layout.resolved.recipe, audio_refs(rows)
    cuts = list(map(Cut, rows["_offset_s"].to_pylist(), rows["duration_s"].to_pylist()))
    min_samples = max((p.min_samples for p in recipe.parts.values() if isinstance(p, EncoderPart)), default=0)
    sidecars = [part for part in recipe.parts.values() if isinstance(part, SidecarPart)]

    def load(row: int) -> Clip:
        clip = recipe.audio.load(refs[row], cuts[row])
        if len(clip.wave) < min_samples:
            raise Rejection("too_short", f"the recipe's models need {min_samples / ENCODER_RATE:g} s")
        for part in sidecars:
            try:
                data = storage.read_bytes(refs[row].location + part.suffix)
            except OSError as error:
                raise Rejection(READ_ERROR, str(error)) from error
            clip.values.update(part.parse(data))
        return clip

    return load


class Waves:
    """One buffer with a slot per clip, sized from the headers. Joining the clips afterwards would cost more."""

    COLUMN = "_wave"
    _SPARE_SAMPLES = 4  # resampling rounds a length up

    def __init__(self, durations_s: np.ndarray) -> None:
        slots = (durations_s * ENCODER_RATE).astype(np.int64) + self._SPARE_SAMPLES
        self._offsets = np.concatenate([[0], np.cumsum(slots)])
        self._lengths = np.zeros(len(slots), np.int64)
        # Arrow's allocator keeps its pages from one unit to the next, and NumPy's does not.
        self._samples = np.frombuffer(pa.allocate_buffer(4 * int(self._offsets[-1])), np.float32)

    def keep(self, row: int, clip: Clip) -> dict[str, Any]:
        """Take the clip's waveform, and hand back the rest of it."""
        start, length = self._offsets[row], len(clip.wave)
        if start + length > self._offsets[row + 1]:
            raise Rejection(READ_ERROR, "the file grew during the run")
        self._samples[start : start + length] = clip.wave
        self._lengths[row] = length
        return clip.values

    def columns(self) -> dict[str, pa.Array]:
        return {
            self.COLUMN: pa.LargeListArray.from_arrays(self._offsets, self._samples),
            "_length": pa.array(self._lengths),
        }

    @classmethod
    def of(cls, rows: pa.Table) -> list[np.ndarray]:
        return [
            slot[:length] for slot, length in zip(to_rows(rows[cls.COLUMN]), rows["_length"].to_numpy(), strict=True)
        ]
