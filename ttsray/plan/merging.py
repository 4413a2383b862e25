"""Which shards stay as they are, and which groups of clips each make a new one. Only quick steps may be left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ttsray.core.scratch import Parts, Scratch, row_of, table_of
from ttsray.core.tables import is_null
from ttsray.plan.blocks import Block, with_files
from ttsray.plan.matching import held_in
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.recipes.section import SEGMENTER

_ALWAYS_MERGED_BYTES = 1_000_000
_ALWAYS_MERGED_SHARE = 0.005


@dataclass(frozen=True)
class Merge:
    """Rows that move are laid end to end, shard after shard, and cut every ``shard_bytes``. So each old shard is read
    about once. The arrays have an entry per held shard."""

    stays: np.ndarray
    starts: np.ndarray
    row_bytes: np.ndarray
    shard_bytes: int
    rows: int
    """How many move."""
    used_up: dict[int, int]
    """For staged shards that nothing else needs: the last group with rows of theirs."""

    @classmethod
    def of(cls, plan: Plan, shard_bytes: int) -> "Merge":
        held, tally, numbers = plan.held, plan.tally, range(len(plan.held))
        rows, sizes = (np.array([getattr(one.shard, name) for one in held], np.int64) for name in ("rows", "bytes"))
        homes = np.array([tally.homes[number] for number in numbers], np.int64)
        whole = np.array([tally.current[number] for number in numbers], np.int64) == np.maximum(rows, 1)
        staged = np.array([one.place == "staged" for one in held], bool)
        loose_bytes = sizes * (homes - whole * rows) / np.maximum(rows, 1)
        stays = whole & ~_small_to_merge(sizes, whole, staged, loose_bytes.sum(), shard_bytes)

        moving = homes - stays * rows
        spans = sizes * moving / np.maximum(rows, 1)
        starts = np.cumsum(spans) - spans
        last = ((starts + spans) // shard_bytes).astype(int)
        used_up = {int(n): int(last[n]) for n in np.flatnonzero(staged & whole & ~stays) if n not in tally.lenders}
        return cls(stays, starts, spans / np.maximum(rows, 1), shard_bytes, int(moving.sum()), used_up)


def send_to_groups(scratch: Scratch, spec: Spec, merge: Merge, files: Sequence[str], block: Block) -> Parts:
    plan = scratch.get(block.plan)
    homes = plan[held_in(SEGMENTER)].to_numpy()
    moves = is_null(plan["reason"]) & ~(plan["current"].to_numpy() & merge.stays[table_of(homes)])
    if not moves.any():
        return scratch.scatter(plan.slice(0, 0), np.zeros(0, int))
    shards, rows = table_of(homes[moves]), row_of(homes[moves])
    groups = (merge.starts[shards] + rows * merge.row_bytes[shards]) // merge.shard_bytes
    return scratch.scatter(with_files(block.read(scratch).filter(moves), spec, files), groups.astype(int))


def _small_to_merge(
    sizes: np.ndarray, whole: np.ndarray, staged: np.ndarray, loose_bytes: float, shard_bytes: int
) -> np.ndarray:
    """New small shards are merged. An older one joins if it is at most twice their size, or costs next to nothing.

    So a small change writes little, and the small shards that remain at least double in size from one to the next.
    """
    small = whole & (sizes < shard_bytes // 4)
    merged = small & staged
    total = loose_bytes + sizes[merged].sum()
    cheap = max(_ALWAYS_MERGED_BYTES, sizes[whole].sum() * _ALWAYS_MERGED_SHARE)
    for number in sorted(np.flatnonzero(small & ~staged), key=lambda number: sizes[number]) if total else ():
        if sizes[number] <= max(cheap, 2 * total):
            merged[number] = True
            total += sizes[number]
    return merged if loose_bytes or merged.sum() > 1 else np.zeros_like(merged)
