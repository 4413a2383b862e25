"""Share a long recording among the workers: each scans some parts, ahead of the task that cuts it.

A part that fails is left to that task, which meets the fault again and records it.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from ttsray.audio.decode import read_header
from ttsray.core.errors import Rejection
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.recipes.graph import Graph
from ttsray.run import loaded
from ttsray.run.crashes import read_guarded
from ttsray.run.reading import as_stamped, audio_refs, sidecars
from ttsray.steps.segmenter import ModelSegmenter, ScansByChannel

Scans = dict[str, dict[int | None, dict[int, str]]]
"""The table with each scan, by the recording's stamp, the channel and the part."""

_ENOUGH_PIECES = 128  # to keep the workers busy with a recording each


class _Part(NamedTuple):
    piece: str
    row: int
    stamp: str
    channel: int | None
    number: int


def scan_long_recordings(graph: Graph, pieces: list[str], tasks: Tasks) -> list[Scans]:
    """``pieces`` are tables of recordings, in the scratch space."""
    scans: dict[str, Scans] = {piece: {} for piece in pieces}
    if isinstance(graph.segmenter.section.part, ModelSegmenter) and len(pieces) <= _ENOUGH_PIECES:
        listed = tasks.map(functools.partial(_list_parts, tasks.scratch, graph), pieces, spread=True)
        parts = [part for own in listed for part in own]
        tables = tasks.map(functools.partial(_scan, tasks.scratch, graph), parts, spread=True)
        for part, table in zip(parts, tables, strict=True):
            of_channel = scans[part.piece].setdefault(part.stamp, {}).setdefault(part.channel, {})
            if table:
                of_channel[part.number] = table
    return list(scans.values())


def read_scans(scratch: Scratch, tables: Mapping[int | None, Mapping[int, str]]) -> ScansByChannel:
    scans = {}
    for channel, by_part in tables.items():
        scans[channel] = {part: scratch.get(table)["scan"][0].as_py() for part, table in by_part.items()}
    return scans


def scan_tables(scans: Scans) -> list[str]:
    by_channel = [by_part for recording in scans.values() for by_part in recording.values()]
    return [table for by_part in by_channel for table in by_part.values()]


def _list_parts(scratch: Scratch, graph: Graph, piece: str) -> list[_Part]:
    """Of the recordings that have several."""
    rows, segmenter = scratch.get(piece), graph.segmenter.part(ModelSegmenter)
    refs, stamps = audio_refs(rows), rows["audio_stamp"].to_pylist()

    def parts_of(row: int) -> list[_Part]:
        header = read_header(refs[row])
        count = segmenter.count_parts(header)
        channels = segmenter.scanned_channels(refs[row], header) if count > 1 else []
        return [_Part(piece, row, stamps[row], channel, number) for channel in channels for number in range(count)]

    listed = read_guarded(scratch, f"count-{piece}", len(refs), parts_of)
    return [part for own in listed if not isinstance(own, Rejection) for part in own]


def _scan(scratch: Scratch, graph: Graph, part: _Part) -> str | None:
    rows = scratch.get(part.piece).slice(part.row, 1)
    ref = audio_refs(rows)[0]._replace(channel=part.channel)
    scanner = loaded.load(graph.segmenter)

    def scan(_: int) -> bytes:
        with as_stamped(ref.location, sidecars(graph), rows["file_stamp"][0].as_py()):
            return bytes(scanner.scan(ref, read_header(ref), part.number))

    (found,) = read_guarded(scratch, f"scan-{part.piece}-{part.row}-{part.channel}-{part.number}", 1, scan)
    return None if isinstance(found, Rejection) else scratch.put(pa.table({"scan": [found]}))
