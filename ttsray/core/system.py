"""What differs between operating systems."""

import importlib.util
import os


def refuse_windows(error_type: type[BaseException] = ImportError) -> None:
    """Ahead of the modules that lock files, whose import would fail with no advice."""
    if importlib.util.find_spec("fcntl") is None:
        raise error_type(
            "ttsray does not run on Windows itself: install it under WSL, the Windows Subsystem for Linux."
        )


def usable_cores() -> int:
    """macOS does not confine a process to some cores, and has no call to ask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
