"""`python -m tests.rigged_cli ARGS` is `ttsray ARGS` with the kind `rigged`."""

import tests.rigged  # noqa: F401
from ttsray.cli.app import main

main()
