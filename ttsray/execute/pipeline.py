"""The Ray Data pipeline: parcels in, receipts out. The driver commits each receipt as it comes."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.execute import bundles, ray_output, stages
from ttsray.execute.pool import ACTOR_CPUS, Pool, Request, choose_pool
from ttsray.execute.progress import Progress
from ttsray.execute.workers import TASK_CPUS, Workers, unpack
from ttsray.plan.inventory import Inventory
from ttsray.plan.parcels import Sizes, make_parcels
from ttsray.plan.plan import Plan
from ttsray.plan.schedule import Schedule
from ttsray.recipes.node import Node
from ttsray.steps.step import Step

# Seconds of audio in a parcel. The least keeps a device's matrix products full. The most bounds a task's memory and
# what a crash costs: about a minute of a core's work.
_CPU_PARCEL_S: tuple[float, float] = (20, 600)
_GPU_PARCEL_S: tuple[float, float] = (200, 1800)
_USUAL_RATE = 16_000  # a parcel that carries more samples a second is that much shorter
_MAX_STORED_BYTES = 38_000_000
_STAGES = 3
_WAITING_SHARDS = 3  # the rows that wait for a writer are not compressed yet
_LIGHT_WRITER_CPUS = 0.001
"""Ray Data keeps CPUs free for each stage. For a writer that runs no step, they would stand idle."""


@dataclass
class Encoded:
    rows: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    heard: list[tuple[int, str]] = field(default_factory=list)
    spent_s: Counter[str] = field(default_factory=Counter)


def pool_for(nodes: Iterable[Node], request: Request, workers: Workers) -> Pool:
    return choose_pool(request, workers, sum(node.part(Step).memory_needed(node.files) for node in nodes))


def encode(
    job: stages.Job, plan: Plan, inventory: Inventory, request: Request | None, workers: Workers, progress: Progress
) -> Encoded:
    """With no ``request``, the clips of which nothing is known are only decoded, for their hashes."""
    spec = job.spec
    schedules = [Schedule.of(spec.graph, need) for need in plan.tally.needs] if request else []
    pooled = {node.name: node for schedule in schedules for node in schedule.pool}
    pool = pool_for(pooled.values(), request if request and pooled else Request("cpu"), workers)
    least_s, most_s = _GPU_PARCEL_S if pool.gpus else _CPU_PARCEL_S
    rate = max(sum({node.audio.rate for node in pooled.values() if node.audio}), _USUAL_RATE)
    most_s = min(most_s * _USUAL_RATE / rate, _MAX_STORED_BYTES / max(spec.bytes_per_s, 1))
    tickets = make_parcels(plan, spec, Sizes(pool.size, least_s, most_s), workers, listen=not request)
    job = replace(job, clips=sum(t.clips for t in tickets), known_audio=plan.known_audio, only_listen=not request)
    pool = replace(pool, size=min(pool.size, len(tickets)), max_size=min(pool.max_size, len(tickets)))
    label = "Computing" if request else "Looking for known audio"
    label = f"Loading the models and encoding, on {pool.describe()}" if pooled else label
    progress.begin(label, job.clips, sum(ticket.audio_s for ticket in tickets))

    encoded, steps_after = Encoded(), any(schedule.after for schedule in schedules)
    with contextlib.ExitStack() as starting:
        starting.enter_context(ray_output.no_native_noise())
        parcels = workers.read(tickets)
        _limit_memory(parcels, pool, max(round(most_s * rate * 4), _MAX_STORED_BYTES), job.shard_bytes)
        with contextlib.closing(workers.results(build(job, parcels, list(pooled), pool, steps_after))) as blocks:
            for _, receipt in (item for block in blocks for item in unpack(block)):
                starting.close()
                _accept(receipt, inventory, encoded, progress)
    workers.scratch.drop({ticket.table for ticket in tickets})
    return encoded


def _accept(receipt: stages.Receipt, inventory: Inventory, encoded: Encoded, progress: Progress) -> None:
    for status, message in filter(None, (parcel.failure for parcel in receipt.parcels)):
        raise (UsageError if status == UsageError.exit_status else TtsrayError)(message)
    for commit in receipt.commits:
        inventory.commit(commit)
    if receipt.commits:
        tickets = [parcel.ticket for parcel in receipt.parcels]
        progress.advance(sum(ticket.clips for ticket in tickets), sum(ticket.audio_s for ticket in tickets))
    for parcel in receipt.parcels:
        encoded.rows += parcel.encoded
        encoded.notes |= dict.fromkeys(parcel.notes)
        encoded.heard += parcel.heard
        encoded.spent_s.update(parcel.spent_s)


def build(job: stages.Job, parcels: Any, sections: list[str], pool: Pool, steps_after: bool) -> Any:
    import ray.data

    parcels = parcels.map_batches(
        stages.decode, fn_args=[job, bool(sections)], num_cpus=TASK_CPUS, batch_size=None, batch_format="pyarrow"
    )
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
            batch_size=1,
            batch_format="pyarrow",
        )
    writer: dict[str, Any] = {"num_cpus": TASK_CPUS}
    if not steps_after:
        writer = {"num_cpus": _LIGHT_WRITER_CPUS, "compute": ray.data.TaskPoolStrategy(size=pool.max_size)}
    return parcels.map_batches(stages.write, fn_args=[job], batch_size=bundles.FULL, batch_format="pyarrow", **writer)


def _limit_memory(parcels: Any, pool: Pool, parcel_bytes: int, shard_bytes: int) -> None:
    if pool.size == pool.max_size:
        # Left alone, decoding runs ahead of the models until the object store is full.
        # Ray Data splits the limit among the stages. Decoding's part must hold a parcel for each core and each actor.
        limit = _STAGES * (parcel_bytes * (pool.cpus + pool.size) + _WAITING_SHARDS * shard_bytes)
        options = parcels.context.execution_options
        options.resource_limits = options.resource_limits.copy(object_store_memory=limit)
