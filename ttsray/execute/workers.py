"""Ray, started only once the work turns out to need it, and the Ray Data job that calls a function on each item."""

import contextlib
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar, cast

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks, with_database
from ttsray.execute import cluster, ray_output, ray_private
from ttsray.execute.crashes import CrashGuard
from ttsray.execute.progress import Progress
from ttsray.store.workspace import RUNS

TASK_CPUS = 0.99
"""With actors at a thousandth of a CPU, tasks always find room, on one core and after any loss of nodes."""

_WAIT_NOTICE_S = 60
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def not_shared(scratch: str) -> UsageError:
    out = scratch.partition(f"/{RUNS}/")[0]
    return UsageError(f"The workers cannot see {out}. Put it on storage that all nodes share, or for a dataset on S3.")


class Workers(Tasks):
    def __init__(self, out: str | None, address: str | None, progress: Progress, *, writes: bool = False) -> None:
        """``out`` is the dataset, the one place that all nodes are known to see. ``writes`` is for a real run."""
        self.on_cluster = cluster.is_running() or cluster.cluster_address(address) is not None
        """Whether Ray is someone else's. Nodes may then come and go."""
        run = uuid.uuid4().hex[:12]
        in_out = out is not None and (self.on_cluster or (writes and not storage.is_remote(out)))
        super().__init__(Scratch(f"{out}/{RUNS}/{run}" if in_out else f"{tempfile.gettempdir()}/ttsray-{run}"))
        self._can_spread = in_out or not self.on_cluster
        self._writes, self._address, self._progress = writes, address, progress
        self.notice = progress.notice
        self._status = ""
        self._stack, self._started = contextlib.ExitStack(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self._stack.__exit__(*error)
        finally:
            if self.scratch.is_shared:
                storage.delete_folder(self.scratch.folder)

    def status(self, text: str) -> None:
        self._status = text
        self._progress.status(text)

    def start(self) -> None:
        if self._started:
            return
        self._progress.status("Starting Ray")
        self.scratch.share()
        self._stack.enter_context(cluster.connect(self._address))
        self._started = True
        if self.on_cluster:
            self._check_shared()
        if self._status:
            self._progress.status(self._status)
            self._status = ""

    def wait_for(self, resource: str) -> None:
        """Block until the cluster has some of a resource. The pending task tells an autoscaler what to add."""
        import ray

        if ray.cluster_resources().get(resource, 0) > 0:
            return
        demand = ray.remote(num_cpus=0.001, num_gpus=int(resource == "GPU"))(_sees).remote(None)
        while True:
            self._progress.notice(f"Waiting for a node with a {resource} to join the cluster.")
            if ray.wait([demand], timeout=_WAIT_NOTICE_S)[0]:
                return

    def map(
        self, function: Callable[[_In], _Out], items: Iterable[_In], *, spread: bool = False, **resources: Any
    ) -> Iterator[_Out]:
        """Only a real run starts Ray for few rows."""
        items = list(items)
        if not (items and self._can_spread and (self.is_large or (spread and self._writes))):
            yield from map(function, items)
            return
        self.start()
        self.wait_for("CPU")
        import ray

        markers = f"{self.scratch.folder}/task-{uuid.uuid4().hex[:12]}"
        calls = self.read(items).map_batches(
            _call,
            fn_args=[[ray.put(function)], markers],
            batch_size=1 if resources else None,
            batch_format="pyarrow",
            **{"num_cpus": TASK_CPUS} | resources,
        )
        early: dict[int, Any] = {}
        due = 0
        with contextlib.closing(self.results(calls)) as blocks:
            for block in blocks:
                early.update(unpack(block))
                while due in early:
                    if isinstance(result := early.pop(due), _Failure):
                        raise result.error
                    yield result
                    due += 1

    def compare(self, function: Callable[[Database], _Out]) -> _Out:
        if not (self.is_large and self._can_spread):
            return with_database(function)
        self.start()
        self.wait_for("CPU")
        import ray

        task = ray.remote(num_cpus=TASK_CPUS)(_compare)
        if isinstance(result := ray.get(task.remote(function)), _Failure):
            raise result.error
        return cast(_Out, result)

    def read(self, items: list[Any]) -> Any:
        """A Ray dataset with a block for each item. Its settings are its own, and can still be changed."""
        import ray.data

        from ttsray.execute.items import Items
        from ttsray.execute.pace import Pace

        with ray_output.ray_data():
            context = ray.data.DataContext.get_current()
            context.target_min_block_size = 1
            context.custom_execution_callback_classes = [*context.custom_execution_callback_classes, Pace]
            if self.on_cluster:
                context.execution_no_progress_timeout_s = -1  # waiting for a node is no fault
            return ray.data.read_datasource(Items(items), override_num_blocks=len(items), num_cpus=TASK_CPUS)

    def results(self, dataset: Any) -> Any:
        """Run a job, and yield its blocks as they come."""
        from ttsray.execute.pace import ROUND_S

        with ray_output.ray_data(), ray_private.scheduler_timeout(ROUND_S):
            yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)

    def _check_shared(self) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [node for node in ray.nodes() if node["Alive"]]
        if len(nodes) == 1 and nodes[0]["NodeID"] == ray.get_runtime_context().get_node_id():
            return
        token = f"{self.scratch.folder}/token"
        storage.write_bytes(token, b"")
        look = ray.remote(num_cpus=0)(_sees)
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
        if not all(ray.get([look.options(scheduling_strategy=at).remote(token) for at in places])):
            raise not_shared(self.scratch.folder)


class _Failure:
    """A fault of the set-up travels to the driver as itself, not inside Ray's traceback."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def pack(number: int, item: object) -> pa.Table:
    """Anything, as a block of one row."""
    import ray.cloudpickle

    return pa.table({"number": [number], "item": pa.array([ray.cloudpickle.dumps(item)], pa.large_binary())})


def unpack(block: pa.Table) -> list[tuple[int, Any]]:
    return [(row["number"], pickle.loads(row["item"])) for row in block.to_pylist()]


def _compare(function: Callable[[Database], _Out]) -> _Out | _Failure:
    try:
        return with_database(function)
    except (TtsrayError, OSError) as error:
        return _Failure(error)


def _sees(location: str | None) -> bool:
    return location is not None and storage.stat(location) is not None


def _call(block: pa.Table, function: list[Any], markers: str) -> pa.Table:
    import ray

    ((number, item),) = unpack(block)
    try:
        with CrashGuard(f"{markers}-{number}"):  # Ray Data would try a task that always dies for ever
            return pack(number, ray.get(function[0])(item))
    except (TtsrayError, OSError) as error:
        return pack(number, _Failure(error))
