"""Plain Ray tasks, for the work that is one function over many items and no pipeline."""

import contextlib
import math
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

import ray
import ray.cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ttsray.core import storage
from ttsray.core.errors import TtsrayError
from ttsray.run.crashes import CrashGuard

TASK_CPUS = 0.99
"""With actors at a thousandth of a CPU, tasks always find room, on one core and after any loss of nodes."""

NODE_WAIT_S = 7200
"""A spot node may never come. A run that waited for ever would hold its lock, and so stop every later one."""

_WAIT_NOTICE_S = 60
_CANCEL_S = 10
_TASKS_PER_CPU = 3  # those that wait keep every core busy, and tell an autoscaler to add nodes
_LEAST_TASKS = 32
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class TaskGroup(Generic[_In, _Out]):
    """Calls of one function. Those that have not ended by the end of the ``with`` block are cancelled."""

    def __init__(self, function: Callable[[_In], _Out], scratch: str, **resources: Any) -> None:
        self._function = ray.put(function)
        self._task = ray.remote(max_retries=-1, **{"num_cpus": TASK_CPUS} | resources)(_call)
        self._markers = f"{scratch}/task-{uuid.uuid4().hex[:12]}"
        self._running: dict[ray.ObjectRef, tuple[int, _In]] = {}
        self._submitted = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        """A task that went on would write after the run has cleared up, and given up its lock."""
        if not (self._running and ray.is_initialized()):
            return
        with contextlib.suppress(ray.exceptions.RayError):
            for task in self._running:
                ray.cancel(task, force=True)
            if kind is not KeyboardInterrupt:  # it may mean that Ray has died
                ray.wait(list(self._running), num_returns=len(self._running), timeout=_CANCEL_S, fetch_local=False)

    def __len__(self) -> int:
        return len(self._running)

    def submit(self, item: _In) -> None:
        task = self._task.remote(self._function, item, f"{self._markers}-{self._submitted}")
        self._running[task] = self._submitted, item
        self._submitted += 1

    def ended(self, *, leave: int) -> Iterator[tuple[int, _In, _Out]]:
        """The number, item and result of each call that has ended. It waits while more than ``leave`` are running."""
        while self._running:
            ready, _ = ray.wait(list(self._running), timeout=None if len(self._running) > leave else 0)
            if not ready:
                return
            number, item = self._running.pop(ready[0])
            result, error = pickle.loads(ray.get(ready[0]))
            if error:
                raise error
            yield number, item, result


def map_in_order(
    function: Callable[[_In], _Out], items: Sequence[_In], scratch: str, **resources: Any
) -> Iterator[_Out]:
    early: dict[int, _Out] = {}
    due = 0
    with TaskGroup(function, scratch, **resources) as group:
        for position, item in enumerate(items):
            if position % _LEAST_TASKS == 0:  # the cluster may have grown
                most = max(_TASKS_PER_CPU * int(ray.cluster_resources().get("CPU", 0)), _LEAST_TASKS)
            group.submit(item)
            is_last = position == len(items) - 1
            for number, _, result in group.ended(leave=0 if is_last else most):
                early[number] = result
                while due in early:
                    yield early.pop(due)
                    due += 1


def wait_for(resource: str, notice: Callable[[str], None]) -> None:
    """Block until the cluster has some of a resource. The pending task tells an autoscaler what to add."""
    if ray.cluster_resources().get(resource, 0) > 0:
        return
    demand = ray.remote(num_cpus=0.001, num_gpus=int(resource == "GPU"))(_sees).remote(None)
    for _ in range(math.ceil(NODE_WAIT_S / _WAIT_NOTICE_S)):
        notice(f"Waiting for a node with a {resource} to join the cluster.")
        if ray.wait([demand], timeout=_WAIT_NOTICE_S)[0]:
            return
    ray.cancel(demand)
    raise gave_up(f"No node with a {resource} joined the cluster")


def gave_up(what: str) -> TtsrayError:
    return TtsrayError(
        f"{what} in {NODE_WAIT_S / 3600:g} hours. Check the autoscaler's log and the account's quota. "
        "Finished work is kept: run the same command to go on."
    )


def all_nodes_see(folder: str) -> bool:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if len(nodes) == 1 and nodes[0]["NodeID"] == ray.get_runtime_context().get_node_id():
        return True
    token = f"{folder}/token"
    storage.write_bytes(token, b"")
    look = ray.remote(num_cpus=0)(_sees)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
    return all(ray.get([look.options(scheduling_strategy=place).remote(token) for place in places]))


def _sees(location: str | None) -> bool:
    return location is not None and storage.stat(location) is not None


def _call(function: Callable[[Any], Any], item: Any, marker: str) -> bytes:
    """The result, or a fault of the set-up, which so reaches the driver as itself and not inside Ray's traceback.

    They are pickled here, because arrays that Ray returned would be read-only and would pin its object store.
    """
    try:
        with CrashGuard(marker):  # bounds the tries of a task that always dies
            return bytes(ray.cloudpickle.dumps((function(item), None)))
    except (TtsrayError, OSError) as error:
        return bytes(ray.cloudpickle.dumps((None, error)))
