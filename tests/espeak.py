import os
import shutil

import pytest

needs_espeak = pytest.mark.skipif(
    not shutil.which("espeak-ng") and "CI_NEEDS_PROGRAMS" not in os.environ, reason="no espeak-ng"
)
