"""The stages that compute values, ``decode`` and ``Encode``. Each takes and gives a table of clips.

An executor chains them, and ends with ``writing.finish``. On Ray, ``Encode`` is an actor and the others are tasks.
"""

import contextlib
import itertools
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.plan.blocks import HASH_KNOWN
from ttsray.plan.known_audio import may_be_known
from ttsray.plan.schedule import Schedule
from ttsray.plan.spec import Spec
from ttsray.recipes.node import Node
from ttsray.recipes.section import MEASURES, SEGMENTER
from ttsray.run import gpu, loaded, shards
from ttsray.run.batch_table import WAITING, BatchTable, split_by_need
from ttsray.run.crashes import CrashGuard, counting_deaths, read_without_retry, retrying
from ttsray.run.pool import Pool
from ttsray.run.reading import SET_ASIDE, ClipReader, HeaderAndClipReader, rejected_by
from ttsray.run.waves import JoinedWaves, Waves, read_waves, without_waves
from ttsray.run.worksheet import Signals, Worksheet
from ttsray.steps.step import Signal, Step

LATE_STEPS = "steps"
"""The stage, and the activity, of the CPU steps that follow the models."""

_CHUNK_S = 120
"""Of audio, for the steps in the decoding task. That much stays in the processor's cache, and a call of all steps costs
about as much as a clip."""
_REMOTE_CHUNK_S = 240  # enough clips to keep many requests under way


@dataclass(frozen=True)
class StageConfig:
    """All that a stage needs to know. It holds paths, never weights."""

    out: str
    scratch: Scratch
    spec: Spec
    shard_bytes: int
    clips: int = 0
    """In all batches."""
    early_clips: int = 0
    """So many of the first are written at once, for an early result."""
    known_audio: str | None = None
    hash_only: bool = False
    reads_headers: bool = False
    """Whether the clips' lengths are guesses, so that decoding has to read their headers too."""


def io_fault(error: OSError) -> str:
    return f"Reading or writing failed: {error}. Finished work is kept: mend the cause and run the command again."


def decode(table: pa.Table, config: StageConfig) -> pa.Table:
    """Read the audio, run the steps that come before the models, and add the waveforms that the models take."""
    batches = split_by_need(table)
    for batch in batches:
        _decode(batch, config)
    return _joined(batches)


class Encode:
    """It holds every model that the run needs, so that a waveform travels to one process, once."""

    def __init__(self, config: StageConfig, sections: Sequence[str], pool: Pool) -> None:
        self._config, self._idle_since = config, math.inf
        self._counts_waits = not pool.runs_all_stages
        self._on_a_fault = contextlib.nullcontext if pool.in_process else gpu.dying_of_faults
        self._markers = _actor_markers(config.scratch.folder)
        nodes = [config.spec.graph.nodes[name] for name in sections]
        with counting_deaths(f"{config.scratch.folder}/loading"):
            for node in nodes:
                node.part(Step)  # imports it: a module that sets torch's threads must not have the last word
            self._device, self._notes = pool.enter_device()
        _load(nodes, config, self._device)

    def __call__(self, table: pa.Table) -> pa.Table:
        waited_s = max(time.monotonic() - self._idle_since, 0)
        batches = split_by_need(table)
        if self._counts_waits:
            batches[0].watch.spend(WAITING, waited_s)
        for batch in batches:
            self._encode(batch)
        self._idle_since = time.monotonic()
        return _joined(batches)

    def _encode(self, batch: BatchTable) -> None:
        nodes = Schedule.of(self._config.spec.graph, batch.need).pool
        clips, batch.kept = batch.kept, without_waves(batch.kept)
        if not (nodes and len(clips)):
            return
        batch.add_notes(self._notes)
        by_rate = {rate: read_waves(clips, rate) for rate in {node.audio.rate for node in nodes if node.audio}}
        signals: Signals = {node.audio: by_rate[node.audio.rate] for node in nodes if node.audio}
        with _working_on(batch, "models", self._markers) as (sheet, guard), self._on_a_fault():
            for rows in guard.batches(len(clips)):
                _run(sheet, nodes, rows, signals, batch, self._device)


def _actor_markers(scratch: str) -> str:
    """A marker on an object store costs five requests, for which the GPU would wait. An actor that died is started
    again where its GPU has come free, so this node's disk will do."""
    if not storage.is_remote(scratch):
        return scratch
    return f"{tempfile.gettempdir()}/ttsray-{scratch.rpartition('/')[2]}"


def run_late_steps(batch: BatchTable, config: StageConfig) -> None:
    """The CPU steps that read what the models made."""
    nodes = Schedule.of(config.spec.graph, batch.need).after
    if not (nodes and len(batch.kept)):
        return
    _load(nodes, config)
    with _working_on(batch, LATE_STEPS, config.scratch.folder) as (sheet, guard):
        for rows in guard.batches(len(batch.kept)):
            _run(sheet, nodes, rows, {}, batch)


def _decode(batch: BatchTable, config: StageConfig) -> None:
    schedule = Schedule.of(config.spec.graph, batch.need)
    batch.kept = shards.with_stored(config.out, config.spec, batch.kept, batch.need, inputs_only=True)
    _load(schedule.before, config)
    with _working_on(batch, "decoding", config.scratch.folder) as (sheet, guard):
        decoder = _Decoder(batch, sheet, schedule, config)
        for rows in guard.batches(len(batch.kept)):
            if config.spec.reads_corpus(batch.need):
                retrying(rows, decoder.attempt)
            else:
                with batch.watch.timing("steps"):
                    _run(sheet, schedule.before, rows, {}, batch)
        sheet.rows = with_columns(sheet.rows, **decoder.columns())


class _Decoder:
    """Reads a batch's clips a few at a time, and runs the steps that come before the models."""

    def __init__(self, batch: BatchTable, sheet: Worksheet, schedule: Schedule, config: StageConfig) -> None:
        self._batch, self._sheet, self._config = batch, sheet, config
        self._durations_s = batch.kept["duration_s"].to_numpy()
        self._location = batch.kept["audio"][0].as_py()
        reader_type, waves_type = (HeaderAndClipReader, JoinedWaves) if config.reads_headers else (ClipReader, Waves)
        self._reader = reader_type(config.spec.graph, batch.kept, [*schedule.before, *schedule.pool])
        sent = {node.audio.rate: node.audio for node in schedule.pool if node.audio}
        self._waves: dict[Signal, Waves | JoinedWaves] = {
            audio: waves_type(self._durations_s, rate) for rate, audio in sent.items()
        }
        self._used_here = {signal for node in schedule.before for signal in node.signals}

        self._measures = [node for node in schedule.before if node.name == MEASURES]
        steps = [node for node in schedule.before if node.name != MEASURES]
        # The steps after the last that takes audio, such as the text's, need no chunks, and are quicker without.
        audio_steps = max((number + 1 for number, node in enumerate(steps) if node.signals), default=0)
        self._chunk_steps, self._batch_steps = steps[:audio_steps], steps[audio_steps:]

    def attempt(self, rows: Sequence[int]) -> list[int]:
        """Returns the rows whose reads may yet pass."""
        sheet, batch = self._sheet, self._batch
        chunk_s = _REMOTE_CHUNK_S if storage.is_remote(self._location) else _CHUNK_S
        for chunk in _in_chunks(rows, self._durations_s, chunk_s):
            signals = self._read(chunk)
            _run(sheet, self._measures, chunk, signals, batch)
            if self._measures and (self._config.hash_only or self._config.known_audio):
                self._set_aside_known(chunk)
            with batch.watch.timing("steps"):
                _run(sheet, self._chunk_steps, chunk, signals, batch)
            del signals  # so that the next chunk can use its memory
        with batch.watch.timing("steps"):
            _run(sheet, self._batch_steps, rows, {}, batch)
        return [row for row in rows if row in sheet.rejected and sheet.rejected[row][0].reason == READ_ERROR]

    def columns(self) -> dict[str, pa.Array]:
        """What the later stages need beside the steps' values."""
        columns = self._reader.columns()
        for slots in self._waves.values():
            columns |= slots.columns()
        return columns

    def _read(self, rows: list[int]) -> Signals:
        signals: dict[Signal, dict[int, Any]] = defaultdict(dict)
        values = {}
        for row, clip in read_without_retry(rows, self._read_clip, self._location).items():
            self._sheet.rejected.pop(row, None)  # of an earlier try
            if isinstance(clip, Rejection):
                self._sheet.reject({row: clip}, rejected_by(clip))
                continue
            found, values[row] = clip
            for signal, value in found.items():
                signals[signal][row] = value
        if SEGMENTER in self._batch.need:
            segmenter = self._config.spec.graph.segmenter
            outputs = {column.name: [own[column.name] for own in values.values()] for column in segmenter.outputs}
            self._sheet.put(segmenter, list(values), outputs)
        return signals

    def _read_clip(self, row: int) -> tuple[dict[Signal, Any], dict[str, Any]]:
        found, values = self._reader.read(row)
        for audio, slots in self._waves.items():
            slots.keep(row, found[audio])
        return {signal: found[signal] for signal in self._used_here}, values

    def _set_aside_known(self, rows: list[int]) -> None:
        sheet, config = self._sheet, self._config
        rows = [row for row in rows if row not in sheet.rejected and not sheet.column(HASH_KNOWN)[row]]
        hashes = [sheet.column("audio_hash")[row] for row in rows]
        known = [True] * len(rows)
        if config.known_audio and not config.hash_only:
            known = may_be_known(config.scratch, config.known_audio, hashes)
        for row, audio_hash, is_known in zip(rows, hashes, known, strict=True):
            if is_known:
                sheet.reject({row: Rejection(SET_ASIDE, audio_hash)}, MEASURES)


@contextlib.contextmanager
def _working_on(batch: BatchTable, stage: str, markers: str) -> Iterator[tuple[Worksheet, CrashGuard]]:
    """The batch takes over the worksheet's results at the end."""
    sheet = Worksheet(batch.kept)
    with batch.watch.timing(stage), CrashGuard(f"{markers}/{stage}-{batch.number}") as guard:
        yield sheet, guard
    sheet.reject(guard.crashed, SEGMENTER)
    batch.take_results(sheet, stage)


def _joined(batches: Sequence[BatchTable]) -> pa.Table:
    return pa.concat_tables([batch.to_table() for batch in batches], promote_options="default")


def _in_chunks(rows: Sequence[int], durations_s: Sequence[float], chunk_s: float) -> Iterator[list[int]]:
    starts_s = itertools.accumulate((durations_s[row] for row in rows), initial=0)
    for _, chunk in itertools.groupby(zip(rows, starts_s, strict=False), key=lambda pair: pair[1] // chunk_s):
        yield [row for row, _ in chunk]


def _load(nodes: Sequence[Node], config: StageConfig, device: str = "cpu") -> None:
    """Ahead of the rows, so that none of them is blamed for a worker that dies of a model."""
    if waiting := [node for node in nodes if not loaded.has(node, device)]:
        with counting_deaths(f"{config.scratch.folder}/loading"):
            for node in waiting:
                loaded.load(node, device)


def _run(
    sheet: Worksheet,
    nodes: Sequence[Node],
    rows: Sequence[int],
    signals: Signals,
    batch: BatchTable,
    device: str = "cpu",
) -> None:
    for node in nodes:
        run = loaded.load(node, device)
        sheet.run(node, run, rows, signals)
        batch.add_notes(map(str, getattr(run, "notes", ())))
