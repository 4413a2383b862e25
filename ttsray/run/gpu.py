"""Find out whether torch can use a GPU, and put a device's faults into a sentence each."""

import contextlib
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator

from ttsray.core.errors import TtsrayError

_NO_MEMORY = re.compile(r"out of memory|allocate memory|ALLOC(ATION)?_FAILED")  # cuDNN 9 has the longer form
_ON_THE_GPU = re.compile(r"CUDA|CUBLAS|CUFFT|CUDNN_(?!\w*HOST)")
_NO_KERNELS = re.compile(r"no kernel image|ARCH_MISMATCH")
_STICKY = re.compile(r"uncorrectable ECC|launch failure|illegal memory access|illegal instruction")
_OTHER_BUILD = "This build of torch has no kernels for this GPU. Install one that has, or give --device cpu."


class BrokenGpu(TtsrayError):
    """A fault after which CUDA refuses all further work from this process."""


def problem() -> str | None:
    """In a worker: why torch cannot use its GPU, if so. Ray and ``is_available`` only count devices."""
    import torch

    if not torch.backends.cuda.is_built():
        return "This build of torch has no CUDA. Install one that has, or give --device cpu."
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(8, device="cuda").sum().item()
    except RuntimeError as error:
        return _sentence(error) or (
            f"torch says: {str(error).strip().splitlines()[0].rstrip('.')}. "
            f"Check that the driver supports CUDA {torch.version.cuda}, or give --device cpu."
        )
    return None


def limit_memory(share: float) -> None:
    """Ray only counts the shares of a GPU. Without this, the first actor's allocator could keep it all."""
    if share < 1:
        import torch

        torch.cuda.set_per_process_memory_fraction(share)


def is_usable_here() -> bool:
    """On the driver. A process of its own tries the GPU, since whoever tries it keeps some of its memory."""
    import torch

    if not torch.cuda.is_available():
        return False
    script = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import problem; sys.exit(problem())"
    return subprocess.run([sys.executable, "-c", script, *sys.path], capture_output=True).returncode == 0


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError" or _says(_NO_MEMORY, error)


@contextlib.contextmanager
def explaining_faults() -> Iterator[None]:
    """Around a step's own code. These faults lie in the set-up, so its traceback would not help."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if sentence := _sentence(error):
            raise TtsrayError(sentence) from error
        if _says(_STICKY, error):
            raise BrokenGpu(f"The GPU failed: {str(error).splitlines()[0]}. Finished work is kept.") from error
        raise


@contextlib.contextmanager
def dying_of_faults() -> Iterator[None]:
    """For an actor. Ray starts a new one, and the death is counted like any other."""
    try:
        yield
    except BrokenGpu:
        os._exit(1)


def is_on_the_gpu(error: BaseException) -> bool:
    return _says(_ON_THE_GPU, error)


def _sentence(error: BaseException) -> str | None:
    if not is_out_of_memory(error):
        return _OTHER_BUILD if _says(_NO_KERNELS, error) else None
    if is_on_the_gpu(error):
        return (
            "The GPU's memory cannot hold the models. "
            "End other programs that use it, or raise --gpus-per-actor so that fewer actors share it."
        )
    return "The machine's memory cannot hold the models. Free some, or give a smaller --actors."


def _says(pattern: re.Pattern[str], error: BaseException) -> bool:
    return pattern.search(str(error)) is not None
