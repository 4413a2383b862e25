"""A file fitted on the corpus, such as a codebook: made once from a seeded sample, then kept with the dataset."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.digest import digest
from ttsray.core.errors import Rejection
from ttsray.core.model_files import ModelFinder
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.core.threads import in_threads
from ttsray.plan.blocks import PlannedBlock
from ttsray.plan.inventory import Inventory
from ttsray.plan.plan import Plan
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import Graph
from ttsray.recipes.node import Node
from ttsray.recipes.section import SEGMENTER
from ttsray.run import gpu
from ttsray.run.crashes import CrashGuard, read_each
from ttsray.run.pipeline import pool_for
from ttsray.run.pool import ACTOR_CPUS, Pool, PoolRequest
from ttsray.run.reading import ClipReader, rejected_by
from ttsray.run.stages import StageConfig
from ttsray.run.workers import Workers
from ttsray.steps.step import FittedStep
from ttsray.store.dataset import damage_in
from ttsray.store.journal import Commit, Verdict
from ttsray.store.workspace import FITTED, Workspace, asset_name

_MAX_SAMPLE_CLIPS = 20_000


class _NothingToFitOn(BaseException):
    """It passes through the step's own code, and is no fault of that."""


def unfitted(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes.values() if node.unfitted]


def with_fitted_files(graph: Graph, workspace: Workspace) -> Graph:
    """Take up the files that earlier runs fitted with the same settings and weights."""
    published = workspace.last.parts if workspace.last else {}
    recorded = {file.name: file for part in published.values() for file in part.assets.values()}
    for node in unfitted(graph):
        name = _stored_name(graph, node)
        location = f"{workspace.out}/{name}"
        is_damaged = name in recorded and damage_in(workspace.out, recorded[name])
        if storage.stat(location) and not is_damaged:
            graph = _with_file(graph, node, location)
    return graph


def fit(
    config: StageConfig, node: Node, plan: Plan, inventory: Inventory, request: PoolRequest, workers: Workers
) -> Graph:
    """If no clip of the sample can be used, they are rejected, and the graph comes back unfitted."""
    graph = config.spec.graph
    share = 1.2 * _MAX_SAMPLE_CLIPS / plan.tally.kept
    sample = list(workers.map(functools.partial(_draw, config.scratch, node.part(FittedStep).seed, share), plan.blocks))
    pool = pool_for([node], replace(request, actors=1), workers)
    pool = replace(pool, threads=max(pool.threads - 1, 1))  # on every core, threads stall whenever Ray takes one
    task = functools.partial(_fit, config, node, pool)
    (data,) = workers.map(task, [sample], spread=True, num_cpus=ACTOR_CPUS, num_gpus=pool.gpus or None, max_calls=1)
    if not isinstance(data, bytes):
        inventory.commit(Commit(fingerprints={}, verdicts=data))
        return graph
    location = f"{config.out}/{_stored_name(graph, node)}"
    storage.write_bytes(location, data)
    return _with_file(graph, node, location)


def _stored_name(graph: Graph, node: Node) -> str:
    step = node.part(FittedStep)
    key = digest(node.own_fingerprint(step.not_in_fit), graph.fingerprints[SEGMENTER])
    return asset_name(step.fitted_name, key, FITTED)


def _with_file(graph: Graph, node: Node, location: str) -> Graph:
    fitted = {node.part(FittedStep).fitted_role: ModelFinder().file(location)}
    return graph.with_node(node.with_files({**node.files, **fitted}))


def _draw(scratch: Scratch, seed: int, share: float, block: PlannedBlock) -> str:
    """The usable clips whose draws lie in the lowest share. A little more than the sample's share holds all of it."""
    clips = block.read(scratch)
    draws = stamp(with_columns(clips, seed=pa.repeat(seed, len(clips))), ["id", "seed"])
    low = pc.less_equal(pc.utf8_slice_codeunits(draws, 0, 12), f"{int(min(share, 1) * 0xFFFF_FFFF_FFFF):012x}")
    return scratch.put(with_columns(clips, _draw=draws).filter(pc.and_(low, clips["reason"].is_null())))


def _fit(config: StageConfig, node: Node, pool: Pool, drawn: list[str]) -> bytes | list[Verdict]:
    sample = pa.concat_tables(in_threads(config.scratch.get, drawn, config.scratch.folder))
    sample = sample.sort_by("_draw").slice(0, _MAX_SAMPLE_CLIPS)
    step, reader = node.part(FittedStep), ClipReader(config.spec.graph, sample, [node])
    rejected: dict[int, Rejection] = {}

    def waves(guard: CrashGuard) -> Iterator[np.ndarray]:
        total_s = 0.0
        for row in itertools.chain.from_iterable(guard.batches(len(sample))):
            clip = read_each([row], reader.read, "")[row]
            if isinstance(clip, Rejection):
                rejected[row] = clip  # the main pass records it, if there is one
                continue
            signals, values = clip
            yield signals[node.signals[0]]
            total_s += values["duration_s"]
            if total_s >= step.fit_s:
                return
        if not total_s:
            raise _NothingToFitOn

    device, _ = pool.enter_device()
    with CrashGuard(f"{config.scratch.folder}/fit-{node.name}") as guard:
        try:
            with node.section.answering("failed to fit"), gpu.explaining_faults():
                return step.fit(node.files, waves(guard), device)
        except _NothingToFitOn:
            faults = (rejected | guard.crashed).items()
            return [config.spec.verdict(sample.slice(row, 1), why, rejected_by(why)) for row, why in faults]
