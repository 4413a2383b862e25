import pytest

from tests.targets.clip_corpus import AWKWARD, prepared


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("awkward"), AWKWARD)
