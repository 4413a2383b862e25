"""`python -m tests.command ARGS` is `ttsray ARGS`, with Ctrl-C working even if the tests run in the background."""

import signal

from ttsray.cli.app import main

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
