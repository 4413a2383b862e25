import pytest

from tests.projects import Project
from ttsray.execute.workers import Workers


@pytest.fixture
def project(tmp_path, ray_session):
    return Project(tmp_path, on_device=False)


@pytest.fixture
def forbid_ray(monkeypatch):
    """Call it to make any later use of Ray fail the test."""
    return lambda: monkeypatch.setattr(Workers, "start", lambda self: pytest.fail("the run started Ray"))
