import pytest

from tests.in_process import run_in_process, use_tiny_partitions
from tests.projects import Project
from ttsray.execute.workers import Workers


@pytest.fixture
def project(tmp_path, ray_session):
    return Project(tmp_path, on_device=False)


@pytest.fixture
def quick_project(tmp_path, monkeypatch):
    """In several partitions, with no Ray and no report."""
    run_in_process(monkeypatch)
    use_tiny_partitions(monkeypatch, spread=True)
    return Project(tmp_path, on_device=False)


@pytest.fixture
def forbid_ray(monkeypatch):
    """Call it to make any later Ray Data job fail the test."""
    return lambda: monkeypatch.setattr(Workers, "read", lambda *_: pytest.fail("the run used Ray"))
