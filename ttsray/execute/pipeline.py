"""The Ray Data pipeline: units in, receipts out. The driver commits each receipt as it comes."""

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.execute import ray_output, stages
from ttsray.execute.pool import ACTOR_CPUS, Pool, Request, choose_pool
from ttsray.execute.progress import Progress
from ttsray.execute.workers import TASK_CPUS, Workers
from ttsray.plan.inventory import Holdings
from ttsray.plan.parcels import Unit, write_units
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Layout
from ttsray.steps.step import ENCODER_RATE, EncoderPart
from ttsray.store.workspace import Commit

# Seconds of audio in a unit. The least keeps a device's matrix products full. The most bounds a task's memory and
# what a crash costs: about a minute of a core's work.
_CPU_UNIT_S = (20, 600)
_GPU_UNIT_S = (200, 1800)
_SLICED_UNIT_S = 120  # waveforms and features are stored, six times the bytes
_UNITS_QUEUED_PER_ACTOR = 3


@dataclass
class Encoded:
    rows: int = 0
    notes: dict[str, None] = field(default_factory=dict)


def pool_for(layout: Layout, sections: list[str], request: Request, workers: Workers) -> Pool:
    parts = [layout.resolved.parts[section].part for section in sections]
    return choose_pool(request, workers, sum(part.memory_bytes for part in parts if isinstance(part, EncoderPart)))


def encode(
    job: stages.Job, plan: Plan, holdings: Holdings, request: Request, workers: Workers, progress: Progress
) -> Encoded:
    layout, todo = job.layout, plan.needs > 0
    needed = layout.needed_sections(int(np.bitwise_or.reduce(plan.needs)))
    sections = [section for section in needed if section in layout.encoder_sections]
    pool = pool_for(layout, sections, request if sections else Request("cpu"), workers)
    least_s, most_s = _GPU_UNIT_S if pool.gpus else _CPU_UNIT_S
    most_s = _SLICED_UNIT_S if layout.resolved.recipe.audio.splits else most_s
    count = write_units(job.scratch, plan, pool.size, least_s, most_s)
    pool = replace(pool, size=min(pool.size, count), max_size=min(pool.max_size, count))
    label = f"Encoding on {pool.describe()}" if sections else "Reading"
    progress.begin(label, int(todo.sum()), float(plan.clips["duration_s"].to_numpy()[todo].sum()))

    encoded = Encoded()
    with ray_output.ray_data(), contextlib.ExitStack() as starting:
        starting.enter_context(ray_output.no_native_noise())
        _configure(workers, pool, unit_bytes=max(most_s, _CPU_UNIT_S[1]) * ENCODER_RATE * 4)
        receipts = build(job, count, sections, pool)
        for block in receipts.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            starting.close()
            unit = Unit.from_block(block)
            if unit.failure:
                status, message = unit.failure
                raise (UsageError if status == UsageError.exit_status else TtsrayError)(message)
            # A copy, since the receipt's own memory belongs to Ray.
            keys = unit.rows.take(np.arange(len(unit.rows)))
            holdings.commit(Commit.model_validate_json(block["commit"][0].as_py()), keys)
            encoded.rows += unit.encoded
            encoded.notes |= dict.fromkeys(unit.notes)
            progress.advance(unit.planned_clips, unit.planned_s)
    return encoded


def build(job: stages.Job, count: int, sections: list[str], pool: Pool) -> Any:
    import ray.data

    one_unit: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
    units = ray.data.read_datasource(_numbers(count), override_num_blocks=count, num_cpus=TASK_CPUS)
    units = units.map_batches(stages.decode, fn_args=[job], num_cpus=TASK_CPUS, **one_unit | {"batch_size": None})
    if sections:
        units = units.map_batches(
            stages.Encode,
            fn_constructor_args=[job, sections, pool],
            compute=ray.data.ActorPoolStrategy(
                min_size=pool.size if pool.size == pool.max_size else 1,
                initial_size=pool.size,
                max_size=pool.max_size,
                max_tasks_in_flight_per_actor=2,  # the next unit arrives while this one runs
            ),
            num_cpus=ACTOR_CPUS,
            num_gpus=pool.gpus or None,
            memory=pool.memory_bytes or None,
            **one_unit,
        )
    return units.map_batches(stages.write, fn_args=[job], num_cpus=TASK_CPUS, **one_unit | {"batch_size": None})


def _numbers(count: int) -> Any:
    """``ray.data.range`` takes no CPU request, and a different one would keep it from fusing with the decoding."""
    from ray.data._internal.datasource.range_datasource import RangeDatasource

    return RangeDatasource(count, column_name="id")


def _configure(workers: Workers, pool: Pool, unit_bytes: int) -> None:
    from ray.data import DataContext

    context = DataContext.get_current()
    context.target_min_block_size = 1
    if workers.on_cluster:
        context.execution_no_progress_timeout_s = -1  # waiting for a node is no fault
    if pool.size == pool.max_size:
        # Left alone, decoding runs ahead of the models until the object store is full.
        limit = unit_bytes * _UNITS_QUEUED_PER_ACTOR * (pool.size + 1)
        options = context.execution_options
        options.resource_limits = options.resource_limits.copy(object_store_memory=limit)
