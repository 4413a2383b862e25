"""The executor that chains the stages as one Ray Data job: read, decode, the actor pool, finish."""

import contextlib
import functools
import logging
import statistics
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockMetadata
from ray.data.exceptions import ExecutionTimeoutError

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.plan.batches import Batch, BatchReader
from ttsray.run import stages, writing
from ttsray.run.allocator import keep_freed_memory, loading_for_good
from ttsray.run.noise import no_native_noise
from ttsray.run.pool import ACTOR_CPUS, Pool, PoolRequest
from ttsray.run.ray.pool import choose_pool
from ttsray.run.ray.tasks import NODE_WAIT_S, TASK_CPUS, TaskGroup, gave_up
from ttsray.run.work import Work
from ttsray.run.workers import Workers, not_shared

_LIGHT_WRITER_CPUS = 0.001
"""Ray Data keeps CPUs free for each stage. For a writer that runs no step, they would stand idle."""

_THREADS_END_S = 3
_STAGES = 3
_ACTOR_QUEUE = 2  # the next batch arrives while this one runs
_LEAST_GPU_CLIPS = 32
_PLANNED_CLIP_BYTES = 500
_ERROR, _EXIT_STATUS = "_error", "_exit_status"


class RayExecutor:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    def choose_pool(self, request: PoolRequest, model_bytes: int) -> Pool:
        return choose_pool(request, self._workers, model_bytes)

    def run(self, work: Work) -> Generator[writing.Result]:
        config, queue = work.config, writing.ShardQueue()
        write = functools.partial(writing.write_waiting, config)

        def written(leave: int) -> Iterator[writing.Result]:
            for _, names, result in writers.ended(leave=leave):
                yield result
                config.scratch.drop(names)

        with (
            TaskGroup(write, config.scratch.folder) as writers,
            contextlib.closing(self._finished_batches(work)) as blocks,
        ):
            for block in blocks:
                results, due = queue.add(block)
                yield from results
                for names in due:
                    writers.submit(names)
                yield from written(leave=work.pool.cpus)
            for names in queue.flush():
                writers.submit(names)
            yield from written(leave=0)

    def _finished_batches(self, work: Work) -> Generator[pa.Table]:
        with quiet_ray_data() as context, contextlib.ExitStack() as starting:
            starting.enter_context(no_native_noise())
            _configure(context, work)
            with _ending_threads_on_error(), contextlib.closing(_blocks(_dataset(work))) as blocks:
                for block in blocks:
                    starting.close()
                    if failed := _errors(block):
                        (row, *_) = failed.to_pylist()
                        raise (UsageError if row[_EXIT_STATUS] == UsageError.exit_status else TtsrayError)(row[_ERROR])
                    yield block


def _blocks(dataset: ray.data.Dataset) -> Generator[pa.Table]:
    """Closing it stops the job."""
    try:
        yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    except ExecutionTimeoutError as error:
        raise gave_up("No batch was finished") from error


@contextlib.contextmanager
def _ending_threads_on_error() -> Iterator[None]:
    """A stopped job's threads linger. One that calls Ray after its shutdown ends the process, and the error is lost."""
    before = set(threading.enumerate())
    try:
        yield
    except TtsrayError:
        deadline = time.monotonic() + _THREADS_END_S
        for thread in set(threading.enumerate()) - before:
            with contextlib.suppress(RuntimeError, AssertionError):  # a native thread cannot be joined
                thread.join(max(deadline - time.monotonic(), 0))
        raise


@contextlib.contextmanager
def quiet_ray_data() -> Iterator[ray.data.DataContext]:
    """Give the block its own Ray Data settings, with no bars or log lines, and restore the caller's afterwards."""
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with ray.data.DataContext.current(context):
            yield context
    finally:
        logger.setLevel(level)


def _configure(context: ray.data.DataContext, work: Work) -> None:
    context.target_min_block_size = 1
    context.target_max_block_size = None  # a batch is bounded already, and is best kept whole
    context.execution_no_progress_timeout_s = NODE_WAIT_S
    pool = work.pool
    if pool.size == pool.max_size:
        # Left alone, decoding runs ahead of the models until the object store is full.
        # Ray Data splits the limit among the stages. Decoding's part must hold a batch for each task and each actor.
        limit = _STAGES * work.batch_bytes * (2 * pool.cpus + _ACTOR_QUEUE * pool.size)
        options = context.execution_options
        options.resource_limits = options.resource_limits.copy(object_store_memory=limit)


def _dataset(work: Work) -> ray.data.Dataset:
    """Ray Data runs a stage in the process of the next one, if both ask for the same resources."""
    config, pool = work.config, work.pool
    tables: dict[str, Any] = {"fn_args": [config], "batch_size": None, "batch_format": "pyarrow"}
    for_task = {"num_cpus": TASK_CPUS}
    for_actor = {"num_cpus": ACTOR_CPUS, "num_gpus": pool.gpus or None, "memory": pool.memory_bytes or None}
    for_decoding = for_actor if work.sections and pool.runs_all_stages else for_task
    dataset = ray.data.read_datasource(_BatchSource(work), override_num_blocks=len(work.batches), **for_decoding)
    dataset = dataset.map_batches(_decode, **for_decoding, **tables)
    if not work.sections:
        return dataset.map_batches(_finish, **for_task, **tables)

    # A task for each batch costs more than the writing itself. Only a GPU is too dear to wait for a disk.
    has_late_steps = any(schedule.after for schedule in work.schedules)
    actors_finish = pool.runs_all_stages or not (pool.gpus or has_late_steps)
    dataset = dataset.map_batches(
        _EncodeActor,
        fn_constructor_args=[config, work.sections, pool, actors_finish],
        compute=ray.data.ActorPoolStrategy(
            min_size=pool.size if pool.size == pool.max_size else 1,
            initial_size=pool.size,
            max_size=pool.max_size,
            max_tasks_in_flight_per_actor=_ACTOR_QUEUE,
        ),
        batch_size=_actor_batch_size(work),
        batch_format="pyarrow",
        **for_actor,
    )
    if actors_finish:
        return dataset
    if has_late_steps:
        return dataset.map_batches(_finish, **for_task, **tables)
    writers = ray.data.TaskPoolStrategy(size=pool.max_size)
    return dataset.map_batches(_finish, num_cpus=_LIGHT_WRITER_CPUS, compute=writers, **tables)


def _actor_batch_size(work: Work) -> int | None:
    return clips_per_gpu_call(work.batches, work.batch_s) if work.pool.gpus else None


def clips_per_gpu_call(batches: Sequence[Batch], batch_s: float) -> int:
    """For a GPU, Ray Data wants a number of rows. It joins smaller batches, and gives larger ones in several calls.

    So this is what most batches have, unless that many of the run's longest clips would take too much memory.
    """
    clips = [batch.clips for batch in batches]
    usual = min(clips) if len(clips) < 2 else int(statistics.quantiles(clips, n=4, method="inclusive")[0])
    longest_s = max(batch.audio_s / batch.clips for batch in batches)
    return min(usual, max(int(2 * batch_s / longest_s), _LEAST_GPU_CLIPS))


class _BatchSource(ray.data.Datasource):
    """A block for each batch, with a row for each of its clips."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._batches, self._reader = work.batches, ray.put(work.reader)

    def estimate_inmemory_data_size(self) -> int:
        return _PLANNED_CLIP_BYTES * sum(batch.clips for batch in self._batches)

    def get_read_tasks(self, parallelism: int, *args: Any, **options: Any) -> list[ray.data.ReadTask]:
        tasks = []
        for batch in self._batches:
            size_bytes = _PLANNED_CLIP_BYTES * batch.clips
            metadata = BlockMetadata(num_rows=batch.clips, size_bytes=size_bytes, input_files=None, exec_stats=None)
            tasks.append(ray.data.ReadTask(functools.partial(_read, self._reader, batch), metadata))
        return tasks


@functools.lru_cache(maxsize=1)  # so that it keeps its last block from one task to the next
def _reader(reference: ray.ObjectRef) -> BatchReader:
    reader: BatchReader = ray.get(reference)
    return reader


def _read(reference: ray.ObjectRef, batch: Batch) -> list[pa.Table]:
    reader = _reader(reference)
    try:
        return [reader.read(batch)]
    except FileNotFoundError:  # on a node that joined after the first check
        return [_as_block(not_shared(reader.scratch.folder))]
    except OSError as error:
        return [_as_block(error)]


def _decode(block: pa.Table, config: stages.StageConfig) -> pa.Table:
    keep_freed_memory()
    return _reporting(functools.partial(stages.decode, config=config), block)


class _EncodeActor:
    def __init__(self, config: stages.StageConfig, sections: list[str], pool: Pool, finishes: bool) -> None:
        keep_freed_memory()
        self._config, self._finishes = config, finishes
        self._failed: pa.Table | None = None
        try:
            with loading_for_good():
                self._encode = stages.Encode(config, sections, pool)
        except (TtsrayError, OSError) as error:
            self._failed = _as_block(error)

    def __call__(self, block: pa.Table) -> pa.Table:
        block = self._failed or _reporting(self._encode, block)
        return _finish(block, self._config) if self._finishes else block


def _finish(block: pa.Table, config: stages.StageConfig) -> pa.Table:
    return _reporting(functools.partial(writing.finish, config=config), block)


def _reporting(stage: Callable[[pa.Table], pa.Table], block: pa.Table) -> pa.Table:
    """Let a fault of the set-up or of a step travel to the driver as a message, not inside Ray's traceback."""
    try:
        return _errors(block) or stage(block)
    except (TtsrayError, OSError) as error:
        return _as_block(error)


def _as_block(error: TtsrayError | OSError) -> pa.Table:
    if isinstance(error, OSError):
        error = TtsrayError(stages.io_fault(error))
    message = str(error).encode(errors="backslashreplace").decode()  # a file's name may not be UTF-8
    return pa.table({_ERROR: [message], _EXIT_STATUS: [error.exit_status]})


def _errors(block: pa.Table) -> pa.Table | None:
    if _ERROR not in block.column_names:
        return None
    return block.select([_ERROR, _EXIT_STATUS]).drop_null()
