"""Read what steps take from the corpus: each clip is decoded once, and resampled once for each rate."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ttsray.audio.decode import AudioRef
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS, READ_ERROR
from ttsray.recipes.graph import Graph
from ttsray.recipes.node import Node
from ttsray.recipes.section import SEGMENTER
from ttsray.steps.segmenter import Cut, Segmenter
from ttsray.steps.step import Audio, Sidecar, Signal


def audio_refs(rows: pa.Table) -> list[AudioRef]:
    return list(map(AudioRef, *(rows[name].to_pylist() for name in AUDIO_REF_COLUMNS)))


class _TooShort(Rejection):
    def __init__(self, section: str, audio: Audio) -> None:
        super().__init__("too_short", f"the step {section} needs {audio.min_samples / audio.rate:g} s")
        self.section = section


def rejected_by(rejection: Rejection) -> str:
    """The section that a failed read is put down to. The rejection ends when that section changes."""
    return rejection.section if isinstance(rejection, _TooShort) else SEGMENTER


class ClipReader:
    def __init__(self, graph: Graph, rows: pa.Table, steps: Sequence[Node]) -> None:
        self._segmenter = graph.segmenter.part(Segmenter)
        self._refs = audio_refs(rows)
        self._cuts = list(map(Cut, rows["_offset_s"].to_pylist(), rows["duration_s"].to_pylist()))
        self._takers = {signal: node.name for node in steps for signal in node.signals}

    def read(self, row: int) -> tuple[dict[Signal, Any], dict[str, Any]]:
        """The clip's signals, and its values for the segmenter's columns. Raises ``Rejection``."""
        clip = self._segmenter.read(self._refs[row], self._cuts[row])
        by_rate: dict[int, Any] = {}
        signals: dict[Signal, Any] = {}
        for signal, section in self._takers.items():
            if isinstance(signal, Audio):
                if signal.rate not in by_rate:
                    by_rate[signal.rate] = self._segmenter.at_rate(clip.sound, signal.rate).view()
                    by_rate[signal.rate].flags.writeable = False
                signals[signal] = by_rate[signal.rate]
                if len(signals[signal]) < signal.min_samples:
                    raise _TooShort(section, signal)
            elif isinstance(signal, Sidecar):
                signals[signal] = _read_beside(self._refs[row].location + signal.suffix)
            else:
                signals[signal] = clip.source
        return signals, clip.values


def _read_beside(location: str) -> bytes:
    try:
        return storage.read_bytes(location)
    except OSError as error:
        raise Rejection(READ_ERROR, str(error)) from error
