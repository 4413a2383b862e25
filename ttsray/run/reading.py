"""Read what steps take from the corpus: each clip is decoded once, and resampled once for each rate."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ttsray.audio.decode import AudioRef, holding
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.let_in import is_let_in
from ttsray.core.rows import AUDIO_REF_COLUMNS, READ_ERROR
from ttsray.plan.clips import READ_FAULT
from ttsray.recipes.graph import Graph
from ttsray.recipes.node import Node
from ttsray.recipes.section import SEGMENTER
from ttsray.run import loaded
from ttsray.steps.segmenter import Cut, Segmenter
from ttsray.steps.step import Audio, Sidecar, Signal

SET_ASIDE = "set aside"
"""In place of a rejection's reason. No fault: the next plan sees to the clip. The detail is its hash, if known."""

HEADER_S = "_header_s"
"""The column with a clip's length by its header, where decoding read that."""


def audio_refs(rows: pa.Table) -> list[AudioRef]:
    return list(map(AudioRef, *(rows[name].to_pylist() for name in AUDIO_REF_COLUMNS)))


def sidecars(graph: Graph) -> list[Sidecar]:
    return [signal for node in graph.nodes.values() for signal in node.signals if isinstance(signal, Sidecar)]


@contextlib.contextmanager
def as_stamped(location: str, sidecars: Sequence[Sidecar], file_stamp: str) -> Iterator[None]:
    """Reject what the block reads unless the files are the planned ones throughout: it is stored under their stamp.

    An object on S3 cannot be given back its old time, so the next run sees the change there.
    """
    files = [] if storage.is_remote(location) else [location, *(location + sidecar.suffix for sidecar in sidecars)]
    before = _states(files)
    try:
        yield
    finally:
        if before and (before != _states(files) or "+".join(stamp for stamp, _ in before) != file_stamp):
            raise Rejection(READ_ERROR, f"{location} changed during the run")


def _states(files: list[str]) -> list[tuple[str, int]]:
    try:
        return [(f"{stat.st_size}:{stat.st_mtime_ns}", stat.st_ctime_ns) for stat in map(os.stat, files)]
    except OSError as error:
        reason = "audio_missing" if isinstance(error, FileNotFoundError | NotADirectoryError) else READ_ERROR
        raise Rejection(reason, f"{error.filename}: {error.strerror}") from error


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
        self._file_stamps, self._faults = rows["file_stamp"].to_pylist(), rows[READ_FAULT].to_pylist()
        self._stamps = rows["audio_stamp"].to_pylist()
        self._sidecars = sidecars(graph)
        self._takers = {signal: node.name for node in steps for signal in node.signals}

    def read(self, row: int) -> tuple[dict[Signal, Any], dict[str, Any]]:
        """The clip's signals, and its values for the segmenter's columns. Raises ``Rejection``."""
        if fault := self._faults[row]:
            raise Rejection(READ_ERROR, fault)  # a stored row stands in for it, and its file may be another by now
        with as_stamped(self._refs[row].location, self._sidecars, self._file_stamps[row]):
            return self._read(row)

    def columns(self) -> dict[str, pa.Array]:
        """What reading learned of the clips that the plan did not know."""
        return {}

    def _read(self, row: int) -> tuple[dict[Signal, Any], dict[str, Any]]:
        return self._signals(row, self._cuts[row])

    def _signals(self, row: int, cut: Cut) -> tuple[dict[Signal, Any], dict[str, Any]]:
        segmenter = self._segmenter.without_limits() if is_let_in(self._stamps[row]) else self._segmenter
        clip = segmenter.read(self._refs[row], cut)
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


class HeaderAndClipReader(ClipReader):
    """For whole files whose lengths are guesses. It sets aside each clip whose header would change the plan."""

    def __init__(self, graph: Graph, rows: pa.Table, steps: Sequence[Node]) -> None:
        super().__init__(graph, rows, steps)
        self._cutter = loaded.load(graph.segmenter)
        self._lengths_s: list[float | None] = [None] * len(rows)

    def columns(self) -> dict[str, pa.Array]:
        return {HEADER_S: pa.array(self._lengths_s, pa.float64())}

    def _read(self, row: int) -> tuple[dict[Signal, Any], dict[str, Any]]:
        ref, guess_s = self._refs[row], self._cuts[row].duration_s
        with contextlib.ExitStack() as stack:
            try:
                header = stack.enter_context(holding(ref))
                cuts = self._cutter(ref, header)
            except Rejection:
                raise Rejection(SET_ASIDE, "") from None
            whole = Cut(0.0, header.duration_s)
            outgrows_batch = whole.duration_s > 2 * guess_s + 1  # the guesses bound a task's memory
            if cuts != [whole] or header.revision or outgrows_batch:
                raise Rejection(SET_ASIDE, "")
            self._lengths_s[row] = whole.duration_s
            return self._signals(row, whole)


def _read_beside(location: str) -> bytes:
    try:
        return storage.read_bytes(location)
    except OSError as error:
        raise Rejection(READ_ERROR, str(error)) from error
