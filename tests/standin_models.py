"""Model folders in Chatterbox's layout. Turbo's files lie in the subfolder ``turbo`` of each."""

import pytest


@pytest.fixture(scope="session")
def chatterbox_models(tmp_path_factory):
    """The real size: half a gigabyte."""
    from tests.answers.standins import write_standins

    return write_standins(tmp_path_factory.mktemp("chatterbox"))


@pytest.fixture(scope="session")
def small_chatterbox_models(tmp_path_factory):
    """The same build with a speech tokenizer a hundredth of the size."""
    from tests.answers.standins import write_standins

    return write_standins(tmp_path_factory.mktemp("small-chatterbox"), width=128, depth=2)
