"""Work out the actor pool from the cluster, and refuse one that cannot fit."""

import functools
import math
import operator
import os
import sys
from dataclasses import dataclass, replace

from ttsray.core.errors import UsageError
from ttsray.execute import gpu, ray_private
from ttsray.execute.workers import Workers

DEVICES = ("auto", "cpu", "cuda")

ACTOR_CPUS = 0.001
"""More than none, to keep actors off a head node that offers no CPU; see ``TASK_CPUS`` for why so little."""

_PROCESS_BYTES = 400 << 20  # Python, Ray and torch, before any model
_MAX_ACTORS = 4096
_UNUSABLE = "Ray lists a GPU that torch cannot use"


@dataclass(frozen=True)
class Request:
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
class Node:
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

    def describe(self) -> str:
        return f"{self.size} {'GPU' if self.gpus else 'CPU'} actor{'s' if self.size > 1 else ''}"

    def enter_device(self) -> tuple[str, list[str]]:
        """In a worker: the torch device to use, and what to tell the user about it."""
        # torch takes seconds to import, and not every step needs it. If it comes later, it reads the variable.
        os.environ["OMP_NUM_THREADS"] = str(self.threads)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(self.threads)
        if not self.gpus:
            return "cpu", list(self.notes)  # Ray hides no device from an actor that asks for none
        if not (problem := gpu.problem()):  # this one may differ from the GPU that was tried first
            return "cuda", []
        if self.must_use_cuda:
            raise UsageError(f"{_UNUSABLE}. {problem}")
        return "cpu", [f"{_UNUSABLE}, so one actor ran its models on the CPU. {problem}"]


def size_pool(request: Request, nodes: list[Node], model_bytes: int, *, use_gpus: bool, can_grow: bool) -> Pool:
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


def gpus_in_reach(workers: Workers) -> bool:
    import ray

    workers.start()
    return bool(ray.cluster_resources().get("GPU") or _ceiling(workers).get("GPU"))


def _ceiling(workers: Workers) -> dict[str, float]:
    return ray_private.autoscaler_ceiling() if workers.on_cluster else {}


def choose_pool(request: Request, workers: Workers, model_bytes: int) -> Pool:
    """A cluster that has GPUs, or can get them, is meant to use them: the job waits for them."""
    import ray

    has_gpus = gpus_in_reach(workers)
    if request.device == "cuda" and not has_gpus and ray_private.started_here():
        raise UsageError("--device cuda was given, and this machine has no GPU. Give --device cpu, or an --address.")
    use_gpus = request.device == "cuda" or (request.device == "auto" and has_gpus)
    waited = use_gpus and not ray.cluster_resources().get("GPU")
    workers.wait_for("GPU" if use_gpus else "CPU")
    notes = _try_a_gpu(workers, request.device, request.gpus_per_actor) if use_gpus else ()
    if notes:
        use_gpus = waited = False
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [Node(has.get("CPU", 0), has.get("GPU", 0), has.get("memory", 0)) for has in alive]
    # Not every autoscaler reports its ceiling, and GPU nodes are also added by hand.
    can_grow = bool(_ceiling(workers)) or waited or (use_gpus and workers.on_cluster and request.actors is None)
    pool = size_pool(request, nodes, model_bytes, use_gpus=use_gpus, can_grow=can_grow)
    return replace(pool, notes=notes, cpus=int(sum(node.cpus for node in nodes)))


@functools.lru_cache(maxsize=1)  # once for all the pools of a run
def _try_a_gpu(workers: Workers, device: str, share: float) -> tuple[str, ...]:
    """Nothing if torch can use it. Otherwise the user is told at once, and this gives the note for the summary."""
    resources = {"num_cpus": ACTOR_CPUS, "num_gpus": share, "max_calls": 1}  # its process ends, and frees the GPU
    (problem,) = workers.map(operator.call, [gpu.problem], spread=True, **resources)
    if not problem:
        return ()
    if device == "cuda":
        raise UsageError(f"{_UNUSABLE}. {problem}")
    workers.notice(f"{_UNUSABLE}, so the models will run on the CPU. {problem}")
    return (f"{_UNUSABLE}, so the models ran on the CPU. {problem}",)
