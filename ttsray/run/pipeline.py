"""Compute what a plan lacks: divide it into batches, give them to an executor, and commit each result as it comes."""

import contextlib
from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from ttsray.plan.batches import BatchReader, BatchSizes, audio_to_decode_s, make_batches, starts_remote
from ttsray.plan.inventory import Inventory
from ttsray.plan.plan import Plan
from ttsray.plan.schedule import Schedule
from ttsray.recipes.node import Node
from ttsray.run import local
from ttsray.run.pool import Pool, PoolRequest
from ttsray.run.progress import Progress
from ttsray.run.stages import StageConfig
from ttsray.run.work import Work
from ttsray.run.workers import Workers
from ttsray.run.writing import Result
from ttsray.steps.step import Step

# Seconds of audio in a batch. The least keeps a device's matrix products full. The most bounds a task's memory and
# what a crash costs: about a minute of a core's work.
_CPU_BATCH_S: tuple[float, float] = (20, 600)
_GPU_BATCH_S: tuple[float, float] = (200, 3000)  # Ray Data takes up to 0.2 s to start a core's next batch
_USUAL_RATE = 16_000  # a batch that carries more samples a second is that much shorter
_MAX_STORED_BYTES = 38_000_000


class Executor(Protocol):
    def choose_pool(self, request: PoolRequest, model_bytes: int) -> Pool: ...

    def run(self, work: Work) -> Generator[Result]: ...


@dataclass
class Encoded:
    rows: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    hashes: list[tuple[int, str]] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)
    spent_s: Counter[str] = field(default_factory=Counter)


def pool_for(nodes: Iterable[Node], request: PoolRequest, workers: Workers) -> Pool:
    return _executor(workers).choose_pool(request, _model_bytes(nodes))


def encode(
    config: StageConfig,
    plan: Plan,
    inventory: Inventory,
    request: PoolRequest | None,
    workers: Workers,
    progress: Progress,
) -> Encoded:
    """With no ``request``, the clips of which nothing is known are only decoded, for their hashes."""
    config = replace(config, known_audio=plan.known_audio, hash_only=request is None)
    audio_s = audio_to_decode_s(plan, config.spec, hash_only=config.hash_only)
    executor = _executor(workers, audio_s)
    work = _divide(config, plan, request, executor)
    label = "Computing" if request else "Looking for known audio"
    if work.sections:
        label = f"Loading the models and encoding, on {work.pool.describe()}"
    progress.begin(label, work.config.clips, sum(batch.audio_s for batch in work.batches))

    encoded = Encoded()
    with contextlib.closing(executor.run(work)) as results:
        for result in results:
            for commit in result.commits:
                inventory.commit(commit)
            progress.advance(result.clips, result.audio_s)
            encoded.rows += result.encoded
            encoded.notes |= dict.fromkeys(result.notes)
            encoded.hashes += result.hashes
            encoded.headers += result.headers
            encoded.spent_s.update(result.spent_s)
    return encoded


def _executor(workers: Workers, audio_s: float = 0) -> Executor:
    if workers.stays_here(audio_s):
        return local.LocalExecutor(workers)
    workers.start()  # before Ray is imported, which reads the variables that starting it sets
    from ttsray.run.ray.executor import RayExecutor

    return RayExecutor(workers)


def _divide(config: StageConfig, plan: Plan, request: PoolRequest | None, executor: Executor) -> Work:
    spec = config.spec
    schedules = [Schedule.of(spec.graph, need) for need in plan.tally.needs] if request else []
    pooled = {node.name: node for schedule in schedules for node in schedule.pool}
    pool = executor.choose_pool(request if request and pooled else PoolRequest("cpu"), _model_bytes(pooled.values()))

    least_s, most_s = _GPU_BATCH_S if pool.gpus else _CPU_BATCH_S
    samples_per_s = max(sum({node.audio.rate for node in pooled.values() if node.audio}), _USUAL_RATE)
    most_s = min(most_s * _USUAL_RATE / samples_per_s, _MAX_STORED_BYTES / max(spec.bytes_per_s, 1))
    sizes = BatchSizes(pool.size, least_s, most_s)
    batches = make_batches(plan, spec, sizes, config.scratch, hash_only=config.hash_only)

    pool = replace(pool, size=min(pool.size, len(batches)), max_size=min(pool.max_size, len(batches)))
    # Tasks beside such actors would only take turns with them, in further processes that import for seconds.
    # But tasks fetch remote audio while the models run.
    fills_the_cores = not pool.gpus and pool.size >= min(pool.cpus, len(batches))
    if fills_the_cores and not starts_remote(plan, batches, config.scratch):
        pool = replace(pool, runs_all_stages=True)

    clips = [batch.clips for batch in batches]
    return Work(
        config=replace(config, clips=sum(clips), early_clips=sum(clips[: 2 * pool.size])),
        batches=batches,
        reader=BatchReader(plan, spec, config.scratch),
        schedules=schedules,
        sections=list(pooled),
        pool=pool,
        batch_s=most_s,
        batch_bytes=max(round(most_s * samples_per_s * 4), _MAX_STORED_BYTES),
    )


def _model_bytes(nodes: Iterable[Node]) -> int:
    """Steps with the same weights hold them once."""
    needed: dict[object, int] = {}
    for node in nodes:
        weights = tuple(file.sha256 for role, file in node.files.items() if role.startswith("weights")) or node.name
        needed[weights] = max(needed.get(weights, 0), node.part(Step).memory_needed(node.files))
    return sum(needed.values())
