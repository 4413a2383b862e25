"""In what order the tests run, and in which of xdist's processes."""

import pytest
from xdist.scheduler import LoadGroupScheduling

from tests.shared_ray import shares_ray


class ByGroupOrFile(LoadGroupScheduling):
    """A file's tests stay in one process, so that its fixtures are made once."""

    def _split_scope(self, nodeid):
        return super()._split_scope(nodeid).partition("::")[0]


def pytest_xdist_make_scheduler(config, log):
    return ByGroupOrFile(config, log) if config.getoption("dist") == "loadgroup" else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if shares_ray(item):
            item.add_marker(pytest.mark.ray)
            item.add_marker(pytest.mark.xdist_group("ray-train" if item.path.parent.name == "jobs" else "ray"))
        if "turbo_folder" in item.fixturenames:
            item.add_marker(pytest.mark.download)
    # The long ones start first, or the run would end on one core.
    long_files = {item.path for item in items if item.get_closest_marker("ray") or "/frameworks/" in item.nodeid}
    items.sort(key=lambda item: (not shares_ray(item), item.path not in long_files))
