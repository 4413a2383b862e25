"""Every private name of Ray's that ttsray uses, each with the reason that no public one will do."""

import contextlib
import math
import subprocess
from collections.abc import Iterator
from typing import Any


def ensure_token() -> None:
    """Make the user's token now, in the real home. ``ray.init`` would make it in the scratch home that it runs
    under, and this process keeps the token it first saw. The public way is a command that takes a second to start."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    ensure_token_if_auth_enabled()


def stay_on_loopback() -> None:
    """Ray reads the variable for this on import, which the caller may have done already."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def autoscaler_ceiling() -> dict[str, float]:
    """The most of each resource that the cluster can grow to. Public calls tell only what it has now."""
    from ray._private.state import state

    return dict(state.get_max_resources_from_cluster_config() or {})


def started_here() -> bool:
    """Whether this process started Ray, so that no node will ever join. ``ray.init`` leaves no public trace of it."""
    from ray._private.worker import global_worker

    return bool(global_worker.node and global_worker.node.is_head())


def log_folder() -> str:
    """Of the Ray that this process started. ``ray.init`` gives it only in a dictionary that is deprecated."""
    from ray._private.worker import global_worker

    return str(global_worker.node.get_logs_dir_path())


def vital_processes() -> list[subprocess.Popen[bytes]]:
    """The raylet and the control server that this process started. Public calls learn of their death too late."""
    from ray._private.worker import global_worker

    return [info.process for name in ("raylet", "gcs_server") for info in global_worker.node.all_processes[name]]


@contextlib.contextmanager
def no_death_notices() -> Iterator[None]:
    """Ray prints a page for each worker that dies, even with ``log_to_driver=False``. The run deals with those."""
    from ray._private import worker

    before, worker._worker_logs_enabled = worker._worker_logs_enabled, False
    try:
        yield
    finally:
        worker._worker_logs_enabled = before


@contextlib.contextmanager
def scheduler_timeout(seconds: float) -> Iterator[None]:
    """How long each round of Ray Data's scheduler waits for all its tasks to end. It is a constant there."""
    from ray.data._internal.execution import streaming_executor_state as state

    before, state.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S = state.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S, seconds
    try:
        yield
    finally:
        state.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S = before


def running_tasks(executor: Any) -> list[Any]:
    """Those of a Ray Data job. Its callbacks are handed the executor, which tells nothing of them in public."""
    return [task for operator in executor._topology for task in operator.get_active_tasks()]


def count_whole_cpus(executor: Any) -> None:
    """A job is granted what its autoscaler asks for, and only the whole CPUs that are then left. Where tasks ask for
    fractions, that ends a hair under the last task's need, and a core stands idle. No setting raises the grant."""
    manager = executor._resource_manager
    granted = manager._get_total_resources
    manager._get_total_resources = lambda: (total := granted()).copy(cpu=math.ceil(total.cpu))


def callback_class() -> Any:
    """The setting that takes callbacks is public, and their base class is not."""
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    return ExecutionCallback
