"""One run, step by step: plan, encode what is missing, rewrite what changed, publish."""

import functools
import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.rows import ROW_SCHEMA
from ttsray.execute import fit, pt_files, summary
from ttsray.execute.dataset_info import count, describe, rejected_rows
from ttsray.execute.find_clips import Survey
from ttsray.execute.pipeline import Encoded, encode
from ttsray.execute.pool import Request
from ttsray.execute.progress import Progress
from ttsray.execute.shards import assemble
from ttsray.execute.stages import Job
from ttsray.execute.workers import Workers
from ttsray.manifests import Corpus
from ttsray.plan.inventory import Holdings
from ttsray.plan.plan import Plan, make_plan, number_speakers, stamp_rows
from ttsray.plan.spec import Layout
from ttsray.recipes.graph import ResolvedRecipe
from ttsray.report import REPORT_NAME, write_report
from ttsray.steps.step import SpeakerIds
from ttsray.store import pt
from ttsray.store.dataset import Shard
from ttsray.store.files import parquet_bytes
from ttsray.store.select import FLAGS_NAME
from ttsray.store.workspace import REJECTED_NAME, Commit, Workspace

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
        recipe: ResolvedRecipe,
        options: Options,
        workspace: Workspace,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._options, self._workspace, self._workers, self._progress = options, workspace, workers, progress
        carried = pa.schema(field for field in corpus.rows.schema if field.name not in ROW_SCHEMA.names)
        self._layout = fit.with_fitted_files(Layout(recipe, carried), workspace)
        self._holds_audio = "waveform" in self._layout.schema.names
        self._check_pt_folders()

        progress.status("Looking at the audio files")
        self._survey = Survey(recipe.recipe, workspace, workers)
        clips = self._survey.clips(corpus)
        self._speakers: list[str | None] = []
        if recipe.sections(SpeakerIds):
            clips, self._speakers = number_speakers(
                clips, workspace.published.info.speakers if workspace.published else []
            )
        self._clips = stamp_rows(clips, carried)
        pa.default_memory_pool().release_unused()
        self._holdings = Holdings(workspace, workers)

    def dry(self) -> summary.Summary:
        plan = self._plan()
        counts = count(plan)
        lines = summary.plan_lines(plan, self._layout, counts, self._lost_recordings(plan), len(self._holdings.damaged))
        lines += [
            f"The {section} part would first be fitted on a sample." for section in fit.unfitted_sections(self._layout)
        ]
        lines += [f"{pt.FOLDERS[mode]}/ would be brought up to date." for mode in self._pt_modes()]
        lines += filter(None, [self._shrink_refusal(plan)])
        models = [self._layout.audio_sections.index(section) for section in self._layout.encoder_sections]
        to_encode = np.count_nonzero(plan.needs & sum(1 << bit for bit in models))
        return summary.summarise(counts, int(to_encode), self._elapsed_s(), lines)

    def carry_out(self) -> summary.Summary:
        plan = self._checked_plan()
        for shard in self._holdings.damaged:
            self._progress.notice(f"{shard.name} is damaged or missing. Its rows are made again.")
        while unfitted := fit.unfitted_sections(self._layout):
            if published := self._workspace.published:
                self._progress.notice(f"A new codebook is fitted, so the unit ids in {published.location} will change.")
            self._workers.start()
            self._progress.status("Fitting the codebook")
            self._layout = fit.fit(self._job(), unfitted[0], plan, self._holdings, self._options.request, self._workers)
            plan = self._checked_plan()
        encoded = Encoded()
        if read_audio := bool(plan.needs.any()):
            encoded = encode(self._job(), plan, self._holdings, self._options.request, self._workers, self._progress)
            plan = self._checked_plan()
        self._progress.status("Writing the dataset")
        plan, shards = self._rewrite(plan)
        return self._publish(plan, shards, encoded, read_audio)

    def _job(self) -> Job:
        return Job(self._workspace.out, self._workspace.scratch, self._layout)

    def _plan(self) -> Plan:
        return make_plan(self._clips, self._holdings, self._layout, self._workspace.scratch)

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
        if published and self._holdings.damaged:  # nobody knows which rows those held, so go by the number that remain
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
        assert not plan.needs.any(), "every unit came back"
        staying, groups = plan.to_rewrite(self._options.shard_bytes)
        shards = [held.shard for held in staying]
        rows = int(plan.usable.sum()) - sum(shard.rows for shard in shards)
        work = ((plan.rows(group), bool(plan.current[group].all())) for group in groups)
        task = functools.partial(_rewrite, self._workspace.out, self._layout)
        any_rejected = False
        for commit, keys in self._workers.map(task, work, spread=rows > (0 if self._holds_audio else _MANY_ROWS)):
            self._holdings.commit(commit, keys)
            shards += commit.shards
            any_rejected |= bool(commit.verdicts)
        return self._checked_plan() if any_rejected else plan, shards

    def _check_pt_folders(self) -> None:
        if self._options.pt and not set(pt.COLUMNS) & set(self._layout.schema.names):
            raise UsageError("--pt has nothing to write: the recipe has no speaker, speech or text part.")
        for mode in self._options.pt.difference(self._workspace.published.info.pt if self._workspace.published else []):
            if any(storage.list_names(folder := f"{self._workspace.out}/{pt.FOLDERS[mode]}")):
                raise UsageError(f"{folder} holds files that this dataset did not write. Move them away.")

    def _pt_modes(self) -> list[str]:
        """A folder of ``.pt`` files is kept up to date for as long as it exists: a trainer would read a stale one."""
        before = self._workspace.published.info.pt if self._workspace.published else []
        still_there = (mode for mode in before if storage.is_folder(f"{self._workspace.out}/{pt.FOLDERS[mode]}"))
        return sorted(self._options.pt.union(still_there))

    def _publish(self, plan: Plan, shards: list[Shard], encoded: Encoded, read_audio: bool) -> summary.Summary:
        workspace, layout = self._workspace, self._layout
        info = describe(plan, shards, layout, workspace, self._speakers, self._pt_modes())
        self._holdings.remember_verdicts(layout, self._clips)
        self._survey.forget_unused()
        in_use = [file.reference for part in layout.resolved.parts.values() for file in part.files.values()]
        flags: dict[str, int] = {}
        with workspace.publishing(info, keep=in_use) as (dataset, changed):
            for mode in info.pt:
                sync = pt_files.sync_clips if mode == "clips" else pt_files.sync_shards
                sync(dataset, workspace, self._workers, self._holds_audio)
            if changed or not all(storage.stat(f"{workspace.out}/{name}") for name in (REPORT_NAME, FLAGS_NAME)):
                self._progress.status("Writing the report")
                flags = write_report(dataset, read_audio=read_audio)
        coverage = summary.coverage_lines(dataset, layout) if changed else []
        details = [*coverage, *encoded.notes, *summary.file_lines(dataset, flags)]
        lines = summary.finished_lines(plan, dataset, encoded.rows, self._elapsed_s(), changed)
        return summary.summarise(info.counts, encoded.rows, self._elapsed_s(), lines + details)

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._options.began


def _rewrite(out: str, layout: Layout, work: tuple[pa.Table, bool]) -> tuple[Commit, pa.Table]:
    rows, text_is_current = work
    return assemble(out, layout, rows, fresh=[], held_text=text_is_current)
