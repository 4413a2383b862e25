"""Ray, started only once a run turns out to need it, and plain tasks for the work around the main pipeline."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.execute import cluster
from ttsray.execute.crashes import MAX_ATTEMPTS
from ttsray.execute.progress import Progress
from ttsray.store.workspace import Workspace

TASK_CPUS = 0.99
"""With actors at a thousandth of a CPU, tasks always find room, on one core and after any loss of nodes."""

_WAIT_NOTICE_S = 60
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def not_shared(out: str) -> UsageError:
    return UsageError(f"The workers cannot see {out}. Give --out on storage that all nodes share, or an s3:// URI.")


class Workers(contextlib.ExitStack):
    def __init__(self, workspace: Workspace, address: str | None, progress: Progress) -> None:
        super().__init__()
        self._workspace = workspace
        self._address = address
        self._progress = progress
        self._started = False
        self.on_cluster = cluster.is_running() or cluster.cluster_address(address) is not None
        """Whether Ray is someone else's. Nodes may then come and go."""

    def start(self) -> None:
        if self._started:
            return
        self._progress.status("Starting Ray")
        self.enter_context(cluster.connect(self._address))
        self._started = True
        if self.on_cluster:
            self._check_shared()

    def wait_for(self, resource: str) -> None:
        """Block until the cluster has some of a resource. The pending task tells an autoscaler what to add."""
        import ray

        if ray.cluster_resources().get(resource, 0) > 0:
            return
        demand = ray.remote(num_cpus=0.001, num_gpus=int(resource == "GPU"))(_call).remote(bool, None)
        while True:
            self._progress.notice(f"Waiting for a node with a {resource} to join the cluster.")
            if ray.wait([demand], timeout=_WAIT_NOTICE_S)[0]:
                return

    def map(
        self, function: Callable[[_In], _Out], items: Iterable[_In], *, spread: bool, **resources: float
    ) -> Iterator[_Out]:
        """The results in order: from Ray tasks if the work is worth spreading, else from this process."""
        if not (spread and self._workspace.writable):
            yield from map(function, items)
            return
        self.start()
        import ray

        self.wait_for("CPU")
        remote = ray.remote(**{"num_cpus": TASK_CPUS, "max_retries": MAX_ATTEMPTS + 1, **resources})(_call)
        shared = ray.put(function)
        window = 2 * int(ray.cluster_resources().get("CPU", 1)) + 2
        pending: collections.deque[Any] = collections.deque()
        try:
            for item in items:
                pending.append(remote.remote(shared, item))
                if len(pending) >= window:
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            for task in pending if ray.is_initialized() else ():
                ray.cancel(task)

    def _check_shared(self) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [node for node in ray.nodes() if node["Alive"]]
        if len(nodes) == 1 and nodes[0]["NodeID"] == ray.get_runtime_context().get_node_id():
            return
        token = f"{self._workspace.scratch}/token"
        storage.write_bytes(token, b"")
        look = ray.remote(num_cpus=0)(_call)
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
        if not all(map(_result, [look.options(scheduling_strategy=at).remote(storage.stat, token) for at in places])):
            raise not_shared(self._workspace.out)


def _call(function: Callable[[_In], _Out], item: _In) -> _Out:
    return function(item)


def _result(task: Any) -> Any:
    import ray

    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, TtsrayError | OSError):
            raise error.cause from None
        raise
    except ray.exceptions.WorkerCrashedError as error:
        raise TtsrayError("A worker kept dying. Check the machine's memory, then run the command again.") from error
