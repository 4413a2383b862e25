"""Divide the clips that lack something into batches: a few minutes of audio that need the same steps."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.plan.blocks import BLOCK, ROW, PlannedBlock, by_need, is_unhashed, shard_column, with_files
from ttsray.plan.clips import KNOWN_HASH
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.plan.tally import Need
from ttsray.recipes.section import MEASURES, SEGMENTER

HASH_ONLY: Need = frozenset({SEGMENTER, MEASURES})
"""The need of a clip that is only decoded, to learn its hash."""

NUMBER = "_number"
"""The column that counts the clips of all batches."""
NEED = "_need"
"""The column with the names of the sections to compute, between spaces."""
COPIED_BYTES = "_copied_bytes"
"""The column with about what a clip's other columns take, which are copied from stored shards."""

_MAX_CLIPS = 2000
_GROWING_WAVES = 9  # a wave is a batch for each actor, three times as long as the last


class Batch(NamedTuple):
    """It says where its clips are, and is small enough for the driver to hold them all."""

    block: int
    rows: range | np.ndarray
    """The clips' positions in that block of the plan."""
    first_number: int
    need: Need
    audio_s: float
    copied_bytes: float

    @property
    def clips(self) -> int:
        return len(self.rows)


class BatchSizes(NamedTuple):
    actors: int
    least_s: float
    most_s: float


def audio_to_decode_s(plan: Plan, spec: Spec, *, hash_only: bool) -> float:
    return sum(_work_s(block, spec, hash_only) for block in plan.blocks)


def make_batches(plan: Plan, spec: Spec, sizes: BatchSizes, scratch: Scratch, *, hash_only: bool) -> list[Batch]:
    """Clips stay in source order, which keeps the spans of one recording, and the members of one archive, together.

    With ``hash_only``, the batches hold the clips whose hash is not known.
    """
    row_bytes = [known.shard.bytes / max(known.shard.rows, 1) for known in plan.shards]
    bytes_by_shard = np.array([*row_bytes, 0])  # the last is for a clip that no shard has
    batches: list[Batch] = []
    number, before_s = 0, 0.0
    after_s = audio_to_decode_s(plan, spec, hash_only=hash_only)
    for index, block in enumerate(plan.blocks):
        if not _has_work(block, spec, hash_only):
            continue
        clips = block.read(scratch, ["duration_s"])
        durations_s = clips["duration_s"].fill_null(0).to_numpy()
        copied_bytes = bytes_by_shard[clips[shard_column(SEGMENTER)].to_numpy()]
        after_s -= _work_s(block, spec, hash_only)
        needs = [(HASH_ONLY, is_unhashed(clips))] if hash_only else by_need(clips, spec)
        for need, chosen in needs:
            if spec.is_quick(need):
                continue
            positions = np.flatnonzero(chosen)
            for part in split(durations_s[positions], sizes, before_s, after_s):
                rows = positions[part]
                audio_s, copied = float(durations_s[rows].sum()), float(copied_bytes[rows].sum())
                batches.append(Batch(index, _compact(rows), number, need, audio_s, copied))
                number += len(rows)
        before_s += _work_s(block, spec, hash_only)
    return batches


def starts_remote(plan: Plan, batches: Sequence[Batch], scratch: Scratch) -> bool:
    """Whether the first clip's audio lies in an object store."""
    if not batches:
        return False
    locations = plan.blocks[batches[0].block].read(scratch, ["audio"])["audio"]
    return storage.is_remote(locations[batches[0].rows[0]].as_py())


def split(durations_s: np.ndarray, sizes: BatchSizes, before_s: float = 0, after_s: float = 0) -> Iterator[slice]:
    """Batches start with one clip, for an early result, grow, and shrink again so that all actors end together.

    ``before_s`` and ``after_s`` are the work in the other blocks.
    """
    actors, least_s, most_s = sizes
    ends_s = np.cumsum(durations_s)
    is_early = before_s < actors * least_s
    start = 0
    for number in itertools.count(0 if is_early else _GROWING_WAVES * actors):
        if start == len(ends_s):
            return
        wave = number // actors
        done_s = ends_s[start] - durations_s[start]
        left_s = ends_s[-1] - done_s + after_s
        grown_s = least_s * 3 ** min(wave, _GROWING_WAVES)
        shrunk_s = max(least_s, left_s / (3 * actors))
        size_s = min(most_s, grown_s, shrunk_s)
        end = int(np.searchsorted(ends_s, done_s + size_s, side="right")) if wave else 0
        end = min(max(end, start + 1), start + _MAX_CLIPS)
        yield slice(start, end)
        start = end


class BatchReader:
    """Gives a batch's clips. It keeps the block that it read last, since the next batch most likely lies there too."""

    def __init__(self, plan: Plan, spec: Spec, scratch: Scratch) -> None:
        self._blocks, self._files, self._spec, self.scratch = plan.blocks, plan.files, spec, scratch
        self._last: tuple[int, pa.Table] | None = None

    def read(self, batch: Batch) -> pa.Table:
        if self._last is None or self._last[0] != batch.block:
            self._last = batch.block, self._blocks[batch.block].read(self.scratch)
        clips = with_files(self._last[1].take(np.asarray(batch.rows)), self._spec, self._files)
        own = {
            NUMBER: pa.array(batch.first_number + np.arange(batch.clips)),
            NEED: pa.repeat(" ".join(sorted(batch.need)), batch.clips),
            COPIED_BYTES: pa.repeat(batch.copied_bytes / batch.clips, batch.clips),
        }
        return with_columns(clips, **own)


def put_hashes(scratch: Scratch, clips: pa.Table, hashes: pa.ChunkedArray) -> list[tuple[int, str]]:
    """Leave these clips' hashes in the scratch space, as ``Planner.learn_hashes`` takes them."""
    table = pa.table({ROW: clips[ROW], KNOWN_HASH: hashes})
    blocks = clips[BLOCK].to_numpy()
    return [(block, scratch.put(table.filter(blocks == block))) for block in np.unique(blocks).tolist()]


def _costly_needs(block: PlannedBlock, spec: Spec) -> Sequence[Need]:
    return [need for need in block.tally.needs if not spec.is_quick(need)]


def _has_work(block: PlannedBlock, spec: Spec, hash_only: bool) -> bool:
    return bool(block.tally.unhashed if hash_only else _costly_needs(block, spec))


def _work_s(block: PlannedBlock, spec: Spec, hash_only: bool) -> float:
    if hash_only:
        return block.tally.unhashed_s
    return sum(block.tally.needs_s[need] for need in _costly_needs(block, spec))


def _compact(rows: np.ndarray) -> range | np.ndarray:
    are_neighbours = rows[-1] - rows[0] == len(rows) - 1
    return range(rows[0], rows[-1] + 1) if are_neighbours else rows.astype(np.int32)
