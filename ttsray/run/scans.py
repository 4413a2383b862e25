"""Share a long recording among the workers: each scans some parts, ahead of the task that cuts it.

A part that fails is left to that task, which meets the fault again and records it.
"""

import functools
from collections.abc import Mapping

import pyarrow as pa

from ttsray.audio.decode import read_header
from ttsray.core.errors import Rejection
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.recipes.graph import Graph
from ttsray.run import loaded
from ttsray.run.crashes import CrashGuard
from ttsray.run.reading import as_stamped, audio_refs, sidecars
from ttsray.steps.segmenter import ModelSegmenter

Scans = dict[str, dict[int, str]]
"""The table with each part's scan, by the recording's stamp."""

_ENOUGH_PIECES = 128  # to keep the workers busy with a recording each


def scan_long_recordings(graph: Graph, pieces: list[str], tasks: Tasks) -> list[Scans]:
    """``pieces`` are tables of recordings, in the scratch space."""
    scans: list[Scans] = [{} for _ in pieces]
    if not isinstance(graph.segmenter.section.part, ModelSegmenter) or len(pieces) > _ENOUGH_PIECES:
        return scans
    counts = tasks.map(functools.partial(_count_parts, tasks.scratch, graph), pieces, spread=True)
    work = [
        (number, row, part)
        for number, rows in enumerate(counts)
        for row, count in enumerate(rows)
        for part in range(count if count > 1 else 0)
    ]
    scan = functools.partial(_scan, tasks.scratch, graph, pieces)
    for (number, _, part), found in zip(work, tasks.map(scan, work, spread=True), strict=True):
        if found:
            scans[number].setdefault(found[0], {})[part] = found[1]
    return scans


def read_scans(scratch: Scratch, parts: Mapping[int, str]) -> dict[int, bytes]:
    return {part: scratch.get(name)["scan"][0].as_py() for part, name in parts.items()}


def _count_parts(scratch: Scratch, graph: Graph, piece: str) -> list[int]:
    refs, segmenter = audio_refs(scratch.get(piece)), graph.segmenter.part(ModelSegmenter)
    with CrashGuard(f"{scratch.folder}/count-{piece}") as guard:
        counts = guard.each(len(refs), lambda row: segmenter.count_parts(read_header(refs[row])), "")
    return [0 if isinstance(count, Rejection) else count for count in counts]


def _scan(scratch: Scratch, graph: Graph, pieces: list[str], work: tuple[int, int, int]) -> tuple[str, str] | None:
    number, row, part = work
    rows = scratch.get(pieces[number]).slice(row, 1)
    (ref,), scanner = audio_refs(rows), loaded.load(graph.segmenter)

    def scan(_: int) -> bytes:
        with as_stamped(ref.location, sidecars(graph), rows["file_stamp"][0].as_py()):
            return bytes(scanner.scan(ref, read_header(ref), part))

    with CrashGuard(f"{scratch.folder}/scan-{pieces[number]}-{row}-{part}") as guard:
        (found,) = guard.each(1, scan, "")
    if isinstance(found, Rejection):
        return None
    return rows["audio_stamp"][0].as_py(), scratch.put(pa.table({"scan": [found]}))
