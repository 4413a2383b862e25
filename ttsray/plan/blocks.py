"""The plan for one block of clips: which are rejected, and where each section's values are stored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.rows import SOURCE_ROW
from ttsray.core.scratch import Scratch
from ttsray.core.tables import is_null, with_columns
from ttsray.plan.spec import Spec
from ttsray.plan.tally import Need, Tally
from ttsray.recipes.section import MEASURES

BLOCK, ROW = "_block", "_row"
"""Where a clip lies in the clip table. Together they give the sources' order."""
IS_CURRENT = "_is_current"
"""Whether a stored row is right in every column."""
HASH_KNOWN = "_hash_known"


def shard_column(section: str) -> str:
    """The column with the number of the shard that has a section's values for a clip, or -1."""
    return f"_shard_{section}"


def row_column(section: str) -> str:
    return f"_row_{section}"


def file_column(section: str) -> str:
    return f"_file_{section}"


class PlannedBlock(NamedTuple):
    number: int
    clips: str
    plan: str
    """A row for each clip, with ``reason``, ``detail`` and the columns that are named above."""
    tally: Tally

    def read(self, scratch: Scratch, columns: Sequence[str] | None = None) -> pa.Table:
        """The clips with their plan."""
        plan = scratch.get(self.plan)
        return with_columns(scratch.get(self.clips, columns), **dict(zip(plan.column_names, plan.columns, strict=True)))


def by_need(clips: pa.Table, spec: Spec) -> Iterator[tuple[Need, np.ndarray]]:
    """Each distinct need of the usable clips, with the clips that have it."""
    sections = spec.computed_in_order
    lacks = np.array([clips[shard_column(section)].to_numpy() < 0 for section in sections])
    left = is_null(clips["reason"]).copy() if "reason" in clips.column_names else np.ones(len(clips), bool)
    while left.any():
        pattern = lacks[:, left.argmax()]
        same = left & (lacks == pattern[:, None]).all(axis=0)
        yield frozenset(section for section, is_lacked in zip(sections, pattern, strict=True) if is_lacked), same
        left &= ~same


def is_unhashed(clips: pa.Table) -> np.ndarray:
    """The usable clips of whose samples nothing is known."""
    is_measured = clips[shard_column(MEASURES)].to_numpy() >= 0
    return is_null(clips["reason"]) & ~is_measured & ~clips[HASH_KNOWN].to_numpy()


def with_files(clips: pa.Table, spec: Spec, files: Sequence[str]) -> pa.Table:
    """The clips as a worker gets them: with the file name of each shard that they take values from."""
    for section in spec.computed_in_order:
        used, inverse = np.unique(clips[shard_column(section)].to_numpy(), return_inverse=True)
        names = pa.array([files[shard] if shard >= 0 else None for shard in used], pa.string())
        clips = with_columns(clips, **{file_column(section): names.take(inverse)})
    return clips.drop_columns(["source", "line", "reason", "detail", SOURCE_ROW, IS_CURRENT])
