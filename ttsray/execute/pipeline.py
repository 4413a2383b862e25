"""The Ray Data pipeline: parcels in, receipts out. The driver commits each receipt as it comes."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.execute import ray_output, stages
from ttsray.execute.pool import ACTOR_CPUS, Pool, Request, choose_pool
from ttsray.execute.progress import Progress
from ttsray.execute.workers import TASK_CPUS, Workers
from ttsray.plan.inventory import Inventory
from ttsray.plan.parcels import Parcel, write_parcels
from ttsray.plan.plan import Plan
from ttsray.plan.schedule import Schedule
from ttsray.recipes.node import Node
from ttsray.steps.step import Step
from ttsray.store.workspace import Commit

# Seconds of audio in a parcel. The least keeps a device's matrix products full. The most bounds a task's memory and
# what a crash costs: about a minute of a core's work.
_CPU_PARCEL_S: tuple[float, float] = (20, 600)
_GPU_PARCEL_S: tuple[float, float] = (200, 1800)
_USUAL_RATE = 16_000  # a parcel that carries more samples a second is that much shorter
_MAX_STORED_BYTES = 38_000_000
_PARCELS_QUEUED_PER_ACTOR = 3


@dataclass
class Encoded:
    rows: int = 0
    notes: dict[str, None] = field(default_factory=dict)


def pool_for(nodes: Iterable[Node], request: Request, workers: Workers) -> Pool:
    return choose_pool(request, workers, sum(node.part(Step).memory_bytes for node in nodes))


def encode(
    job: stages.Job, plan: Plan, inventory: Inventory, request: Request, workers: Workers, progress: Progress
) -> Encoded:
    spec, todo = job.spec, plan.where(lambda need: not job.spec.is_quick(need))
    schedules = [Schedule.of(spec.graph, plan.needs[need]) for need in np.unique(plan.need[todo])]
    pooled = {node.name: node for schedule in schedules for node in schedule.pool}
    pool = pool_for(pooled.values(), request if pooled else Request("cpu"), workers)
    least_s, most_s = _GPU_PARCEL_S if pool.gpus else _CPU_PARCEL_S
    rate = max(sum({node.audio.rate for node in pooled.values() if node.audio}), _USUAL_RATE)
    most_s = min(most_s * _USUAL_RATE / rate, _MAX_STORED_BYTES / max(spec.bytes_per_s, 1))
    count = write_parcels(job.scratch, plan, todo, pool.size, least_s, most_s)
    pool = replace(pool, size=min(pool.size, count), max_size=min(pool.max_size, count))
    label = f"Encoding on {pool.describe()}" if pooled else "Computing"
    progress.begin(label, int(todo.sum()), float(plan.clips["duration_s"].to_numpy()[todo].sum()))

    encoded = Encoded()
    with contextlib.ExitStack() as starting:
        starting.enter_context(ray_output.no_native_noise())
        parcels = workers.read([None] * count)
        _limit_memory(parcels, pool, parcel_bytes=max(round(most_s * rate * 4), _MAX_STORED_BYTES))
        for block in workers.results(build(job, parcels, list(pooled), pool)):
            starting.close()
            parcel = Parcel.from_block(block)
            if parcel.failure:
                status, message = parcel.failure
                raise (UsageError if status == UsageError.exit_status else TtsrayError)(message)
            # A copy, since the receipt's own memory belongs to Ray.
            keys = parcel.rows.take(np.arange(len(parcel.rows)))
            inventory.commit(Commit.model_validate_json(block["commit"][0].as_py()), keys)
            encoded.rows += parcel.encoded
            encoded.notes |= dict.fromkeys(parcel.notes)
            progress.advance(parcel.planned_clips, parcel.planned_s)
    return encoded


def build(job: stages.Job, parcels: Any, sections: list[str], pool: Pool) -> Any:
    import ray.data

    one_parcel: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
    parcels = parcels.map_batches(stages.decode, fn_args=[job], num_cpus=TASK_CPUS, **one_parcel | {"batch_size": None})
    if sections:
        parcels = parcels.map_batches(
            stages.Encode,
            fn_constructor_args=[job, sections, pool],
            compute=ray.data.ActorPoolStrategy(
                min_size=pool.size if pool.size == pool.max_size else 1,
                initial_size=pool.size,
                max_size=pool.max_size,
                max_tasks_in_flight_per_actor=2,  # the next parcel arrives while this one runs
            ),
            num_cpus=ACTOR_CPUS,
            num_gpus=pool.gpus or None,
            memory=pool.memory_bytes or None,
            **one_parcel,
        )
    return parcels.map_batches(stages.write, fn_args=[job], num_cpus=TASK_CPUS, **one_parcel | {"batch_size": None})


def _limit_memory(parcels: Any, pool: Pool, parcel_bytes: int) -> None:
    if pool.size == pool.max_size:
        # Left alone, decoding runs ahead of the models until the object store is full.
        limit = parcel_bytes * _PARCELS_QUEUED_PER_ACTOR * (pool.size + 1)
        options = parcels.context.execution_options
        options.resource_limits = options.resource_limits.copy(object_store_memory=limit)
