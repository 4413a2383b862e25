"""Compare the clips that the sources want with what is stored, and say what is left to do."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.plan import amend, known_audio, matching
from ttsray.plan.block_plans import plan_blocks
from ttsray.plan.blocks import PlannedBlock
from ttsray.plan.clips import ClipTable
from ttsray.plan.inventory import Inventory, KnownShard
from ttsray.plan.languages import LanguageFinder
from ttsray.plan.losses import Losses, find_losses
from ttsray.plan.places import Shift
from ttsray.plan.preference import Preference
from ttsray.plan.spec import Spec
from ttsray.plan.stored_keys import StoredKeys
from ttsray.plan.tally import Need, Tally
from ttsray.plan.verdicts import Verdicts
from ttsray.store import memos
from ttsray.store.workspace import Workspace


@dataclass(frozen=True)
class Plan:
    """Its tables in the scratch space last until the next plan is made."""

    blocks: list[PlannedBlock]
    tally: Tally
    shards: list[KnownShard]
    losses: Losses
    unmatched_model_rows: int
    """Stored rows with a model's values, whose audio file no clip has."""
    known_audio: str | None
    """The index of the audio that models have met, if there is any and some clip could use it."""
    verdicts: list[str] | None
    """The tables that are to become the memo, or None if it is right as it is."""

    def count(self, test: Callable[[Need], bool]) -> int:
        """The clips that need something, and whose need passes the test."""
        return sum(rows for need, rows in self.tally.needs.items() if need and test(need))

    @property
    def files(self) -> list[str]:
        return [known.shard.name for known in self.shards]

    @property
    def tables(self) -> list[str]:
        tables = [block.plan for block in self.blocks]
        tables += self.verdicts or []
        tables += [self.known_audio] if self.known_audio else []
        tables += self.losses.gone
        return tables + [table for _, table in self.losses.stand_ins]


@dataclass(frozen=True)
class _Comparison:
    """All that the queries need. It travels to the task that runs them."""

    spec: Spec
    blocks: list[str]
    shards: list[KnownShard]
    lost: set[int]
    keys: StoredKeys
    verdicts: Verdicts
    shifts: Mapping[str, Shift]
    gone_files: list[str]

    def __call__(self, database: Database) -> tuple[Plan, StoredKeys]:
        spec, scratch = self.spec, self.keys.scratch
        verdicts = self.verdicts.apply(database, spec, self.blocks)
        matching.load_clips(database, scratch, spec, self.blocks)

        self._read_keys(attic=False)
        preference = self._preference()
        is_lacking = matching.match_stamps(database, spec, self.keys, preference)
        if is_lacking and self._read_keys(attic=True):  # only now is the attic worth reading
            preference = self._preference()
            matching.match_stamps(database, spec, self.keys, preference)
        unmatched_model_rows = database.value("SELECT count(*) FROM unmatched WHERE has_model_values")

        # The attic's rows have left already. They count only where a source's folder has changed.
        leaving = database.create("leaving", "FROM unmatched WHERE $all OR NOT in_attic", all=bool(self.shifts))
        index = None
        if leaving or (is_lacking and preference.any_sound):
            matching.match_content(database, spec)
            index = known_audio.write_index(database, scratch) if preference.any_model_values else None
        blocks, tally = plan_blocks(database, scratch, spec, self.blocks, preference)

        losses = Losses()
        if leaving or self.gone_files:
            has_clip = "audio_hash IN (FROM hashes) IS TRUE" if leaving else "false"
            database.create("leaving", f"SELECT *, {has_clip} AS has_clip FROM leaving")
            losses = find_losses(database, scratch, self.keys.out, spec, blocks, self.shifts, self.gone_files)
        return Plan(blocks, tally, self.shards, losses, unmatched_model_rows, index, verdicts), self.keys

    def _read_keys(self, *, attic: bool) -> bool:
        numbers = [number for number, known in enumerate(self.shards) if (known.place == "attic") == attic]
        return self.keys.read(self.spec, self.shards, [number for number in numbers if number not in self.lost])

    def _preference(self) -> Preference:
        return Preference(self.shards, self.lost | self.keys.damaged, self.spec)


class Planner:
    def __init__(
        self, clips: ClipTable, inventory: Inventory, shifts: Mapping[str, Shift], workspace: Workspace, tasks: Tasks
    ) -> None:
        self._inventory, self._shifts, self._workspace, self._tasks = inventory, shifts, workspace, tasks
        self._blocks, self._numbered = list(clips.blocks), clips.numbered
        stored_rows = sum(known.shard.rows for known in inventory.shards if known.place != "attic")
        tasks.expect(max(clips.count, stored_rows))
        self._keys = StoredKeys(tasks.scratch, workspace.out)
        self._gone_files = memos.names(workspace.out, memos.GONE)
        self._languages = LanguageFinder(inventory, clips.numbered, workspace.out, tasks)
        self._last: Plan | None = None
        self.used: set[int] = set()
        """The shards that any plan took values from."""
        self.unsettled: set[str] = set()
        """As in ``Losses``, of any plan."""

    def plan(self, spec: Spec) -> Plan:
        plan = self._compare(spec)
        self.unsettled |= plan.losses.unsettled
        if plan.losses.stand_ins:
            out = self._workspace.out
            stand_in = functools.partial(amend.with_stand_ins, self._scratch, out, spec, plan.files, self._numbered)
            work = [(plan.blocks[number], table) for number, table in plan.losses.stand_ins]
            self._replace_blocks([block.number for block, _ in work], self._tasks.map(stand_in, work))
            plan = self._compare(spec)
        self.used.update(plan.tally.clips_by_shard, plan.tally.shared_shards)
        return plan

    def learn_hashes(self, hashes: Iterable[tuple[int, str]]) -> None:
        """Take in tables from decoding tasks, each with the number of its block."""
        tables = defaultdict(list)
        for number, table in hashes:
            tables[number].append(table)
        work = [(self._blocks[number], names) for number, names in tables.items()]
        self._replace_blocks(list(tables), self._tasks.map(functools.partial(amend.with_hashes, self._scratch), work))

    def forget_keys(self) -> None:
        """Free their space. They are read again if another plan is made."""
        self._scratch.drop(self._keys.tables)
        self._keys = StoredKeys(self._scratch, self._workspace.out)

    def remember(self, plan: Plan, *, forgive: bool) -> None:
        """Bring the memos up to date. ``forgive`` starts the count of lost audio afresh."""
        if plan.verdicts is not None:
            self._replace_memo(memos.VERDICTS, self._inventory.verdict_files, plan.verdicts)
        guesses = self._languages.rejected_guesses(plan.blocks)
        if guesses is not None:
            self._replace_memo(memos.LANGUAGES, memos.names(self._workspace.out, memos.LANGUAGES), guesses)
        if forgive or plan.losses.gone_changed:
            self._replace_memo(memos.GONE, self._gone_files, () if forgive else plan.losses.gone)

    @property
    def _scratch(self) -> Scratch:
        return self._tasks.scratch

    def _compare(self, spec: Spec) -> Plan:
        inventory = self._inventory
        self._scratch.drop(self._last.tables if self._last else ())
        with_languages = self._languages.changed_blocks(spec, self._blocks)
        self._replace_blocks(list(with_languages), with_languages.values())
        verdicts = Verdicts(self._scratch, self._workspace.out, inventory.verdict_files, inventory.new_verdicts())
        comparison = _Comparison(
            spec,
            self._blocks,
            list(inventory.shards),
            inventory.lost,
            self._keys,
            verdicts,
            self._shifts,
            self._gone_files,
        )
        self._last, self._keys = self._tasks.compare(comparison)
        inventory.lost.update(self._keys.damaged)
        return self._last

    def _replace_blocks(self, numbers: Sequence[int], blocks: Iterable[str]) -> None:
        for number, block in zip(numbers, list(blocks), strict=True):
            self._scratch.drop([self._blocks[number]])
            self._blocks[number] = block

    def _replace_memo(self, memo: str, files: list[str], tables: Iterable[str]) -> None:
        self._workspace.require_lock()
        for table in tables:
            memos.note(self._workspace.out, memo, self._scratch.get(table))
        self._workspace.delete(files)
