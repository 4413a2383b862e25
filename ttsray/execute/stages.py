"""What workers do with a unit: decode in tasks, encode in actors, then tokenize and write in tasks."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.arrays import to_column
from ttsray.core.errors import Rejection, TtsrayError
from ttsray.core.tables import with_columns
from ttsray.execute.allocator import keep_freed_memory
from ttsray.execute.crashes import CrashGuard, counting_deaths
from ttsray.execute.find_clips import PASSING
from ttsray.execute.pool import Pool
from ttsray.execute.shards import assemble
from ttsray.execute.waves import Waves, clip_loader
from ttsray.execute.workers import not_shared
from ttsray.plan.parcels import Unit, read_unit
from ttsray.plan.spec import Layout
from ttsray.steps.step import Encoder, EncoderPart
from ttsray.store.workspace import Verdict

_NO_MEMORY = re.compile(r"out of memory|allocate memory|ALLOC_FAILED")


@dataclass(frozen=True)
class Job:
    """All that a worker needs to know. It holds paths, never weights."""

    out: str
    scratch: str
    layout: Layout

    def guard(self, stage: str, unit: Unit) -> CrashGuard:
        return CrashGuard(f"{self.scratch}/{stage}-{unit.number}")

    def verdict(self, stamp: str, reason: str, detail: str) -> Verdict:
        """The scratch folder's name serves as the scope of rejections that hold for this run only."""
        scope = self.scratch if reason in PASSING else self.layout.audio_scope
        return Verdict(stamp=stamp, scope=scope, reason=reason, detail=detail)


@contextlib.contextmanager
def _reporting(unit: Unit) -> Iterator[None]:
    """Let a fault of the set-up travel to the driver as a sentence, not as Ray's traceback."""
    try:
        yield
    except (TtsrayError, OSError) as error:
        unit.failure = (
            getattr(error, "exit_status", 1),
            str(error) if isinstance(error, TtsrayError) else io_fault(error),
        )


def io_fault(error: OSError) -> str:
    return f"Reading or writing failed: {error}. Finished work is kept: mend the cause and run the command again."


def decode(numbers: pa.Table, job: Job) -> pa.Table:
    keep_freed_memory()
    unit = Unit(numbers["id"][0].as_py(), 0, pa.table({"id": pa.array([], pa.string())}))
    with _reporting(unit):
        if not storage.is_folder(job.scratch):
            raise not_shared(job.out)  # a node that joined after the first check
        vars(unit).update(vars(read_unit(job.scratch, unit.number)))
        load, waves = clip_loader(job.layout, unit.rows), Waves(unit.rows["duration_s"].to_numpy())
        with job.guard("decode", unit) as guard:
            results = guard.each(len(unit.rows), lambda row: waves.keep(row, load(row)))
        sections = job.layout.needed_sections(unit.needs)
        own = [section for section in sections if section not in job.layout.encoder_sections]
        if own != sections:
            unit.rows = with_columns(unit.rows, **waves.columns())
        unit.reject({row: result for row, result in enumerate(results) if isinstance(result, Rejection)})
        clips = [result for result in results if not isinstance(result, Rejection)]
        columns = {n: _column([values[n] for values in clips], type) for n, type in job.layout.columns(own).items()}
        unit.rows = with_columns(unit.rows, **columns)
    return unit.to_block()


def _column(values: list[Any], type: pa.DataType) -> pa.Array:
    return to_column(values, type) if pa.types.is_nested(type) else pa.array(values, type)


class Encode:
    """One actor. It holds every model that the run needs, so that a waveform travels to one process, once."""

    def __init__(self, job: Job, sections: list[str], pool: Pool) -> None:
        keep_freed_memory()
        self._job = job
        self._encoders: dict[str, Encoder] = {}
        self._setup = Unit(0, 0, pa.table({}))
        with _reporting(self._setup), counting_deaths(f"{job.scratch}/loading"):
            device, self._setup.notes = pool.enter_device()
            for section in sections:
                resolved = job.layout.resolved.parts[section]
                assert isinstance(resolved.part, EncoderPart)
                self._encoders[section] = resolved.part.load(resolved.files, device)

    def __call__(self, block: pa.Table) -> pa.Table:
        unit = Unit.from_block(block)
        unit.failure = unit.failure or self._setup.failure
        if Waves.COLUMN in unit.rows.column_names and not unit.failure:
            with _reporting(unit):
                self._encode_unit(unit)
        return unit.to_block()

    def _encode_unit(self, unit: Unit) -> None:
        sections = [section for section in self._job.layout.needed_sections(unit.needs) if section in self._encoders]
        waves = Waves.of(unit.rows)
        results: dict[int, Mapping[str, np.ndarray] | Rejection] = {}
        with self._job.guard("encode", unit) as guard:
            for rows in guard.batches(len(waves)):
                results |= zip(rows, self._encode(sections, waves[rows.start : rows.stop]), strict=True)
        unit.encoded = len(results)
        unit.rows = unit.rows.drop_columns(Waves.COLUMN)
        unit.reject(guard.crashed | {row: result for row, result in results.items() if isinstance(result, Rejection)})
        good = [result for result in results.values() if not isinstance(result, Rejection)]
        types = self._job.layout.columns(sections)
        unit.rows = with_columns(unit.rows, **{n: to_column([row[n] for row in good], t) for n, t in types.items()})
        unit.notes += self._setup.notes + [n for model in self._encoders.values() for n in getattr(model, "notes", ())]

    def _encode(self, sections: list[str], waves: list[np.ndarray]) -> list[Mapping[str, np.ndarray] | Rejection]:
        import torch

        try:
            columns = {name: rows for s in sections for name, rows in self._encoders[s].encode(waves).items()}
            return [_finite({name: rows[row] for name, rows in columns.items()}) for row in range(len(waves))]
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(str(error))):
                raise
        # Only out here has the error let go of the failed batch's tensors.
        torch.cuda.empty_cache()
        if len(waves) == 1:
            return [Rejection("out_of_memory", "the device's memory cannot hold this clip, even alone")]
        return self._encode(sections, waves[: len(waves) // 2]) + self._encode(sections, waves[len(waves) // 2 :])


def _finite(values: dict[str, np.ndarray]) -> Mapping[str, np.ndarray] | Rejection:
    for name, array in values.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return Rejection("not_finite", f"the model gave NaN or infinity for {name}")
    return values


def write(block: pa.Table, job: Job) -> pa.Table:
    """Returns the receipt: the unit with only its keys left, and a commit for the driver to make."""
    unit = Unit.from_block(block)
    if not unit.failure:
        with _reporting(unit), job.guard("write", unit):  # here the guard only bounds the number of tries
            commit, unit.rows = assemble(job.out, job.layout, unit.rows, job.layout.needed_sections(unit.needs))
            commit.verdicts += [job.verdict(*rejected) for rejected in unit.rejected]
            return unit.to_block(commit=commit.model_dump_json())
    unit.rows = unit.rows.select(["id"])
    return unit.to_block(commit="")
