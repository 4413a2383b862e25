import gc
import os
import shutil
import tempfile
import uuid

import pytest

from tests import throttled_s3
from tests.ports import free_port
from ttsray.core import storage
from ttsray.run.ray import cluster

pytest_plugins = ["tests.shared_ray", "tests.scheduling", "tests.standin_models"]

# Before anything imports Ray or makes an S3 client: both call outside addresses by default.
os.environ.update(cluster.LOOPBACK_ENV)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
)
for _name in ("RAY_ADDRESS", "AWS_ENDPOINT_URL_S3", "TTSRAY_S3_RETRY_S"):
    os.environ.pop(_name, None)

# Each test process has a core to itself. Where a run takes more threads, a waiting one must sleep and not spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")

# Ray lowers its workers' priority, so they would wait for the other test processes.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

# No test reads Ray's metrics or task events, which every process would report each second.
os.environ.update(RAY_enable_metrics_collection="0", RAY_task_events_report_interval_ms="0")

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), _STARTUP]))

# Downloaded models are kept between runs; ttsray's own caches are not.
os.environ.setdefault("HF_HOME", os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "~/.cache") + "/huggingface"))
os.environ["XDG_CACHE_HOME"] = _CACHE = tempfile.mkdtemp(prefix="ttsray-tests-")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import stays for good. Python would search it for garbage again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


def pytest_unconfigure():
    shutil.rmtree(_CACHE, ignore_errors=True)


# Chosen now, so that the workers of the shared Ray inherit it whichever test starts them.
_S3_PORT = free_port()
os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{_S3_PORT}"


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def _s3_server():
    with throttled_s3.serving(_S3_PORT) as proxy:
        yield proxy


@pytest.fixture
def s3_proxy(_s3_server, s3_bucket, monkeypatch):
    """Counts the requests to ``s3_bucket``, and refuses 30% of them after ``throttle()``."""
    monkeypatch.setattr(storage, "_OUTAGES", {})
    _s3_server.reset()
    yield _s3_server
    _s3_server.reset()


@pytest.fixture(scope="session")
def s3_bucket(_s3_server):
    import pyarrow.fs

    name = f"bucket-{uuid.uuid4().hex[:8]}"
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    pyarrow.fs.S3FileSystem(allow_bucket_creation=True, region="us-east-1", endpoint_override=endpoint).create_dir(name)
    return f"s3://{name}"


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's id: archives and compressed files hold the time at which they were made."""
    return argname if isinstance(val, bytes) else None
