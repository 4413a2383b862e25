"""A file fitted on the corpus, such as a codebook: made once from a seeded sample, then kept with the dataset."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.model_files import ModelFinder
from ttsray.core.tables import with_columns
from ttsray.execute.crashes import CrashGuard, read_each
from ttsray.execute.pipeline import pool_for
from ttsray.execute.pool import ACTOR_CPUS, Pool, Request
from ttsray.execute.stages import Job
from ttsray.execute.waves import clip_loader
from ttsray.execute.workers import Workers
from ttsray.plan.inventory import Holdings
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Layout
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import digest
from ttsray.steps.step import FittedPart
from ttsray.store.files import find_damage
from ttsray.store.workspace import FITTED, Commit, Verdict, Workspace, asset_name

_MAX_SAMPLE_CLIPS = 20_000


class _NothingToFitOn(Exception):
    pass


def unfitted_sections(layout: Layout) -> list[str]:
    return [section for section, resolved in layout.resolved.parts.items() if resolved.unfitted]


def with_fitted_files(layout: Layout, workspace: Workspace) -> Layout:
    """Take up the files that earlier runs fitted with the same settings and weights."""
    published = workspace.published.info.parts if workspace.published else {}
    recorded = {file.name: file for part in published.values() for file in part.assets.values()}
    for section in unfitted_sections(layout):
        part, name = _fitted(layout, section)
        if storage.stat(f"{workspace.out}/{name}") and not (
            name in recorded and find_damage(workspace.out, recorded[name])
        ):
            file = ModelFinder().file(f"{workspace.out}/{name}")
            layout = replace(layout, resolved=layout.resolved.with_file(section, part.fitted_role, file))
    return layout


def fit(job: Job, section: str, plan: Plan, holdings: Holdings, request: Request, workers: Workers) -> Layout:
    """If no clip of the sample can be used, they are rejected, and the layout comes back unfitted."""
    part, name = _fitted(job.layout, section)
    ids = plan.clips.select(["id"]).filter(plan.usable)
    draws = stamp(with_columns(ids, seed=pa.repeat(part.seed, len(ids))), ["id", "seed"])
    drawn = np.flatnonzero(plan.usable)[pc.sort_indices(draws)[:_MAX_SAMPLE_CLIPS]]
    sample = plan.rows(np.sort(drawn)).take(np.argsort(np.argsort(drawn)))
    pool = pool_for(job.layout, [section], replace(request, actors=1), workers)
    pool = replace(pool, threads=max(pool.threads - 1, 1))  # on every core, threads stall whenever Ray takes one
    task = functools.partial(_fit, job, section, pool)
    (data,) = workers.map(task, [sample], spread=True, num_cpus=ACTOR_CPUS, num_gpus=pool.gpus, max_calls=1)
    if not isinstance(data, bytes):
        holdings.commit(Commit(fingerprints={}, verdicts=data), sample)
        return job.layout
    storage.write_bytes(f"{job.out}/{name}", data)
    file = ModelFinder().file(f"{job.out}/{name}")
    return replace(job.layout, resolved=job.layout.resolved.with_file(section, part.fitted_role, file))


def _fitted(layout: Layout, section: str) -> tuple[FittedPart, str]:
    resolved = layout.resolved.parts[section]
    assert isinstance(resolved.part, FittedPart)
    key = digest(resolved.fingerprint(resolved.part.not_in_fit), layout.fingerprints["audio"])
    return resolved.part, asset_name(resolved.part.fitted_name, key, FITTED)


def _fit(job: Job, section: str, pool: Pool, sample: pa.Table) -> bytes | list[Verdict]:
    part, _ = _fitted(job.layout, section)
    load = clip_loader(job.layout, sample)

    rejected: dict[int, Rejection] = {}

    def waves(guard: CrashGuard) -> Iterator[np.ndarray]:
        total_s = 0.0
        for row in (row for rows in guard.batches(len(sample)) for row in rows):
            clip = read_each([row], load)[row]
            if isinstance(clip, Rejection):
                rejected[row] = clip  # the main pass records it, if there is one
                continue
            yield clip.wave
            if (total_s := total_s + clip.values["duration_s"]) >= part.fit_s:
                return
        if not total_s:
            raise _NothingToFitOn

    device, _ = pool.enter_device()
    with CrashGuard(f"{job.scratch}/fit-{section}") as guard:
        try:
            return part.fit(job.layout.resolved.parts[section].files, waves(guard), device)
        except _NothingToFitOn:
            stamps = sample["audio_stamp"].to_pylist()
            return [job.verdict(stamps[row], why.reason, why.detail) for row, why in (rejected | guard.crashed).items()]
