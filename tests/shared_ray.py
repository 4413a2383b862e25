"""One Ray for a row of tests that ask for ``ray_session``. It then ends: an idle Ray takes a twelfth of a core."""

import contextlib

import pytest

from ttsray.run.ray import cluster

_RUNNING = contextlib.ExitStack()


@pytest.fixture(scope="session")
def ray_session():
    """The hooks below start and end it, as no scope of a fixture fits."""


def shares_ray(item):
    return "ray_session" in item.fixturenames


def pytest_runtest_setup(item):
    if shares_ray(item) and not cluster.is_running():
        _RUNNING.enter_context(cluster.connect(num_cpus=2, num_gpus=0))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    try:
        return (yield)
    finally:
        if not (nextitem and shares_ray(nextitem)):
            _RUNNING.close()


def pytest_sessionfinish():
    _RUNNING.close()  # after Ctrl-C


@pytest.fixture(autouse=True)
def _no_ray_unless_marked(request, monkeypatch):
    if not request.node.get_closest_marker("ray"):
        monkeypatch.setattr(cluster, "connect", lambda *_: pytest.fail("the run started Ray"))
