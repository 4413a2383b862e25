"""Compare the clips that the sources want with what is held, and say what is left to do.

Clips stay in their blocks. Their keys meet those of the held rows in partitions: by the audio's stamp, then, if
anything is lacking or left over, by the audio's hash and by the recording's id. Answers go back to the blocks.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tasks import Tasks
from ttsray.plan import amend, keys, losses, matching
from ttsray.plan.blocks import Block, Need, Tally, plan_block
from ttsray.plan.inventory import Held, Inventory
from ttsray.plan.losses import Losses
from ttsray.plan.places import Shift
from ttsray.plan.spec import Spec
from ttsray.store import memos
from ttsray.store.workspace import Workspace


@dataclass(frozen=True)
class Clips:
    blocks: list[str]
    """In the sources' order. No recording is split between two."""
    count: int
    numbered: list[str | None]
    """The label of each number, for a recipe that numbers them."""
    assets: dict[str, bytes]
    """What the segmenter keeps with the dataset."""
    notes: list[str]


@dataclass(frozen=True)
class Plan:
    """Its tables in the scratch space last until the next plan is made."""

    blocks: list[Block]
    tally: Tally
    held: list[Held]
    losses: Losses
    unclaimed: int
    """Held rows with paid values that no clip has the stamp of."""
    known_audio: list[str]
    """For each partition, the index of the audio that models have met. Empty if there is none."""
    verdicts: list[str] | None
    """The tables that are to become the memo, or None if it is right as it is."""

    def count(self, test: Callable[[Need], bool]) -> int:
        """The clips that need something, and whose need passes the test."""
        return sum(rows for need, rows in self.tally.needs.items() if need and test(need))

    @property
    def files(self) -> list[str]:
        return [held.shard.name for held in self.held]


class Planner:
    def __init__(
        self, clips: Clips, inventory: Inventory, shifts: Mapping[str, Shift], workspace: Workspace, tasks: Tasks
    ) -> None:
        self._inventory, self._shifts, self._workspace, self._tasks = inventory, shifts, workspace, tasks
        self._blocks, self._numbered = list(clips.blocks), clips.numbered
        tasks.expect(max(clips.count, sum(held.shard.rows for held in inventory.held if held.place != "attic")))
        self._partitions = tasks.partitions(max(clips.count, sum(held.shard.rows for held in inventory.held)))
        self._sent_clips: dict[str, Parts] = {}
        self._sent_held: list[Parts] = []
        self._sent_shards: set[int] = set()
        self._sent_verdicts: list[Parts] = []
        self._unsent_memos, self._remembered = list(inventory.verdict_files), 0
        self._gone_files = memos.names(workspace.out, memos.GONE)
        self._last: list[str | Parts] = []
        self.used: set[int] = set()
        """The held shards that any plan took values from."""
        self.unsettled: set[str] = set()
        """As in ``Losses``, of any plan."""

    def plan(self, spec: Spec) -> Plan:
        plan = self._plan(spec)
        self.unsettled |= plan.losses.unsettled
        if sent := plan.losses.stand_ins:
            out = self._workspace.out
            numbers = sorted({int(number) for parts in sent for number in parts.receivers})
            stand_in = functools.partial(
                amend.with_stand_ins, self._scratch, out, spec, plan.files, self._numbered, sent
            )
            self._amend(numbers, self._tasks.map(stand_in, [plan.blocks[number] for number in numbers]))
            plan = self._plan(spec)
        self.used.update(plan.tally.homes, plan.tally.lenders)
        return plan

    def learn_hashes(self, heard: Iterable[tuple[int, str]]) -> None:
        """Take in tables from decoding tasks, each with the number of its block."""
        tables = defaultdict(list)
        for number, table in heard:
            tables[number].append(table)
        work = [(self._blocks[number], names) for number, names in tables.items()]
        self._amend(list(tables), self._tasks.map(functools.partial(amend.with_hashes, self._scratch), work))

    def forget_keys(self) -> None:
        """Free their space. They are sent again if another plan is made."""
        self._scratch.drop([*self._sent_clips.values(), *self._sent_held])
        self._sent_clips, self._sent_held, self._sent_shards = {}, [], set()

    def remember(self, plan: Plan, *, forgive: bool) -> None:
        """Bring the memos up to date. ``forgive`` starts the count of lost audio afresh."""
        if plan.verdicts is not None:
            self._replace(memos.VERDICTS, self._inventory.verdict_files, plan.verdicts)
        if forgive or plan.losses.gone_changed:
            self._replace(memos.GONE, self._gone_files, () if forgive else plan.losses.gone)

    @property
    def _scratch(self) -> Scratch:
        return self._tasks.scratch

    def _plan(self, spec: Spec) -> Plan:
        scratch, partitions = self._scratch, range(self._partitions)
        scratch.drop(self._last)
        offers = self._send(spec, attic=False)
        stamped, recognised = self._match_stamps(spec, offers, go_on=False), []
        lacking, has_orphans = any(one.lacking for one in stamped), any(one.orphans for one in stamped)
        if has_orphans or (lacking and len(self._inventory.held) > len(self._inventory.lost)):
            # Only now is it worth reading the attic, and sending every held row's hash to its partition.
            scratch.drop(table for one in stamped for table in (one.answers, one.verdicts))
            offers = self._send(spec, attic=lacking)
            stamped = self._match_stamps(spec, offers, go_on=True)
            has_orphans = any(one.orphans for one in stamped)
            match = functools.partial(matching.match_content, scratch, spec, offers, stamped)
            recognised = list(self._tasks.map(match, partitions))
            scratch.drop(table for one in stamped for table in (one.wanted, one.offered))

        answers = [one.answers for one in stamped], [one.answers for one in recognised]
        blocks = list(self._tasks.map(functools.partial(plan_block, scratch, spec, *answers), enumerate(self._blocks)))
        scratch.drop([*answers[0], *answers[1]])
        tally = Tally()
        for block in blocks:
            tally.add(block.tally)
            block.tally.current, block.tally.homes, block.tally.lenders = Counter(), Counter(), set()  # only sums count

        found = Losses()
        if has_orphans or self._gone_files:
            found = self._find_losses(blocks, [one.orphans for one in recognised], offers)
        verdicts, indexes = [one.verdicts for one in stamped], [one.known_audio for one in recognised]
        same = sum(one.verdicts_remembered for one in stamped) == self._remembered
        same &= not any(one.verdicts_new for one in stamped)
        self._last = [*(block.plan for block in blocks), *verdicts, *indexes, *found.gone, *found.stand_ins]
        known = indexes if (offers.is_paid & (offers.rank >= 0)).any() else []
        unclaimed = sum(one.unclaimed for one in stamped)
        return Plan(blocks, tally, list(self._inventory.held), found, unclaimed, known, None if same else verdicts)

    def _unsent(self, *, attic: bool) -> keys.Numbered:
        skipped = self._sent_shards | self._inventory.lost
        held = enumerate(self._inventory.held)
        return [(number, one) for number, one in held if number not in skipped and (attic or one.place != "attic")]

    def _send(self, spec: Spec, *, attic: bool) -> matching.Offers:
        """Send the keys that are new since the last plan to their partitions, all in one job."""
        scratch, out, count, call = self._scratch, self._workspace.out, self._partitions, functools.partial
        blocks = [block for block in enumerate(self._blocks) if block[1] not in self._sent_clips]
        shards = self._unsent(attic=attic)
        groups = list(keys.in_tasks(shards, self._tasks.partition_rows // 2))
        calls: list[Callable[[], Any]] = [call(keys.send_clips, scratch, spec, count, *block) for block in blocks]
        calls += [call(keys.send_held, scratch, out, spec, count, group) for group in groups]
        calls += [call(keys.send_remembered, scratch, out, count, name) for name in self._unsent_memos]
        calls += [call(keys.send_new_verdicts, scratch, count, name) for name in self._inventory.take_verdicts()]
        results = self._tasks.map(operator.call, calls)
        self._sent_clips |= {name: next(results) for _, name in blocks}
        for parts, damaged in (next(results) for _ in groups):
            self._sent_held.append(parts)
            self._inventory.lost.update(damaged)
        for sent, remembered in results:
            self._sent_verdicts += sent
            self._remembered += remembered
        self._sent_shards.update(number for number, _ in shards)
        self._unsent_memos = []
        return matching.Offers.of(self._inventory, spec, shifted=bool(self._shifts))

    def _match_stamps(self, spec: Spec, offers: matching.Offers, *, go_on: bool) -> list[matching.Stamped]:
        sent = matching.Sent([self._sent_clips[name] for name in self._blocks], self._sent_held, self._sent_verdicts)
        match = functools.partial(matching.match_stamps, self._scratch, spec, offers, sent, self._partitions * go_on)
        return list(self._tasks.map(match, range(self._partitions)))

    def _find_losses(self, blocks: list[Block], orphans: list[Parts], offers: matching.Offers) -> Losses:
        scratch, count, call = self._scratch, self._partitions, functools.partial
        calls = [call(losses.send_listed, scratch, self._shifts, count, block) for block in blocks]
        calls += [call(losses.send_gone, scratch, self._workspace.out, count, name) for name in self._gone_files]
        parts = list(self._tasks.map(operator.call, calls))
        sent = losses.Sent(parts[: len(blocks)], orphans, parts[len(blocks) :])
        published = np.array([held.place == "published" for held in self._inventory.held], bool)
        find = call(losses.find_losses, scratch, sent, published, offers)
        found = functools.reduce(Losses.plus, self._tasks.map(find, range(count)))
        scratch.drop([*parts, *orphans])
        return found

    def _amend(self, numbers: list[int], blocks: Iterable[str]) -> None:
        for number, block in zip(numbers, list(blocks), strict=True):
            self._scratch.drop(filter(None, [self._blocks[number], self._sent_clips.pop(self._blocks[number], None)]))
            self._blocks[number] = block

    def _replace(self, memo: str, files: list[str], tables: Iterable[str]) -> None:
        self._workspace.require_lock()
        list(self._tasks.map(functools.partial(_note, self._scratch, self._workspace.out, memo), tables))
        self._workspace.delete(files)


def _note(scratch: Scratch, out: str, memo: str, table: str) -> None:
    memos.note(out, memo, scratch.get(table))
