"""Reach Ray: the caller's, a cluster's, or a local one that stays on loopback."""

import contextlib
import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.run.noise import no_native_noise
from ttsray.run.ray import private
from ttsray.run.ray.death import DeathWatch

LOOPBACK_ENV = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # even with statistics off, Ray reports that they are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: use 127.0.0.1 and look for no other address
}
_QUIET_ENV = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory, corpus and all
    "RAY_DATA_DISABLE_AUTOSCALER_LOGGING": "1",
}
# On CPUs a task comes every minute or so. Ray would end its worker in between, and a new one imports for seconds.
_KEEP_WORKERS_ENV = {"RAY_idle_worker_killing_time_threshold_ms": "600000"}
_KEPT_FROM_HOME = (".ray", ".aws", ".cache", ".config", ".local")


def in_job_folder(location: str) -> bool:
    """Whether a path lies in the temporary folder that ``ray job submit`` runs its command in."""
    under_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    return under_job and not (storage.is_remote(location) or os.path.isabs(os.path.expanduser(location)))


def lasting_output(out: str) -> str:
    """``--out`` as an absolute location."""
    if in_job_folder(out):
        raise UsageError(
            f"--out {out} is relative, so it would vanish with the job's temporary folder. "
            "Give an absolute path that all nodes share, or an s3:// URI."
        )
    return storage.absolute(out)


def is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def cluster_address(address: str | None) -> str | None:
    """The cluster that a run would join, or None if it would start its own Ray."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


@contextlib.contextmanager
def connect(address: str | None = None, **resources: int) -> Iterator[None]:
    """Use the running Ray if there is one, and leave it running. ``resources`` size a new local one."""
    if is_running():
        yield
        return
    address = cluster_address(address)
    with _environment(_QUIET_ENV), _joined(address) if address else _started(resources):
        yield


@contextlib.contextmanager
def loopback_home() -> Iterator[str]:
    """A home folder for Ray's processes. They probe the clouds' metadata addresses unless it has a cluster file."""
    with no_native_noise():
        private.ensure_token()
    with tempfile.TemporaryDirectory(prefix="ttsray-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name in _KEPT_FROM_HOME:
            if (Path.home() / name).exists():
                Path(home, name).symlink_to(Path.home() / name)
        yield home


@contextlib.contextmanager
def _started(resources: Mapping[str, int]) -> Iterator[None]:
    metadata = {"AWS_EC2_METADATA_DISABLED": os.environ.get("AWS_EC2_METADATA_DISABLED", "true")}
    with _environment(LOOPBACK_ENV | _KEEP_WORKERS_ENV | metadata), loopback_home() as home:
        import ray

        private.stay_on_loopback()
        with DeathWatch() as watch, _own_connection():
            # Without a dashboard, Ray Train would call whatever listens on a dashboard's usual port.
            with _environment({"HOME": home, "RAY_API_SERVER_ADDRESS": "no_dashboard://none"}):
                try:
                    ray.init("local", include_dashboard=False, log_to_driver=False, logging_level="ERROR", **resources)
                except Exception as error:
                    if "timed out during startup" not in str(error):  # Ray gives it no class, and no longer wait
                        raise
                    raise TtsrayError("Ray did not start within 30 s. If the machine is busy, try again.") from error
            with watch.watching():
                yield


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        if "://" not in address and ":" in address:  # Ray itself would keep trying for a quarter of an hour
            host, port = address.rsplit(":", 1)
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UsageError(
            f"Could not join the Ray cluster at {address} ({error}). Check that it is up, and --address."
        ) from error
    with _own_connection():
        yield


@contextlib.contextmanager
def _own_connection() -> Iterator[None]:
    import ray

    with private.no_death_notices():  # around the shutdown too, which prints the notices that Ray held back
        try:
            yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
