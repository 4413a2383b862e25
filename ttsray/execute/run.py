"""One run, in order: plan, compute what is missing, rewrite what changed, publish."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.execute import fit, pt_files, summary
from ttsray.execute.dataset_info import count, describe, rejected_rows
from ttsray.execute.find_clips import ClipFinder
from ttsray.execute.pipeline import Encoded, encode
from ttsray.execute.pool import Request
from ttsray.execute.progress import Progress
from ttsray.execute.shards import rewrite
from ttsray.execute.stages import Job
from ttsray.execute.workers import Workers
from ttsray.manifests import Corpus
from ttsray.plan.clips import label_clips
from ttsray.plan.inventory import Inventory
from ttsray.plan.plan import Plan, make_plan
from ttsray.plan.spec import Spec
from ttsray.recipes.graph import Graph
from ttsray.report import REPORT_NAME, write_report
from ttsray.steps.step import FittedStep
from ttsray.store import pt
from ttsray.store.dataset import Shard
from ttsray.store.files import parquet_bytes
from ttsray.store.select import FLAGS_NAME
from ttsray.store.suspects import suspects
from ttsray.store.workspace import REJECTED_NAME, Workspace

SHRINK_LIMIT = 0.1
_MANY_ROWS = 30_000  # to rewrite: fewer are done before Ray could have started


@dataclass(frozen=True)
class Options:
    request: Request
    pt: frozenset[str]
    shard_bytes: int
    allow_shrink: bool
    began: float


class Run:
    def __init__(
        self,
        corpus: Corpus,
        graph: Graph,
        carried: pa.Schema,
        options: Options,
        workspace: Workspace,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._options, self._workspace, self._workers, self._progress = options, workspace, workers, progress
        self._spec = Spec.of(fit.with_fitted_files(graph, workspace), carried, workers.scratch.folder)
        self._check_pt_folders()

        progress.status("Looking at the audio files")
        self._finder = ClipFinder(graph, workspace, workers)
        known = workspace.published.info.speakers if workspace.published else []
        self._clips, self._speakers = label_clips(self._finder.clips(corpus), graph, carried, known)
        pa.default_memory_pool().release_unused()
        self._inventory = Inventory(workspace, self._read_shards)

    def dry(self) -> summary.Summary:
        plan = self._plan()
        counts = count(plan)
        lines = summary.plan_lines(plan, self._spec, counts, self._lost_recordings(plan), len(self._inventory.damaged))
        lines += [f"The step {node.name} would first be fitted on a sample." for node in fit.unfitted(self._spec.graph)]
        lines += [f"{pt.FOLDERS[mode]}/ would be brought up to date." for mode in self._pt_modes()]
        lines += filter(None, [self._shrink_refusal(plan)])
        return summary.summarise(counts, int(plan.where(self._spec.encodes).sum()), self._elapsed_s(), lines)

    def carry_out(self) -> summary.Summary:
        plan, request = self._checked_plan(), self._options.request
        for shard in self._inventory.damaged:
            self._progress.notice(f"{shard.name} is damaged or missing. Its rows are made again.")
        while unfitted := fit.unfitted(self._spec.graph):
            node, role = unfitted[0], unfitted[0].part(FittedStep).fitted_role
            if published := self._workspace.published:
                made = node.outputs[0].name
                self._progress.notice(f"A new {role} is fitted, so the {made} in {published.location} will change.")
            self._workers.start()
            self._progress.status(f"Fitting the {role}")
            self._spec = self._spec.with_graph(
                fit.fit(self._job(), node, plan, self._inventory, request, self._workers)
            )
            plan = self._checked_plan()
        encoded, read_audio = Encoded(), bool(plan.where(self._spec.reads_corpus).any())
        if plan.where(lambda need: not self._spec.is_quick(need)).any():
            encoded = encode(self._job(), plan, self._inventory, request, self._workers, self._progress)
            plan = self._checked_plan()
        self._progress.status("Writing the dataset")
        plan, shards = self._rewrite(plan)
        return self._publish(plan, shards, encoded, read_audio)

    def _job(self) -> Job:
        return Job(self._workspace.out, self._workers.scratch.folder, self._spec)

    def _plan(self) -> Plan:
        return make_plan(self._clips, self._inventory, self._spec)

    def _read_shards(self, function: Callable[[Shard], Any], shards: Sequence[Shard]) -> Iterator[Any]:
        far = self._workers.on_cluster or storage.is_remote(self._workspace.out)
        return self._workers.map(function, shards, spread=far and len(shards) > 200)

    def _checked_plan(self) -> Plan:
        plan = self._plan()
        problem = self._shrink_refusal(plan)
        if not problem and not plan.usable.any():
            problem = "No row is usable. ttsray check shows how the sources were read."
            if self._workspace.published is None:
                storage.write_bytes(f"{self._workspace.out}/{REJECTED_NAME}", parquet_bytes(rejected_rows(plan)))
        if problem:
            raise TtsrayError("\n".join([problem, *summary.rejection_lines(plan, count(plan))]))
        return plan

    def _lost_recordings(self, plan: Plan) -> int:
        lost, published = plan.lost_recordings(), self._workspace.published
        if published and self._inventory.damaged:  # nobody knows which rows those held, so go by the number that remain
            return max(lost, published.info.counts.recordings_kept - count(plan).recordings_kept)
        return lost

    def _shrink_refusal(self, plan: Plan) -> str | None:
        if self._options.allow_shrink or self._workspace.published is None:
            return None
        lost, before = self._lost_recordings(plan), self._workspace.published.info.counts.recordings_kept
        if lost <= before * SHRINK_LIMIT:
            return None
        return (
            f"{lost:,} of the {before:,} rows in {self._workspace.out} would be lost, as when a disk is not mounted. "
            "The dataset is unchanged. If that is meant, add --allow-shrink."
        )

    def _rewrite(self, plan: Plan) -> tuple[Plan, list[Shard]]:
        assert all(self._spec.is_quick(plan.needs[need]) for need in np.unique(plan.need)), "every parcel came back"
        staying, groups = plan.to_rewrite(self._options.shard_bytes)
        shards = [held.shard for held in staying]
        rows = int(plan.usable.sum()) - sum(shard.rows for shard in shards)
        task = functools.partial(rewrite, self._workspace.out, self._spec, plan.needs)
        spread, any_rejected = rows > (0 if self._spec.is_heavy else _MANY_ROWS), False
        for commit, keys in self._workers.map(task, map(plan.rows, groups), spread=spread):
            self._inventory.commit(commit, keys)
            shards += commit.shards
            any_rejected |= bool(commit.verdicts)
        return self._checked_plan() if any_rejected else plan, shards

    def _check_pt_folders(self) -> None:
        if self._options.pt and all(column.role == "measure" for column in self._spec.graph.columns.values()):
            raise UsageError("--pt has nothing to write: no step of the recipe makes a column to train on.")
        for mode in self._options.pt.difference(self._workspace.published.info.pt if self._workspace.published else []):
            if any(storage.list_names(folder := f"{self._workspace.out}/{pt.FOLDERS[mode]}")):
                raise UsageError(f"{folder} holds files that this dataset did not write. Move them away.")

    def _pt_modes(self) -> list[str]:
        """A folder of ``.pt`` files is kept up to date for as long as it exists: a trainer would read a stale one."""
        before = self._workspace.published.info.pt if self._workspace.published else []
        still_there = (mode for mode in before if storage.is_folder(f"{self._workspace.out}/{pt.FOLDERS[mode]}"))
        return sorted(self._options.pt.union(still_there))

    def _publish(self, plan: Plan, shards: list[Shard], encoded: Encoded, read_audio: bool) -> summary.Summary:
        workspace, spec = self._workspace, self._spec
        info = describe(plan, shards, spec, workspace, self._speakers, self._pt_modes())
        self._inventory.remember_verdicts(spec, self._clips)
        self._finder.forget_unused()
        in_use = [file.reference for node in spec.graph.nodes.values() for file in node.files.values()]
        flags: dict[str, int] = {}
        with workspace.publishing(info, keep=in_use) as (dataset, changed):
            reported = [name for names in suspects(workspace.out).values() for name in names] if info.pt else []
            for notice in pt_files.sync(dataset, workspace, self._workers, spec.is_heavy, reported):
                self._progress.notice(notice)
            if changed or not all(storage.stat(f"{workspace.out}/{name}") for name in (REPORT_NAME, FLAGS_NAME)):
                self._progress.status("Writing the report")
                flags = write_report(dataset, self._workers, read_audio=read_audio)
        coverage = summary.coverage_lines(dataset, spec, self._workers) if changed else []
        details = [*coverage, *encoded.notes, *summary.file_lines(dataset, flags)]
        lines = summary.finished_lines(plan, dataset, encoded.rows, self._elapsed_s(), changed)
        return summary.summarise(info.counts, encoded.rows, self._elapsed_s(), lines + details)

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._options.began
