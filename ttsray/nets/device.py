"""Moving batches to a device and back, and the arithmetic settings that they run under."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ttsray.core.errors import UsageError
from ttsray.nets.packing import round_up, starts_of

_ALIGNMENT = 64
_MEMORY_SHARE = 0.25  # of what this process may use, for one batch: its other models need memory too
_SETTINGS_LOCK = threading.RLock()

# oneDNN keeps a kernel for each of the last 1024 shapes, and nearly every packed batch has a new one. Left so, a worker
# grows by over a gigabyte in its first hour of audio. Making a kernel again takes about a millisecond. A step of
# Whisper's decoder needs up to 60 entries.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}

# Not cuDNN's, which builds a plan for each new shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Tape(NamedTuple):
    """Runs of samples to be laid out in one array of ``size`` samples, with zeros between them."""

    pieces: Sequence[np.ndarray]
    starts: np.ndarray
    size: int

    @classmethod
    def of(cls, pieces: Sequence[np.ndarray], hop: int, tail: int = 0) -> "Tape":
        """Start each piece at a multiple of ``hop``, so that one grid of frames serves them all."""
        slots = np.array([round_up(len(piece), hop) for piece in pieces])
        return cls(pieces, starts_of(slots), int(slots.sum()) + tail)

    def write(self, out: np.ndarray) -> None:
        for piece, start, end in zip(self.pieces, self.starts, [*self.starts[1:], self.size], strict=True):
            out[start : start + len(piece)] = piece
            out[start + len(piece) : end] = 0


class Device:
    """``wide`` selects the GPU's way of running a batch: few, large operators. It works on a CPU too."""

    def __init__(self, name: str, wide: bool | None = None) -> None:
        self.where = torch.device(name)
        self.wide = self.where.type != "cpu" if wide is None else wide
        self._copies = torch.cuda.Stream(self.where) if self.where.type == "cuda" else None
        self._rows_that_fit = sys.maxsize
        for variable, value in _KERNEL_CACHES.items():
            os.environ.setdefault(variable, value)

    def budget(self, on_cpu: int, most: int, bytes_each: int) -> int:
        """How many rows a batch may hold. Past ``most``, a GPU gains nothing and transfers overlap less."""
        if self._copies is None:
            return most if self.wide else on_cpu
        free, total = torch.cuda.mem_get_info(self.where)
        allowed = min(free, total * torch.cuda.get_per_process_memory_fraction(self.where.index))
        return max(1, min(most, int(allowed * _MEMORY_SHARE) // bytes_each))

    def dtype(self, precision: str) -> torch.dtype:
        """For the matrix products of a model with this setting."""
        is_before_ampere = self.where.type == "cuda" and torch.cuda.get_device_capability(self.where) < (8, 0)
        if precision == "bf16" and is_before_ampere:
            # Attention would fall back on a kernel that is slower than fp32's, and needs far more memory.
            name = torch.cuda.get_device_name(self.where)
            raise UsageError(f"The {name} has no bf16 arithmetic. Set the precision to fp32, or Whisper's to fp16.")
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)

    def upload(self, tape: Tape, **arrays: np.ndarray) -> dict[str, Tensor]:
        """Send a batch's ``samples`` and its index arrays in one transfer, beside the batch that is running."""
        sizes = [tape.size * 4, *(array.nbytes for array in arrays.values())]
        starts = np.cumsum([0, *(round_up(size, _ALIGNMENT) for size in sizes)]).tolist()
        host = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=self._copies is not None)
        raw = host.numpy()
        tape.write(raw[: sizes[0]].view(np.float32))
        for array, start in zip(arrays.values(), starts[1:], strict=False):
            raw[start : start + array.nbytes].view(array.dtype)[:] = array.ravel()

        sent = self._send(host)
        tensors = {"samples": sent[: sizes[0]].view(torch.float32)}
        for (name, array), start in zip(arrays.items(), starts[1:], strict=False):
            dtype = getattr(torch, array.dtype.name)
            tensors[name] = sent[start : start + array.nbytes].view(dtype).view(array.shape)
        return tensors

    def _send(self, host: Tensor) -> Tensor:
        if self._copies is None:
            return host.to(self.where)
        with torch.cuda.stream(self._copies):
            sent = host.to(self.where, non_blocking=True)
        compute = torch.cuda.current_stream(self.where)
        compute.wait_stream(self._copies)
        sent.record_stream(compute)
        return sent

    def download(self, result: Tensor) -> Tensor:
        """Start the transfer back. On CUDA its values are there only once the stream has been waited for."""
        if self._copies is None:
            return result.cpu()
        return torch.empty(result.shape, dtype=result.dtype, pin_memory=True).copy_(result, non_blocking=True)

    def map(self, forward: Callable[[list[int]], Tensor], rows: Sequence[int], budget: int) -> list[np.ndarray]:
        """Run pieces of work in batches of at most ``budget`` rows, and return each piece's rows.

        ``forward`` maps the indices of a batch's pieces, longest first, to their ``rows`` one after another. Nothing
        waits for the GPU until every batch is queued, so the host prepares a batch while the one before it runs.
        """
        batches, outputs = _batches(rows, min(budget, self._rows_that_fit)), []
        with torch.inference_mode(), float32_mode("ieee"), sdpa_kernel(_ATTENTION_KERNELS):
            for batch in batches:
                try:
                    outputs.append(self.download(forward(batch)))
                except torch.OutOfMemoryError:
                    if len(batch) > 1:  # or every later call would fail before it was halved
                        self._rows_that_fit = sum(rows[i] for i in batch) // 2
                    raise
        if self._copies is not None:
            torch.cuda.current_stream(self.where).synchronize()
        results: dict[int, np.ndarray] = {}
        for batch, output in zip(batches, outputs, strict=True):
            ends = np.cumsum([rows[i] for i in batch])
            results.update(zip(batch, np.split(output.numpy(), ends[:-1]), strict=True))
        return [results[i] for i in range(len(rows))]


def _batches(rows: Sequence[int], budget: int) -> list[list[int]]:
    batches: list[list[int]] = []
    room = 0
    for index in sorted(range(len(rows)), key=lambda i: -rows[i]):
        if rows[index] > room:
            batches.append([])
            room = budget
        batches[-1].append(index)
        room -= rows[index]
    return batches


@contextmanager
def float32_mode(mode: str) -> Iterator[None]:
    """Set how CUDA multiplies float32 (``ieee`` or ``tf32``), and put the process's own settings back afterwards."""
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    with _SETTINGS_LOCK:
        before = [switch.fp32_precision for switch in switches]
        try:
            for switch in switches:
                switch.fp32_precision = mode
            yield
        finally:
            for switch, value in zip(switches, before, strict=True):
                switch.fp32_precision = value
