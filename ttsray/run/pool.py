"""Work out the actor pool from the cluster, and refuse one that cannot fit."""

import math
import os
import sys
from dataclasses import dataclass

from ttsray.core.errors import UsageError
from ttsray.run import gpu

DEVICES = ("auto", "cpu", "cuda")

ACTOR_CPUS = 0.001
"""More than none, to keep actors off a head node that offers no CPU; see ``TASK_CPUS`` for why so little."""

_PROCESS_BYTES = 400 << 20  # Python, Ray and torch, before any model
_MAX_ACTORS = 4096
UNUSABLE_GPU = "Ray lists a GPU that torch cannot use"


@dataclass(frozen=True)
class PoolRequest:
    """What the user asked for."""

    device: str = "auto"
    actors: int | None = None
    gpus_per_actor: float = 1

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise UsageError(f"--device cannot be {self.device!r}. Choose one of: {', '.join(DEVICES)}.")
        if self.actors is not None and self.actors < 1:
            raise UsageError(f"--actors cannot be {self.actors}. Give 1 or more.")
        if not 0.01 <= self.gpus_per_actor <= 1:
            raise UsageError(f"--gpus-per-actor cannot be {self.gpus_per_actor:g}. Give a share from 0.01 to 1.")


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float
    memory_bytes: float


@dataclass(frozen=True)
class Pool:
    size: int
    max_size: int
    gpus: float = 0
    """For each actor, like ``threads`` and ``memory_bytes``."""
    threads: int = 1
    memory_bytes: int = 0
    must_use_cuda: bool = False
    notes: tuple[str, ...] = ()
    """For the summary."""
    cpus: int = 1
    """Of the whole cluster, which decode for it."""
    in_process: bool = False
    """Its one actor is the caller's process, whose threads stay as they are."""
    runs_all_stages: bool = False
    """Each actor also decodes and writes its batches, so it never waits for input."""

    def describe(self) -> str:
        if self.in_process:
            return f"the {'GPU' if self.gpus else 'CPU'}, in this process"
        return f"{self.size} {'GPU' if self.gpus else 'CPU'} actor{'s' if self.size > 1 else ''}"

    def enter_device(self) -> tuple[str, list[str]]:
        """In a worker: the torch device to use, and what to tell the user about it."""
        if self.in_process:
            return "cuda" if self.gpus else "cpu", list(self.notes)
        # torch takes seconds to import, and not every step needs it. If it comes later, it reads the variable.
        os.environ["OMP_NUM_THREADS"] = str(self.threads)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(self.threads)
        if not self.gpus:
            return "cpu", list(self.notes)  # Ray hides no device from an actor that asks for none
        if not (problem := gpu.problem()):  # this one may differ from the GPU that was tried first
            gpu.limit_memory(self.gpus)
            return "cuda", []
        if self.must_use_cuda:
            raise UsageError(f"{UNUSABLE_GPU}. {problem}")
        return "cpu", [f"{UNUSABLE_GPU}, so one actor ran its models on the CPU. {problem}"]


def size_pool(request: PoolRequest, nodes: list[Machine], model_bytes: int, *, use_gpus: bool, can_grow: bool) -> Pool:
    if use_gpus:
        fit = sum(int(node.gpus) * math.floor(1 / request.gpus_per_actor + 1e-9) for node in nodes)
        limit = f"{sum(node.gpus for node in nodes):g} GPUs at --gpus-per-actor {request.gpus_per_actor:g}"
    else:
        nodes = [node for node in nodes if node.cpus >= 1]
        need = _PROCESS_BYTES + model_bytes
        fit = sum(min(int(node.cpus), int(node.memory_bytes // need)) for node in nodes)
        cpus, memory_gb = sum(node.cpus for node in nodes), sum(node.memory_bytes for node in nodes) / 1e9
        limit = f"{cpus:g} CPUs and {memory_gb:.1f} GB, at one CPU and {need / 1e9:.1f} GB each"
    if not fit or ((request.actors or 0) > fit and not can_grow):
        fix = f"Give --actors {fit} or fewer." if fit else "Free some memory, or use a larger machine."
        raise UsageError(f"{request.actors or 1} actor(s) cannot fit: Ray has {limit}. {fix}")
    size = min(request.actors or fit, fit)
    max_size = request.actors or (_MAX_ACTORS if can_grow else size)
    if use_gpus:
        return Pool(size, max_size, request.gpus_per_actor, must_use_cuda=request.device == "cuda")
    if len(nodes) == 1 and not can_grow:
        return Pool(size, size, threads=int(nodes[0].cpus) // size)
    # Actors reserve next to no CPU, so it is a core's share of memory that limits them to one per core.
    share = min(node.memory_bytes / int(node.cpus) for node in nodes)
    return Pool(size, max_size, memory_bytes=int(max(need, share * 0.98)))
