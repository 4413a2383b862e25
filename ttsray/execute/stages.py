"""What workers do with a parcel: decode it in a task, encode it in an actor, and write it in a task."""

import contextlib
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import Rejection, TtsrayError
from ttsray.core.rows import READ_ERROR
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.execute import loaded, shards
from ttsray.execute.allocator import keep_freed_memory
from ttsray.execute.bundles import from_bundle, to_bundle
from ttsray.execute.crashes import CrashGuard, counting_deaths, read_once, retrying
from ttsray.execute.pool import Pool
from ttsray.execute.reading import ClipReader, rejected_by
from ttsray.execute.waves import Waves, take_waves
from ttsray.execute.workers import not_shared, pack, unpack
from ttsray.execute.worksheet import Signals, Worksheet
from ttsray.plan.blocks import BLOCK, HASH_KNOWN, ROW
from ttsray.plan.clips import KNOWN_HASH
from ttsray.plan.known_audio import may_be_known
from ttsray.plan.parcels import Parcel, Ticket
from ttsray.plan.schedule import Schedule
from ttsray.plan.spec import Spec
from ttsray.recipes.node import Node
from ttsray.recipes.section import MEASURES, SEGMENTER
from ttsray.steps.step import Signal, Step
from ttsray.store.journal import Commit, Verdict

_BATCH_S = 40  # of audio, for steps in the decoding task: it is still in the processor's cache
_REMOTE_BATCH_S = 240  # enough clips to keep many requests under way
_NO_ROWS = pa.table({"id": pa.array([], pa.string())})


class _SetAside(Rejection):
    """No fault: the plan may find this clip's values by its hash, which is the detail."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know. It holds paths, never weights."""

    out: str
    scratch: Scratch
    spec: Spec
    shard_bytes: int
    clips: int = 0
    """In all parcels."""
    known_audio: str | None = None
    only_listen: bool = False

    @contextlib.contextmanager
    def working_on(self, parcel: Parcel, stage: str) -> Iterator[tuple[Worksheet, CrashGuard]]:
        """The parcel takes over the worksheet's results at the end."""
        sheet = Worksheet(parcel.rows)
        with parcel.timing(stage), CrashGuard(f"{self.scratch.folder}/{stage}-{parcel.name}") as guard:
            yield sheet, guard
        sheet.reject(guard.crashed, SEGMENTER)
        heard = {row: why.detail for row, (why, _) in sheet.rejected.items() if isinstance(why, _SetAside)}
        if heard:
            hashes = pa.table({ROW: sheet.rows[ROW].take(list(heard)), KNOWN_HASH: list(heard.values())})
            parcel.heard.append((sheet.rows[BLOCK][0].as_py(), self.scratch.put(hashes)))
        faults = ((row, fault) for row, fault in sheet.rejected.items() if row not in heard)
        parcel.verdicts += [self.spec.verdict(sheet.rows.slice(row, 1), *fault).model_dump() for row, fault in faults]
        parcel.rows = sheet.kept()
        parcel.encoded = max(parcel.encoded, len(sheet.encoded))  # a later stage sees no row that an earlier did not

    def for_writer(self, parcel: Parcel) -> pa.Table:
        return to_bundle(parcel, self.shard_bytes, self.clips)


class Receipt(NamedTuple):
    parcels: list[Parcel]
    """Without their rows."""
    commits: list[Commit]
    """For the driver to make. There are none if a parcel failed."""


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


def decode(block: pa.Table, job: Job, to_actors: bool) -> pa.Table:
    keep_freed_memory()
    ((_, ticket),) = unpack(block)
    parcel = Parcel(ticket, _NO_ROWS)
    with _reporting(parcel):
        try:
            parcel.rows = job.scratch.get(ticket.table, part=ticket.part)
        except FileNotFoundError:
            raise not_shared(job.scratch.folder) from None  # a node that joined after the first check
        _decode(parcel, job)
    return parcel.to_block() if to_actors else job.for_writer(parcel)


def _decode(parcel: Parcel, job: Job) -> None:
    graph, schedule = job.spec.graph, Schedule.of(job.spec.graph, parcel.need)
    durations_s, place = parcel.rows["duration_s"].to_numpy(), parcel.rows["audio"][0].as_py()
    reader = ClipReader(graph, parcel.rows, [*schedule.before, *schedule.pool])
    sent = {node.audio.rate: node.audio for node in schedule.pool if node.audio}
    waves = {audio: Waves(durations_s, rate) for rate, audio in sent.items()}
    parcel.rows = shards.with_held(job.out, job.spec, parcel.rows, parcel.need, inputs_only=True)
    measures = [node for node in schedule.before if node.name == MEASURES]
    steps = [node for node in schedule.before if node.name != MEASURES]
    hash_known = parcel.rows[HASH_KNOWN].to_numpy()
    _load(schedule.before, job)

    def read_clip(row: int) -> tuple[dict[Signal, Any], dict[str, Any]]:
        found, own = reader.read(row)
        for audio, slots in waves.items():
            slots.keep(row, found[audio])
        return found, own

    def read(rows: list[int]) -> Signals:
        signals: dict[Signal, dict[int, Any]] = defaultdict(dict)
        values = {}
        for row, clip in read_once(rows, read_clip, place).items():
            sheet.rejected.pop(row, None)  # of an earlier try
            if isinstance(clip, Rejection):
                sheet.reject({row: clip}, rejected_by(clip))
                continue
            found, values[row] = clip
            for signal, value in found.items():
                signals[signal][row] = value
        if SEGMENTER in parcel.need:
            names = (column.name for column in graph.segmenter.outputs)
            sheet.put(graph.segmenter, list(values), {name: [own[name] for own in values.values()] for name in names})
        return signals

    def set_aside_known(rows: list[int]) -> None:
        rows = [row for row in rows if row not in sheet.rejected and not hash_known[row]]
        hashes = [sheet.column("audio_hash")[row] for row in rows]
        known = [True] * len(rows) if job.only_listen else may_be_known(job.scratch, job.known_audio or "", hashes)
        sheet.reject(
            {row: _SetAside("", hash) for row, hash, is_known in zip(rows, hashes, known, strict=True) if is_known},
            MEASURES,
        )

    def attempt(rows: Sequence[int]) -> list[int]:
        for batch in _in_batches(rows, durations_s, _REMOTE_BATCH_S if storage.is_remote(place) else _BATCH_S):
            signals = read(batch)
            _run(sheet, measures, batch, signals, parcel)
            if measures and (job.only_listen or job.known_audio):
                set_aside_known(batch)
            with parcel.timing("steps"):
                _run(sheet, steps, batch, signals, parcel)
        return [row for row in rows if row in sheet.rejected and sheet.rejected[row][0].reason == READ_ERROR]

    with job.working_on(parcel, "decoding") as (sheet, guard):
        for rows in guard.batches(len(durations_s)):
            if job.spec.reads_corpus(parcel.need):
                retrying(rows, attempt)
            else:
                with parcel.timing("steps"):
                    _run(sheet, schedule.before, rows, {}, parcel)
        for slots in waves.values():
            sheet.rows = with_columns(sheet.rows, **slots.columns())


def _in_batches(rows: Sequence[int], durations_s: Sequence[float], batch_s: float) -> Iterator[list[int]]:
    starts_s = itertools.accumulate((durations_s[row] for row in rows), initial=0)
    for _, batch in itertools.groupby(zip(rows, starts_s, strict=False), key=lambda pair: pair[1] // batch_s):
        yield [row for row, _ in batch]


def _load(nodes: Sequence[Node], job: Job, device: str = "cpu") -> None:
    """Ahead of the rows, so that none of them is blamed for a worker that dies of a model."""
    if waiting := [node for node in nodes if not loaded.has(node, device)]:
        with counting_deaths(f"{job.scratch.folder}/loading"):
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
        self._job, self._idle_since = job, math.inf
        self._setup = Parcel(Ticket("", 0, [], 0, 0, 0), _NO_ROWS)
        with _reporting(self._setup):
            nodes = [job.spec.graph.nodes[name] for name in sections]
            with counting_deaths(f"{job.scratch.folder}/loading"):
                for node in nodes:
                    node.part(Step)  # imports it: a module that sets torch's threads must not have the last word
                self._device, self._setup.notes = pool.enter_device()
            _load(nodes, job, self._device)

    def __call__(self, block: pa.Table) -> pa.Table:
        parcel = Parcel.from_block(block)
        parcel.spend("waiting", max(time.monotonic() - self._idle_since, 0))
        parcel.failure = parcel.failure or self._setup.failure
        if not parcel.failure and (nodes := Schedule.of(self._job.spec.graph, parcel.need).pool):
            parcel.notes += self._setup.notes
            with _reporting(parcel):
                by_rate = {}
                for rate in {node.audio.rate for node in nodes if node.audio}:
                    parcel.rows, by_rate[rate] = take_waves(parcel.rows, rate)
                signals: Signals = {node.audio: by_rate[node.audio.rate] for node in nodes if node.audio}
                with self._job.working_on(parcel, "models") as (sheet, guard):
                    for rows in guard.batches(len(parcel.rows)):
                        _run(sheet, nodes, rows, signals, parcel, self._device)
        self._idle_since = time.monotonic()
        return self._job.for_writer(parcel)


def write(block: pa.Table, job: Job) -> pa.Table:
    """Store a bundle of parcels as one shard, and return the receipt."""
    parcels, commits = from_bundle(block), []
    if parcels and not any(parcel.failure for parcel in parcels):
        with _reporting(parcels[0]):
            unfinished = [commit for parcel in parcels if (commit := _run_late_steps(parcel, job))]
            # Here the guard only bounds the tries.
            with parcels[0].timing("writing"), CrashGuard(f"{job.scratch.folder}/write-{parcels[0].name}"):
                tables = [shards.with_held(job.out, job.spec, parcel.rows, parcel.need) for parcel in parcels]
                verdicts = [Verdict(**verdict) for parcel in parcels for verdict in parcel.verdicts]
                commits = [*unfinished, shards.store(job.out, job.spec, tables, verdicts, are_new=True)]
    for parcel in parcels:
        parcel.rows, parcel.verdicts = _NO_ROWS, []
    return pack(0, Receipt(parcels, commits))


def _run_late_steps(parcel: Parcel, job: Job) -> Commit | None:
    if not (nodes := Schedule.of(job.spec.graph, parcel.need).after):
        return None
    _load(nodes, job)
    with job.working_on(parcel, "steps") as (sheet, guard):
        for rows in guard.batches(len(parcel.rows)):
            _run(sheet, nodes, rows, {}, parcel)
    if not sheet.rejected:
        return None
    rejected = shards.with_held(job.out, job.spec, sheet.rows.take(sorted(sheet.rejected)), parcel.need)
    return shards.store_unfinished(job.out, job.spec, rejected, [node.name for node in nodes])
