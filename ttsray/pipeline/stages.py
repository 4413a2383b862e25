"""What workers do with a unit: decode in tasks, encode in actors, then tokenize and write in tasks."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.audio.clips import Clip, Cut
from ttsray.core import storage
from ttsray.core.arrays import to_column, to_rows
from ttsray.core.errors import Rejection, TtsrayError
from ttsray.core.parts import ENCODER_RATE, Encoder, EncoderPart, SidecarPart
from ttsray.core.rows import READ_ERROR
from ttsray.pipeline.assemble import assemble
from ttsray.pipeline.guard import CrashGuard
from ttsray.pipeline.layout import Layout
from ttsray.pipeline.resources import Pool
from ttsray.pipeline.survey import PASSING, audio_refs
from ttsray.pipeline.tables import with_columns
from ttsray.pipeline.units import Unit, read_unit
from ttsray.pipeline.workers import not_shared
from ttsray.store.workspace import Verdict

_WAVE = "_wave"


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


def clip_loader(layout: Layout, rows: pa.Table) -> "functools.partial[Clip]":
    """A function from a row's number to its clip."""
    cuts = list(map(Cut, rows["_offset_s"].to_pylist(), rows["duration_s"].to_pylist()))
    parts = [part for part in layout.resolved.recipe.parts.values() if isinstance(part, EncoderPart)]
    least = max((part.min_samples for part in parts), default=0)
    return functools.partial(_load_clip, layout, audio_refs(rows), cuts, least)


def _load_clip(layout: Layout, refs: list[Any], cuts: list[Cut], min_samples: int, row: int) -> Clip:
    clip = layout.resolved.recipe.audio.load(refs[row], cuts[row])
    if len(clip.wave) < min_samples:
        raise Rejection("too_short", f"the recipe's models need {min_samples / ENCODER_RATE:g} s")
    for part in layout.resolved.recipe.parts.values():
        if isinstance(part, SidecarPart):
            try:
                data = storage.read_bytes(refs[row].location + part.suffix)
            except OSError as error:
                raise Rejection(READ_ERROR, str(error)) from error
            clip.values.update(part.parse(data))
    return clip


def decode(numbers: pa.Table, job: Job) -> pa.Table:
    unit = Unit(numbers["id"][0].as_py(), 0, pa.table({"id": pa.array([], pa.string())}))
    with _reporting(unit):
        if not storage.is_folder(job.scratch):
            raise not_shared(job.out)  # a node that joined after the first check
        vars(unit).update(vars(read_unit(job.scratch, unit.number)))
        with job.guard("decode", unit) as guard:
            results = guard.each(len(unit.rows), clip_loader(job.layout, unit.rows))
        unit.reject({row: result for row, result in enumerate(results) if isinstance(result, Rejection)})
        clips = [result for result in results if isinstance(result, Clip)]
        sections = job.layout.needed_sections(unit.needs)
        own = [section for section in sections if section not in job.layout.encoder_sections]
        columns = {n: _column([clip.values[n] for clip in clips], type) for n, type in job.layout.columns(own).items()}
        if own != sections:
            columns[_WAVE] = to_column([clip.wave for clip in clips], pa.large_list(pa.float32()))
        unit.rows = with_columns(unit.rows, **columns)
    return unit.to_block()


def _column(values: list[Any], type: pa.DataType) -> pa.Array:
    return to_column(values, type) if pa.types.is_nested(type) else pa.array(values, type)


class Encode:
    """One actor. It holds every model that the run needs, so that a waveform crosses to the device once."""

    def __init__(self, job: Job, sections: list[str], pool: Pool) -> None:
        self._job = job
        self._encoders: dict[str, Encoder] = {}
        self._setup = Unit(0, 0, pa.table({}))
        with _reporting(self._setup):
            device, self._setup.notes = pool.enter_device()
            for section in sections:
                resolved = job.layout.resolved.parts[section]
                assert isinstance(resolved.part, EncoderPart)
                self._encoders[section] = resolved.part.load(resolved.files, device)

    def __call__(self, block: pa.Table) -> pa.Table:
        unit = Unit.from_block(block)
        unit.failure = unit.failure or self._setup.failure
        if _WAVE in unit.rows.column_names and not unit.failure:
            with _reporting(unit):
                self._encode_unit(unit)
        return unit.to_block()

    def _encode_unit(self, unit: Unit) -> None:
        sections = [section for section in self._job.layout.needed_sections(unit.needs) if section in self._encoders]
        waves = to_rows(unit.rows[_WAVE])
        results: dict[int, Mapping[str, np.ndarray] | Rejection] = {}
        with self._job.guard("encode", unit) as guard:
            for rows in guard.batches(len(waves)):
                results |= zip(rows, self._encode(sections, waves[rows.start : rows.stop]), strict=True)
        unit.encoded = len(results)
        unit.rows = unit.rows.drop_columns(_WAVE)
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
        except torch.OutOfMemoryError:
            pass  # try again outside this block: until it ends, the error keeps the failed batch's tensors alive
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
        with _reporting(unit):
            commit, unit.rows = assemble(job.out, job.layout, unit.rows, job.layout.needed_sections(unit.needs))
            commit.verdicts += [job.verdict(*rejected) for rejected in unit.rejected]
            return unit.to_block(commit=commit.model_dump_json())
    unit.rows = unit.rows.select(["id"])
    return unit.to_block(commit="")
