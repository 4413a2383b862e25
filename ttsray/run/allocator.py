"""Spare a worker the time that managing its memory would take."""

import contextlib
import ctypes
import functools
import gc
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


@functools.cache
def keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the system, and taking them again page by page costs as much as
    decoding a clip, or a tenth of encoding it."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)  # or a thread's emptied heaps are unmapped whatever the threshold


@contextlib.contextmanager
def loading_for_good() -> Iterator[None]:
    """Around loading what stays until the process ends. The garbage collector would search it again and again, which
    takes a fifth of torch's import."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
