"""Every private name of Ray's that ttsray uses, each with the reason that no public one will do.

No run depends on them. Where a release of Ray lacks one, the run goes on, and is at worst noisier or slower.
"""

import contextlib
import functools
import subprocess
from collections.abc import Callable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_MISSING = (ImportError, AttributeError, KeyError, TypeError)


def _if_missing(default: _T) -> Callable[[Callable[[], _T]], Callable[[], _T]]:
    def decorate(function: Callable[[], _T]) -> Callable[[], _T]:
        @functools.wraps(function)
        def attempt() -> _T:
            try:
                return function()
            except _MISSING:
                return default

        return attempt

    return decorate


@_if_missing(None)
def ensure_token() -> None:
    """Make the user's token now, in the real home. ``ray.init`` would make it in the scratch home that it runs
    under, and this process keeps the token it first saw. The public way is a command that takes a second to start."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    ensure_token_if_auth_enabled()


@_if_missing(None)
def stay_on_loopback() -> None:
    """Ray reads the variable for this on import, which the caller may have done already."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


@_if_missing(dict[str, float]())
def autoscaler_ceiling() -> dict[str, float]:
    """The most of each resource that the cluster can grow to. Public calls tell only what it has now."""
    from ray._private.state import state

    return dict(state.get_max_resources_from_cluster_config() or {})


@_if_missing(False)
def started_here() -> bool:
    """Whether this process started Ray, so that no node will ever join. ``ray.init`` leaves no public trace of it."""
    from ray._private.worker import global_worker

    return bool(global_worker.node and global_worker.node.is_head())


@_if_missing("its temporary folder")
def log_folder() -> str:
    """Of the Ray that this process started. ``ray.init`` gives it only in a dictionary that is deprecated."""
    from ray._private.worker import global_worker

    return str(global_worker.node.get_logs_dir_path())


@_if_missing(list[subprocess.Popen[bytes]]())
def vital_processes() -> list[subprocess.Popen[bytes]]:
    """The raylet and the control server that this process started. Public calls learn of their death too late."""
    from ray._private.worker import global_worker

    return [info.process for name in ("raylet", "gcs_server") for info in global_worker.node.all_processes[name]]


@contextlib.contextmanager
def no_death_notices() -> Iterator[None]:
    """Ray prints a page for each worker that dies, even with ``log_to_driver=False``. The run deals with those."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(*_MISSING):
            from ray._private import worker

            undo.callback(setattr, worker, "_worker_logs_enabled", worker._worker_logs_enabled)
            worker._worker_logs_enabled = False
        yield
