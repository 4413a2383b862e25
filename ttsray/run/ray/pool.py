"""Choose the actor pool from what Ray's cluster has, or can get."""

import functools
import operator
from dataclasses import replace

import ray

from ttsray.core.errors import UsageError
from ttsray.run import gpu
from ttsray.run.pool import ACTOR_CPUS, UNUSABLE_GPU, Machine, Pool, PoolRequest, size_pool
from ttsray.run.ray import private, tasks
from ttsray.run.workers import Workers


def gpus_in_reach(workers: Workers) -> bool:
    workers.start()
    return bool(ray.cluster_resources().get("GPU") or _ceiling(workers).get("GPU"))


def has_usable_gpu(request: PoolRequest, workers: Workers) -> bool:
    """It waits for a GPU that the cluster can get, and tries it. A dry run stores no choice, and only looks."""
    if not gpus_in_reach(workers):
        return False
    if not workers.writes:
        return True
    tasks.wait_for("GPU", workers.notice)
    return not _try_a_gpu(workers, request.device, request.gpus_per_actor)


def _ceiling(workers: Workers) -> dict[str, float]:
    return private.autoscaler_ceiling() if workers.on_cluster else {}


def choose_pool(request: PoolRequest, workers: Workers, model_bytes: int) -> Pool:
    """A cluster that has GPUs, or can get them, is meant to use them: the job waits for them."""
    has_gpus = gpus_in_reach(workers)
    if request.device == "cuda" and not has_gpus and (not workers.on_cluster or private.started_here()):
        raise UsageError("--device cuda was given, and this machine has no GPU. Give --device cpu, or an --address.")
    use_gpus = request.device == "cuda" or (request.device == "auto" and has_gpus)
    waited = use_gpus and not ray.cluster_resources().get("GPU")
    tasks.wait_for("GPU" if use_gpus else "CPU", workers.notice)
    notes = _try_a_gpu(workers, request.device, request.gpus_per_actor) if use_gpus else ()
    if notes:
        use_gpus = waited = False
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [Machine(has.get("CPU", 0), has.get("GPU", 0), has.get("memory", 0)) for has in alive]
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
        raise UsageError(f"{UNUSABLE_GPU}. {problem}")
    workers.notice(f"{UNUSABLE_GPU}, so the models will run on the CPU. {problem}")
    return (f"{UNUSABLE_GPU}, so the models ran on the CPU. {problem}",)
