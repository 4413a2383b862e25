"""What workers do with a parcel: decode it in a task, encode it in an actor, and write it in a task."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import Rejection, TtsrayError
from ttsray.core.rows import READ_ERROR
from ttsray.core.tables import with_columns
from ttsray.execute import loaded, shards
from ttsray.execute.allocator import keep_freed_memory
from ttsray.execute.crashes import CrashGuard, counting_deaths, retrying
from ttsray.execute.pool import Pool
from ttsray.execute.reading import ClipReader, rejected_by
from ttsray.execute.waves import Waves, take_waves
from ttsray.execute.workers import not_shared
from ttsray.execute.worksheet import Signals, Worksheet
from ttsray.plan.parcels import Parcel, read_parcel
from ttsray.plan.schedule import Schedule
from ttsray.plan.spec import Spec
from ttsray.recipes.node import Node
from ttsray.recipes.section import SEGMENTER
from ttsray.steps.step import Signal, Step
from ttsray.store.workspace import Verdict

_BATCH_S = 40  # of audio, for steps in the decoding task: it is still in the processor's cache


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know. It holds paths, never weights."""

    out: str
    scratch: str
    spec: Spec

    @contextlib.contextmanager
    def working_on(self, parcel: Parcel, stage: str) -> Iterator[tuple[Worksheet, CrashGuard]]:
        """The parcel takes over the worksheet's results at the end."""
        sheet = Worksheet(parcel.rows)
        with CrashGuard(f"{self.scratch}/{stage}-{parcel.number}") as guard:
            yield sheet, guard
        sheet.reject(guard.crashed, SEGMENTER)
        parcel.rows, verdicts = sheet.finish(self.spec)
        parcel.verdicts += [verdict.model_dump() for verdict in verdicts]
        parcel.encoded = max(parcel.encoded, len(sheet.encoded))  # a later stage sees no row that an earlier did not


@contextlib.contextmanager
def _reporting(parcel: Parcel) -> Iterator[None]:
    """Let a fault of the set-up or of a step travel to the driver as a message, not as Ray's traceback."""
    try:
        yield
    except TtsrayError as error:
        parcel.failure = error.exit_status, str(error)
    except OSError as error:
        parcel.failure = 1, io_fault(error)


def io_fault(error: OSError) -> str:
    return f"Reading or writing failed: {error}. Finished work is kept: mend the cause and run the command again."


def decode(numbers: pa.Table, job: Job) -> pa.Table:
    keep_freed_memory()
    parcel = Parcel(numbers["number"][0].as_py(), [], pa.table({"id": pa.array([], pa.string())}))
    with _reporting(parcel):
        if not storage.is_folder(job.scratch):
            raise not_shared(job.scratch)  # a node that joined after the first check
        vars(parcel).update(vars(read_parcel(job.scratch, parcel.number)))
        _decode(parcel, job)
    return parcel.to_block()


def _decode(parcel: Parcel, job: Job) -> None:
    graph, schedule = job.spec.graph, Schedule.of(job.spec.graph, parcel.need)
    durations_s = parcel.rows["duration_s"].to_numpy()
    reader = ClipReader(graph, parcel.rows, [*schedule.before, *schedule.pool])
    sent = {node.audio.rate: node.audio for node in schedule.pool if node.audio}
    waves = {audio: Waves(durations_s, rate) for rate, audio in sent.items()}
    parcel.rows = shards.with_held(job.out, job.spec, parcel.rows, parcel.need, inputs_only=True)
    _load(schedule.before, job)

    def read(rows: list[int]) -> Signals:
        signals: dict[Signal, dict[int, Any]] = defaultdict(dict)
        values = {}
        for row in rows:
            sheet.rejected.pop(row, None)  # of an earlier try
            try:
                found, own = reader.read(row)
                for audio, slots in waves.items():
                    slots.keep(row, found[audio])
            except Rejection as rejection:
                sheet.reject({row: rejection}, rejected_by(rejection))
                continue
            values[row] = own
            for signal, value in found.items():
                signals[signal][row] = value
        if SEGMENTER in parcel.need:
            names = (column.name for column in graph.segmenter.outputs)
            sheet.put(graph.segmenter, list(values), {name: [own[name] for own in values.values()] for name in names})
        return signals

    def attempt(rows: Sequence[int]) -> list[int]:
        for batch in _in_batches(rows, durations_s):
            _run(sheet, schedule.before, batch, read(batch), parcel)
        return [row for row in rows if row in sheet.rejected and sheet.rejected[row][0].reason == READ_ERROR]

    with job.working_on(parcel, "decode") as (sheet, guard):
        for rows in guard.batches(len(durations_s)):
            if job.spec.reads_corpus(parcel.need):
                retrying(rows, attempt)
            else:
                _run(sheet, schedule.before, rows, {}, parcel)
        for slots in waves.values():
            sheet.rows = with_columns(sheet.rows, **slots.columns())


def _in_batches(rows: Sequence[int], durations_s: Sequence[float]) -> Iterator[list[int]]:
    starts_s = itertools.accumulate((durations_s[row] for row in rows), initial=0)
    for _, batch in itertools.groupby(zip(rows, starts_s, strict=False), key=lambda pair: pair[1] // _BATCH_S):
        yield [row for row, _ in batch]


def _load(nodes: Sequence[Node], job: Job, device: str = "cpu") -> None:
    """Ahead of the rows, so that none of them is blamed for a worker that dies of a model."""
    if waiting := [node for node in nodes if not loaded.has(node, device)]:
        with counting_deaths(f"{job.scratch}/loading"):
            for node in waiting:
                loaded.load(node, device)


def _run(
    sheet: Worksheet, nodes: Sequence[Node], rows: Sequence[int], signals: Signals, parcel: Parcel, device: str = "cpu"
) -> None:
    for node in nodes:
        run = loaded.load(node, device)
        sheet.run(node, run, rows, signals)
        parcel.notes += [note for note in map(str, getattr(run, "notes", ())) if note not in parcel.notes]


class Encode:
    """One actor. It holds every model that the run needs, so that a waveform travels to one process, once."""

    def __init__(self, job: Job, sections: list[str], pool: Pool) -> None:
        keep_freed_memory()
        self._job = job
        self._setup = Parcel(0, [], pa.table({}))
        with _reporting(self._setup):
            nodes = [job.spec.graph.nodes[name] for name in sections]
            with counting_deaths(f"{job.scratch}/loading"):
                for node in nodes:
                    node.part(Step)  # imports it: a module that sets torch's threads must not have the last word
                self._device, self._setup.notes = pool.enter_device()
            _load(nodes, job, self._device)

    def __call__(self, block: pa.Table) -> pa.Table:
        parcel = Parcel.from_block(block)
        parcel.failure = parcel.failure or self._setup.failure
        if not parcel.failure and (nodes := Schedule.of(self._job.spec.graph, parcel.need).pool):
            parcel.notes += self._setup.notes
            with _reporting(parcel):
                by_rate = {}
                for rate in {node.audio.rate for node in nodes if node.audio}:
                    parcel.rows, by_rate[rate] = take_waves(parcel.rows, rate)
                signals: Signals = {node.audio: by_rate[node.audio.rate] for node in nodes if node.audio}
                with self._job.working_on(parcel, "encode") as (sheet, guard):
                    for rows in guard.batches(len(parcel.rows)):
                        _run(sheet, nodes, rows, signals, parcel, self._device)
        return parcel.to_block()


def write(block: pa.Table, job: Job) -> pa.Table:
    """Returns the receipt: the parcel with only its keys left, and a commit for the driver to make."""
    parcel = Parcel.from_block(block)
    if not parcel.failure:
        with _reporting(parcel):
            if nodes := Schedule.of(job.spec.graph, parcel.need).after:
                _load(nodes, job)
                with job.working_on(parcel, "after") as (sheet, guard):
                    for rows in guard.batches(len(parcel.rows)):
                        _run(sheet, nodes, rows, {}, parcel)
            with CrashGuard(f"{job.scratch}/write-{parcel.number}"):  # here it only bounds the number of tries
                table = shards.with_held(job.out, job.spec, parcel.rows, parcel.need)
                verdicts = [Verdict(**verdict) for verdict in parcel.verdicts]
                commit, parcel.rows = shards.store(job.out, job.spec, [table], verdicts)
            return parcel.to_block(commit=commit.model_dump_json())
    parcel.rows = parcel.rows.select(["id"])
    return parcel.to_block(commit="")
