"""`python -m tests.rigged_cli ARGS` is `ttsray ARGS` with the kind `rigged`."""

import signal

import tests.rigged  # noqa: F401
from ttsray.cli.app import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # tests run in the background inherit an ignored Ctrl-C
main()
