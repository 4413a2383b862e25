import pytest

from tests.in_process import run_in_process, use_tiny_blocks
from tests.projects import Project


@pytest.fixture
def project(tmp_path, ray_session):
    return Project(tmp_path, on_device=False)


@pytest.fixture
def quick_project(tmp_path, monkeypatch):
    """In several blocks, with no Ray and no report."""
    run_in_process(monkeypatch)
    use_tiny_blocks(monkeypatch, spread=True)
    return Project(tmp_path, on_device=False)


@pytest.fixture
def forbid_ray(monkeypatch):
    """Call it to make any later pipeline, in this process too, or any Ray task fail the test."""

    def forbid():
        for name in ("pipeline._executor", "ray.tasks.map_in_order"):
            monkeypatch.setattr(f"ttsray.run.{name}", lambda *_, **__: pytest.fail("the run needed workers"))

    return forbid
