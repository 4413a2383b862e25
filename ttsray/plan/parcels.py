"""The parcel: a few minutes of clips that need the same steps, and are computed together."""

import contextlib
import functools
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.plan.blocks import PlannedBlock, by_need, is_unhashed, shard_column, with_files
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.plan.tally import Need
from ttsray.recipes.section import MEASURES, SEGMENTER

LISTEN: Need = frozenset({SEGMENTER, MEASURES})
"""The need of a clip that is only decoded, to learn its hash."""

_MAX_CLIPS = 2000


class Ticket(NamedTuple):
    """Where a parcel's rows lie in the scratch space, and what is planned for them."""

    table: str
    part: int
    need: list[str]
    clips: int
    audio_s: float
    held_bytes: float
    """What the columns that are copied for them take."""
    may_wait: bool = False
    """The first parcels are written at once, for an early result."""


@dataclass
class Parcel:
    """It travels as a block of one row. Ray then neither merges nor splits it, so a retry gets the same clips."""

    ticket: Ticket
    rows: pa.Table
    encoded: int = 0
    spent_s: dict[str, float] = field(default_factory=dict)
    """By what was done with it, or ``waiting`` for the time that its actor stood idle before it came."""
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    """One for each clip that left ``rows`` as rejected."""
    heard: list[tuple[int, str]] = field(default_factory=list)
    """A block's number and a table, with the hashes of the clips that left because their values may be held."""
    notes: list[str] = field(default_factory=list)
    failure: tuple[int, str] | None = None
    """The exit status and message of an error that ends the run."""

    @property
    def name(self) -> str:
        return f"{self.ticket.table}-{self.ticket.part}"

    @property
    def need(self) -> list[str]:
        return self.ticket.need

    @property
    def work_s(self) -> float:
        return sum(self.spent_s.values()) - self.spent_s.get("waiting", 0)

    def spend(self, activity: str, seconds: float) -> None:
        self.spent_s[activity] = self.spent_s.get(activity, 0) + seconds

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Less what an inner block puts down to something else."""
        began_s = time.monotonic() - self.work_s
        yield
        self.spend(activity, time.monotonic() - self.work_s - began_s)

    def to_block(self) -> pa.Table:
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in self.rows]
        rows = pa.StructArray.from_arrays(columns, self.rows.column_names)
        header = {name: value for name, value in vars(self).items() if name != "rows"}
        return pa.table({"rows": pa.LargeListArray.from_arrays([0, len(rows)], rows), "header": [json.dumps(header)]})

    @classmethod
    def from_block(cls, block: pa.Table) -> "Parcel":
        header = json.loads(block["header"][0].as_py())
        header["ticket"] = Ticket(*header["ticket"])
        return cls(rows=pa.Table.from_struct_array(block["rows"][0].values), **header)


class Sizes(NamedTuple):
    actors: int
    least_s: float
    most_s: float


def split(durations_s: np.ndarray, sizes: Sizes, before_s: float = 0, after_s: float = 0) -> Iterator[slice]:
    """Parcels start with one clip, for an early result, grow, and shrink again so that all actors end together.

    ``before_s`` and ``after_s`` are the work in the other blocks.
    """
    (actors, least_s, most_s), ends_s, start = sizes, np.cumsum(durations_s), 0
    for number in itertools.count(0 if before_s < actors * least_s else 9 * actors):
        if start == len(ends_s):
            return
        done_s = ends_s[start] - durations_s[start]
        wave, left_s = number // actors, ends_s[-1] - done_s + after_s
        size_s = min(most_s, least_s * 3 ** min(wave, 9), max(least_s, left_s / (3 * actors)))
        end = int(np.searchsorted(ends_s, done_s + size_s, side="right")) if wave else 0
        end = min(max(end, start + 1), start + _MAX_CLIPS)
        yield slice(start, end)
        start = end


def make_parcels(plan: Plan, spec: Spec, sizes: Sizes, tasks: Tasks, *, listen: bool) -> list[Ticket]:
    """Clips stay in source order, which keeps the spans of one recording, and the members of one archive, together.

    With ``listen``, the parcels hold the clips whose hash is not known.
    """
    work = []
    for block in plan.blocks:
        tally, costly = block.tally, [need for need in block.tally.needs if not spec.is_quick(need)]
        if tally.unhashed if listen else costly:
            work.append((block, tally.unhashed_s if listen else sum(map(tally.needs_s.__getitem__, costly))))
    ends_s = np.cumsum([seconds for _, seconds in work])
    items = [(block, end_s - seconds, ends_s[-1] - end_s) for (block, seconds), end_s in zip(work, ends_s, strict=True)]
    row_bytes = np.array([*(held.shard.bytes / max(held.shard.rows, 1) for held in plan.shards), 0])
    pack = functools.partial(_pack, tasks.scratch, spec, sizes, plan.files, row_bytes, listen)
    tickets = (ticket for tickets in tasks.map(pack, items) for ticket in tickets)
    return [ticket._replace(may_wait=number >= 2 * sizes.actors) for number, ticket in enumerate(tickets)]


def _pack(
    scratch: Scratch,
    spec: Spec,
    sizes: Sizes,
    files: Sequence[str],
    row_bytes: np.ndarray,
    listen: bool,
    item: tuple[PlannedBlock, float, float],
) -> list[Ticket]:
    block, before_s, after_s = item
    clips, tickets = block.read(scratch), []
    for need, which in [(LISTEN, is_unhashed(clips))] if listen else by_need(clips, spec):
        if spec.is_quick(need):
            continue
        rows = with_files(clips.filter(which), spec, files)
        durations_s = rows["duration_s"].to_numpy()
        held_bytes = row_bytes[rows[shard_column(SEGMENTER)].to_numpy()]
        parts = list(split(durations_s, sizes, before_s, after_s))
        counts = [part.stop - part.start for part in parts]
        table = scratch.scatter(rows, np.repeat(np.arange(len(parts)), counts)).name
        tickets += [
            Ticket(table, number, sorted(need), count, float(durations_s[part].sum()), float(held_bytes[part].sum()))
            for number, (part, count) in enumerate(zip(parts, counts, strict=True))
        ]
    return tickets
