import pytest

from tests.report.corpus import demo_clips, encode


@pytest.fixture(scope="session")
def _demo_rows(tmp_path_factory):
    return encode(demo_clips(), tmp_path_factory.mktemp("demo-audio"))


@pytest.fixture
def demo(_demo_rows):
    """The demo corpus's rows by id, free to be changed."""
    return {row["id"]: dict(row) for row in _demo_rows}
