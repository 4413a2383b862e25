"""Which shards stay as they are, and which groups of clips each make a new one. Only quick steps may be left."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tables import is_null
from ttsray.plan.blocks import BLOCK, IS_CURRENT, ROW, PlannedBlock, row_column, shard_column, with_files
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.recipes.section import SEGMENTER

_GROUP = "_group"
_ALWAYS_MERGED_BYTES = 1_000_000
_ALWAYS_MERGED_SHARE = 0.005


@dataclass(frozen=True)
class MergePlan:
    """Rows that move are laid end to end, shard after shard, and cut every ``shard_bytes``. So each old shard is read
    about once. The arrays have an entry per known shard."""

    stays: np.ndarray
    starts: np.ndarray
    row_bytes: np.ndarray
    shard_bytes: int
    rows: int
    """How many move."""
    used_up: dict[int, int]
    """For staged shards that nothing else needs: the last group with rows of theirs."""

    @classmethod
    def of(cls, plan: Plan, shard_bytes: int) -> "MergePlan":
        tally = plan.tally
        numbers = range(len(plan.shards))
        rows = np.array([known.shard.rows for known in plan.shards], np.int64)
        sizes = np.array([known.shard.bytes for known in plan.shards], np.int64)
        staged = np.array([known.place == "staged" for known in plan.shards], bool)
        in_use = np.array([tally.clips_by_shard[number] for number in numbers], np.int64)
        current = np.array([tally.current_by_shard[number] for number in numbers], np.int64)
        whole = current == np.maximum(rows, 1)  # every row is wanted as it is
        loose_bytes = sizes * (in_use - whole * rows) / np.maximum(rows, 1)
        stays = whole & ~_small_to_merge(sizes, whole, staged, loose_bytes.sum(), shard_bytes)

        moving = in_use - stays * rows
        spans = sizes * moving / np.maximum(rows, 1)
        starts = np.cumsum(spans) - spans
        last = ((starts + spans) // shard_bytes).astype(int)
        merged = np.flatnonzero(staged & whole & ~stays).tolist()
        used_up = {number: int(last[number]) for number in merged if number not in tally.shared_shards}
        return cls(stays, starts, spans / np.maximum(rows, 1), shard_bytes, int(moving.sum()), used_up)


def group_moving_rows(
    scratch: Scratch, spec: Spec, merge: MergePlan, plan: Plan, database: Database
) -> list[tuple[int, str]]:
    """For each new shard, its group's number and a table of its clips."""
    blocks = (_moving_rows(scratch, spec, merge, plan.files, block) for block in plan.blocks)
    groups = database.regroup(filter(None, blocks), by=_GROUP, order=[BLOCK, ROW])
    return [(group, scratch.put(clips.drop_columns(_GROUP))) for group, clips in groups]


def _moving_rows(
    scratch: Scratch, spec: Spec, merge: MergePlan, files: Sequence[str], block: PlannedBlock
) -> pa.Table | None:
    plan = scratch.get(block.plan)
    shards, rows = plan[shard_column(SEGMENTER)].to_numpy(), plan[row_column(SEGMENTER)].to_numpy()
    stays = plan[IS_CURRENT].to_numpy() & merge.stays[shards]
    moves = is_null(plan["reason"]) & ~stays
    if not moves.any():
        return None
    shards, rows = shards[moves], rows[moves]
    groups = (merge.starts[shards] + rows * merge.row_bytes[shards]) // merge.shard_bytes
    clips = with_files(block.read(scratch).filter(moves), spec, files)
    return clips.append_column(_GROUP, pa.array(groups.astype(np.int64)))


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
    if not total:
        return np.zeros_like(merged)
    for number in sorted(np.flatnonzero(small & ~staged), key=lambda number: sizes[number]):
        if sizes[number] <= max(cheap, 2 * total):
            merged[number] = True
            total += sizes[number]
    return merged if loose_bytes or merged.sum() > 1 else np.zeros_like(merged)
