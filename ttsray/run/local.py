"""The executor that chains the stages in this process: for small runs that need no model, and to debug a step."""

import functools
from collections.abc import Generator, Iterable, Iterator

from ttsray.core.errors import UsageError
from ttsray.recipes.graph import Graph
from ttsray.run import gpu, stages, writing
from ttsray.run.pool import Pool, PoolRequest
from ttsray.run.work import Work, may_load_a_model
from ttsray.run.workers import Workers

_LIGHT_ROWS = 5000  # their headers are read before Ray could have started


def is_light(graph: Graph, rows: int) -> bool:
    """Whether a run may do without Ray. Even a few recordings can take long to cut."""
    return rows <= _LIGHT_ROWS and not graph.splits and not any(map(may_load_a_model, graph.nodes.values()))


class LocalExecutor:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    def choose_pool(self, request: PoolRequest, model_bytes: int) -> Pool:
        problem = None if request.device == "cpu" else gpu.problem()
        if problem and request.device == "cuda":
            raise UsageError(f"--device cuda was given, and torch cannot use a GPU. {problem}")
        use_gpu = request.device != "cpu" and not problem
        return Pool(1, 1, gpus=int(use_gpu), in_process=True, runs_all_stages=True)

    def run(self, work: Work) -> Generator[writing.Result]:
        config, queue = work.config, writing.ShardQueue()
        with self._workers.working_here():
            tables = map(work.reader.read, work.batches)
            tables = map(functools.partial(stages.decode, config=config), tables)
            if work.sections:
                tables = map(stages.Encode(config, work.sections, work.pool), tables)
            for table in tables:
                results, due = queue.add(writing.finish(table, config))
                yield from results
                yield from _write(due, config)
            yield from _write(queue.flush(), config)


def _write(groups: Iterable[list[str]], config: stages.StageConfig) -> Iterator[writing.Result]:
    for names in groups:
        yield writing.write_waiting(config, names)
        config.scratch.drop(names)
