"""One run, in order: plan, compute what is missing, rewrite what changed, publish, audit."""

import contextlib
import functools
import time
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.plan.corrections.corrections import Corrections
from ttsray.plan.inventory import Inventory
from ttsray.plan.leaving import fill_attic
from ttsray.plan.merging import MergePlan, group_moving_rows
from ttsray.plan.naming import Naming
from ttsray.plan.places import Places
from ttsray.plan.plan import Plan, Planner
from ttsray.plan.spec import Spec
from ttsray.plan.tally import Need
from ttsray.recipes.graph import Graph
from ttsray.report import REPORT_NAME, has_current_report, write_report
from ttsray.report.coverage import coverage_lines
from ttsray.run import fit, guards, pt_files, read_once, summary
from ttsray.run.changes import count_changes
from ttsray.run.command import Command
from ttsray.run.cuts import Cuts
from ttsray.run.dataset_info import describe, write_rejected
from ttsray.run.find_clips import LocatedRows, find_clips, locate_rows
from ttsray.run.noise import no_native_noise
from ttsray.run.pipeline import Encoded, encode
from ttsray.run.pool import PoolRequest
from ttsray.run.progress import Progress
from ttsray.run.shards import rewrite
from ttsray.run.stages import StageConfig
from ttsray.run.workers import Workers
from ttsray.sources import Corpus
from ttsray.steps.step import FittedStep
from ttsray.store import attic, pt
from ttsray.store.dataset import INFO_NAME, StoredDataset
from ttsray.store.flags import flag_counts
from ttsray.store.suspects import suspects
from ttsray.store.workspace import REJECTED_NAME, Workspace

_MANY_ROWS = 30_000  # to rewrite: fewer are done before Ray could have started
_ROUNDS = 4  # one may only learn a clip's hash or language, and the next then computes what it still lacks


@dataclass(frozen=True)
class Options:
    command: Command
    request: PoolRequest
    pt: frozenset[str]
    allow_shrink: bool
    began: float

    @property
    def shard_bytes(self) -> int:
        return max(int(self.command.shard_mb * 1e6), 1)


class Run:
    def __init__(
        self,
        corpus: Corpus,
        corrections: Corrections,
        graph: Graph,
        options: Options,
        workspace: Workspace,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._options, self._workspace, self._workers, self._progress = options, workspace, workers, progress
        self._check_pt_folders(graph)
        progress.status("Looking at the audio files")
        naming = Naming.of(corpus.schema, graph, corpus.has_values)
        graph = fit.with_fitted_files(graph, workspace)
        self._spec = Spec.of(graph, naming, workers.scratch.folder, corrections.merges)
        rows = locate_rows(corpus, self._spec, corrections, workspace, workers)
        self._damage_reports = suspects(workspace.out)
        self._suspects = {name for names in self._damage_reports.values() for name in names}
        self._inventory = Inventory(workspace, workers.scratch, self._suspects)
        self._places = Places(workspace, corpus.places, options.command.audio_root)
        self._encoded = Encoded()
        ahead_s = self._encode_ahead(rows, corrections)
        self._cuts = Cuts(graph, rows.blocks, rows.likely_clips, workspace, workers, spread=ahead_s > 0)
        workers.expect(self._cuts.clips)
        self._clips = find_clips(rows, self._cuts.tables, self._spec, corrections, workspace, workers)
        self._planner = Planner(self._clips, self._inventory, self._places.shifts, workspace, workers)
        self._reading_s = self._elapsed_s() - self._cuts.cutting_s - ahead_s
        self._transcribe_advice = corpus.transcribe_advice

    def dry(self) -> summary.Summary:
        plan = self._planner.plan(self._spec)
        lost = guards.lost_recordings(plan, self._workspace, self._inventory)
        lines = summary.plan_lines(plan, self._spec, lost, len(self._inventory.damaged))
        lines += [f"The step {node.name} would first be fitted on a sample." for node in fit.unfitted(self._spec.graph)]
        lines += [f"{pt.FOLDERS[mode]}/ would be brought up to date." for mode in self._pt_modes()]
        lines += filter(None, [*self._notices(plan), self._refusal(plan)])
        return summary.summarise(plan.tally.counts(), plan.count(self._spec.encodes), self._elapsed_s(), lines)

    def carry_out(self) -> summary.Summary:
        plan = self._planner.plan(self._spec)
        read_audio = bool(plan.count(self._spec.reads_corpus))
        if self._must_hash_first(plan):
            plan = self._encode(plan, hash_only=True)
        self._check(plan)
        self._places.remember(but=self._planner.unsettled)
        self._cuts.tidy()
        if self._workspace.last and not self._workspace.published:
            self._progress.notice(f"{INFO_NAME} is missing. It is rebuilt from what is stored.")
        for shard in self._inventory.damaged:
            self._progress.notice(f"{shard.name} is damaged or missing. Its rows are made again.")

        plan = self._fit(plan)
        for _ in range(_ROUNDS):
            if plan.count(self._is_costly):
                plan = self._check(self._encode(plan, hash_only=False))
        if plan.count(self._is_costly):
            raise TtsrayError(f"What workers wrote to {self._workspace.out} cannot be read back. Check its storage.")
        self._progress.status("Writing the dataset")
        return self._publish(*self._rewrite(plan), read_audio)

    def _must_hash_first(self, plan: Plan) -> bool:
        """Whether clips that look new may be stored ones in another place. Only decoding them can tell."""
        if plan.losses.elsewhere:
            return False  # the run is refused in any case
        if plan.losses.unverified:
            return True
        new_clips = plan.tally.unhashed
        may_spare_the_models = plan.known_audio is not None and new_clips <= 2 * plan.unmatched_model_rows
        may_avert_a_refusal = self._refusal(plan) is not None
        return new_clips > 0 and (may_spare_the_models or may_avert_a_refusal)

    def _notices(self, plan: Plan) -> list[str]:
        graph = self._spec.graph
        whole_texts = graph.needs_text and not graph.splits
        return self._clips.notes + (summary.long_row_lines(plan.tally, self._transcribe_advice) if whole_texts else [])

    def _is_costly(self, need: Need) -> bool:
        return not self._spec.is_quick(need)

    def _stage_config(self) -> StageConfig:
        return StageConfig(self._workspace.out, self._workers.scratch, self._spec, self._options.shard_bytes)

    def _refusal(self, plan: Plan) -> str | None:
        if refusal := guards.elsewhere_refusal(plan, self._places) or self._clips.refusal:
            return refusal
        return None if self._options.allow_shrink else guards.shrink_refusal(plan, self._workspace, self._inventory)

    def _check(self, plan: Plan) -> Plan:
        problem = self._refusal(plan)
        if not problem and not plan.tally.kept:
            problem = "No row is usable. ttsray check shows how the sources were read."
            if self._workspace.published is None:
                write_rejected(plan, self._spec, self._workspace, self._workers, REJECTED_NAME)
        if problem:
            raise TtsrayError("\n".join([problem, *summary.rejection_lines(plan.tally), *self._notices(plan)]))
        return plan

    def _fit(self, plan: Plan) -> Plan:
        while unfitted := fit.unfitted(self._spec.graph):
            node = unfitted[0]
            role = node.part(FittedStep).fitted_role
            if published := self._workspace.published:
                made = node.outputs[0].name
                self._progress.notice(f"A new {role} is fitted, so the {made} in {published.location} will change.")
            self._workers.start()
            self._progress.status(f"Fitting the {role}")
            graph = fit.fit(self._stage_config(), node, plan, self._inventory, self._options.request, self._workers)
            self._spec = self._spec.with_graph(graph)
            plan = self._check(self._planner.plan(self._spec))
        return plan

    def _encode_ahead(self, rows: LocatedRows, corrections: Corrections) -> float:
        """As ``read_once`` tells. Returns the seconds that encoding took."""
        workspace, workers, graph = self._workspace, self._workers, self._spec.graph
        # The guards on stored rows, corrections and the sample for a fit all need the true lengths first.
        needs_headers = workspace.last or self._inventory.shards or corrections.edits or fit.unfitted(graph)
        if needs_headers or graph.splits or not workers.writes:
            return 0
        blocks, cuts = read_once.guess_cuts(graph, rows.blocks, workspace, workers)
        if not blocks:
            return 0
        clips = find_clips(rows._replace(blocks=blocks), cuts, self._spec, corrections, workspace, workers)
        plan = Planner(clips, self._inventory, {}, workspace, workers).plan(self._spec)
        if not plan.count(self._is_costly):
            return 0
        self._places.remember(but=())
        began_s = self._elapsed_s()
        encoded = self._compute(plan, replace(self._stage_config(), reads_headers=True), self._options.request)
        read_once.note_headers(graph, encoded.headers, len(blocks), workspace.out, workers)
        workers.scratch.drop([*plan.tables, *(block.clips for block in plan.blocks), *(table for (table,) in cuts)])
        self._progress.status("Looking at the audio files")
        return self._elapsed_s() - began_s

    def _encode(self, plan: Plan, *, hash_only: bool) -> Plan:
        encoded = self._compute(plan, self._stage_config(), None if hash_only else self._options.request)
        self._progress.status("Comparing with what is stored")
        self._planner.learn_hashes(encoded.hashes)
        return self._planner.plan(self._spec)

    def _compute(self, plan: Plan, config: StageConfig, request: PoolRequest | None) -> Encoded:
        # Beside so much work the other stages' tasks cost little, and the driver stays small.
        self._workers.is_large |= plan.count(self._is_costly) > self._workers.block_rows
        encoded = encode(config, plan, self._inventory, request, self._workers, self._progress)
        self._encoded.rows += encoded.rows
        self._encoded.notes |= encoded.notes
        self._encoded.spent_s.update(encoded.spent_s)
        return encoded

    def _rewrite(self, plan: Plan) -> tuple[Plan, list[int]]:
        """Also returns the numbers of the shards that make the dataset."""
        spec, scratch, inventory = self._spec, self._workers.scratch, self._inventory
        merge = MergePlan.of(plan, self._options.shard_bytes)
        kept = np.flatnonzero(merge.stays).tolist()
        any_rejected = False
        self._planner.forget_keys()
        group_rows = functools.partial(group_moving_rows, scratch, spec, merge, plan)
        groups = dict(self._workers.compare(group_rows)) if merge.rows else {}
        task = functools.partial(rewrite, self._workspace.out, scratch, spec)
        commits = self._workers.map(task, groups.values(), spread=merge.rows > (0 if spec.is_heavy else _MANY_ROWS))
        for group, commit in zip(groups, commits, strict=True):
            kept += range(len(inventory.shards), len(inventory.shards) + len(commit.shards))
            inventory.commit(commit)
            any_rejected |= bool(commit.verdicts)
            if not any_rejected:  # so that the disk never holds all rows twice
                inventory.discard([n for n, last in merge.used_up.items() if last <= group and n not in inventory.lost])
        scratch.drop(groups.values())
        return self._check(self._planner.plan(spec)) if any_rejected else plan, kept

    def _check_pt_folders(self, graph: Graph) -> None:
        if self._options.pt and all(column.role == "measure" for column in graph.columns.values()):
            raise UsageError("--pt has nothing to write: no step of the recipe makes a column to train on.")
        for mode in self._options.pt.difference(self._workspace.last.pt if self._workspace.last else []):
            folder = f"{self._workspace.out}/{pt.FOLDERS[mode]}"
            if any(storage.list_names(folder)):
                raise UsageError(f"{folder} holds files that this dataset did not write. Move them away.")

    def _pt_modes(self) -> list[str]:
        """A folder of ``.pt`` files is kept up to date for as long as it exists: a trainer would read a stale one."""
        before = self._workspace.last.pt if self._workspace.last else []
        still_there = (mode for mode in before if storage.is_folder(f"{self._workspace.out}/{pt.FOLDERS[mode]}"))
        return sorted(self._options.pt.union(still_there))

    def _publish(self, plan: Plan, kept: list[int], read_audio: bool) -> summary.Summary:
        workspace, workers, spec = self._workspace, self._workers, self._spec
        shards = [self._inventory.shards[number].shard for number in kept]
        rejected = write_rejected(plan, spec, workspace, workers)
        command = self._options.command.model_dump()
        info = describe(plan, shards, rejected, spec, workspace, self._clips, self._pt_modes(), command)
        self._planner.remember(plan, forgive=self._options.allow_shrink)
        workers.scratch.drop(table for block in plan.blocks for table in (block.clips, block.plan))

        changes = self._change_lines(StoredDataset(workspace.out, info))
        obsolete = self._fill_attic(kept)
        in_use = [file.reference for node in spec.graph.nodes.values() for file in node.files.values()]
        with workspace.publishing(info, keep=in_use) as (dataset, changed):
            workspace.delete(obsolete)
            workspace.delete([file.name for file in attic.older_than(attic.contents(workspace.out), attic.KEPT_DAYS)])
            audit, flags = self._audit(dataset, changed, read_audio)
            pt_lines = pt_files.sync(dataset, workspace, workers, spec.is_heavy, self._suspects)  # by the audit's flags
            workspace.delete(self._damage_reports)
            labelled = "speaker" in spec.graph.made_labels
            speakers = [workers.compare(functools.partial(summary.speaker_line, dataset))] if labelled else []
        lines = summary.finished_lines(plan.tally, dataset, self._encoded.rows, self._elapsed_s(), changed)
        lines[1:1] = [*changes, *summary.accounting_lines(info.counts, plan.tally), *speakers]
        lines += summary.language_lines(plan.tally.languages_s)
        lines += [*self._notices(plan), *audit, *pt_lines, *self._encoded.notes]
        lines += summary.time_lines(self._reading_s, self._encoded.spent_s, self._cuts.cutting_s)
        lines += summary.file_lines(dataset, flags)
        return summary.summarise(info.counts, self._encoded.rows, self._elapsed_s(), lines)

    def _fill_attic(self, kept: list[int]) -> list[str]:
        """Returns the attic's files that can go once the dataset is published."""
        known, lost = self._inventory.shards, self._inventory.lost
        in_attic = {number for number, shard in enumerate(known) if shard.place == "attic"}
        untouched = in_attic - self._planner.used
        leaving = set(range(len(known))).difference(kept, lost, untouched)
        obsolete = fill_attic(self._workspace.out, self._spec, known, kept, leaving, self._workers)
        return obsolete + [known[number].shard.name for number in in_attic & lost]

    def _change_lines(self, after: StoredDataset) -> list[str]:
        """While the shards of both states are there. Nobody knows which rows a damaged one held."""
        before = self._workspace.published
        if before is None or self._inventory.damaged or before.content_key == after.content_key:
            return []
        return summary.change_lines(self._workers.compare(functools.partial(count_changes, before, after)))

    def _audit(
        self, dataset: StoredDataset, changed: bool, read_audio: bool
    ) -> tuple[list[str], dict[str, int] | None]:
        """Lines for the summary, and the count of each flag. The dataset is committed, so no fault ends the run."""
        if not changed and has_current_report(dataset):
            with contextlib.suppress(pa.ArrowInvalid, OSError):  # damaged flags are written again
                return [], flag_counts(dataset)
        self._progress.status("Writing the report")
        try:
            lines = coverage_lines(dataset, self._spec.graph.limited, self._workers) if changed else []
            with no_native_noise():
                return lines, write_report(dataset, self._workers, read_audio=read_audio)
        except Exception as error:  # noqa: BLE001
            self._workspace.delete([REPORT_NAME])  # it may be of an older state; readers notice stale flags
            return [summary.audit_failure(dataset, error)], None

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._options.began
