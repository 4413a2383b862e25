"""The memo of cuts: each recording's length, or where it is cut, so that a rerun opens no unchanged file.

The memo has a row for each recording. A run works with a row for each cut, as in ``CUTS``.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tables import positions_in, with_columns
from ttsray.plan.clips import numbered_rows
from ttsray.steps.segmenter import Cut
from ttsray.store import memos

CUT = pa.struct(zip(Cut._fields, [*[pa.float64()] * 2, *[pa.string()] * 3, pa.binary(), pa.int32()], strict=True))
CUTS = pa.schema([("row", pa.int32()), ("stamp", pa.string()), ("revision", pa.int8()), *CUT])
"""``row`` is the recording's place in its block. A recording's cuts follow one another, in order."""

_MEMO = pa.schema({"stamp": pa.string(), "scope": pa.string(), "cuts": pa.list_(CUT), "revision": pa.int8()})
_NOTED = pa.schema([("entry", pa.int64()), ("number", pa.int64()), *CUTS.remove(0)])
_ASKED = pa.schema({"block": pa.int32(), "row": pa.int32(), "audio_stamp": pa.string()})
_STALE_SHARE = 0.25


class Recalled(NamedTuple):
    tables: dict[int, str]
    """By block: the cuts of those of its recordings that the memo knows."""
    clips: int
    is_stale: bool
    """Whether much of the memo is of no use any more."""
    is_foreign: bool
    """Whether the memo is missing, or some of it was written by an earlier release or under other settings."""


def recall(
    database: Database, scratch: Scratch, out: str, scope: str, files: Sequence[str], blocks: Sequence[str]
) -> Recalled:
    entries = own_entries = 0

    def noted() -> Iterator[pa.Table]:
        nonlocal entries, own_entries
        for name in files:
            memo = memos.recall(out, name)
            if memo.schema == _MEMO:
                cuts = flattened(memo, np.arange(len(memo)))
                in_scope = pc.equal(memo["scope"], scope)
                own_entries += pc.sum(in_scope, min_count=0).as_py()
                entry = pc.add(cuts["row"].cast(pa.int64()), entries)
                numbered = with_columns(cuts, entry=entry, number=pa.array(np.arange(len(cuts))))
                yield numbered.filter(in_scope.take(cuts["row"]))
            entries += max(len(memo), 1)

    database.load("noted", _NOTED, noted())
    database.load("asked", _ASKED, numbered_rows(scratch, blocks, ["audio_stamp"]))
    database.create("firsts", "SELECT stamp AS audio_stamp, min(entry) AS entry FROM noted GROUP BY ALL")
    database.create("known", "SELECT block, row, entry FROM asked JOIN firsts USING (audio_stamp)")
    clips = database.create("cuts", "FROM known JOIN noted USING (entry)")
    used = database.value("SELECT count(DISTINCT entry) FROM known")
    groups = database.groups("block", "FROM cuts ORDER BY block, row, number")
    tables = {block: scratch.put(cuts.select(CUTS.names).cast(CUTS)) for block, cuts in groups}
    is_foreign = own_entries < entries
    return Recalled(tables, clips, is_foreign or used < (1 - _STALE_SHARE) * entries, is_foreign)


def flattened(recordings: pa.Table, rows: np.ndarray) -> pa.Table:
    """From ``stamp``, ``revision`` and a list of ``cuts`` for each of these rows of a block."""
    lists = recordings["cuts"].combine_chunks()
    parents, cuts = pc.list_parent_indices(lists), lists.flatten()
    own = [pa.array(rows, pa.int32()), recordings["stamp"], recordings["revision"]]
    return pa.table([*(column.take(parents) for column in own), *cuts.flatten()], schema=CUTS)


def note(out: str, scope: str, cuts: pa.Table, but: Collection[str]) -> None:
    """Add a file to the memo, without the recordings that were rejected for one of these reasons."""
    starts = np.flatnonzero(np.diff(cuts["row"].to_numpy(), prepend=-1))
    fields = [cuts[field.name].combine_chunks() for field in CUT]
    offsets = pa.array(np.append(starts, len(cuts)), pa.int32())
    lists = pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(CUT)))
    firsts = cuts.take(starts)
    memo = pa.table([firsts["stamp"], pa.repeat(scope, len(starts)), lists, firsts["revision"]], schema=_MEMO)
    is_first_of_stamp = positions_in(memo["stamp"], memo["stamp"]) == np.arange(len(memo))
    may_pass = pc.is_in(firsts["reason"], pa.array(list(but))).to_numpy()
    memos.note(out, memos.CUTS, memo.filter(is_first_of_stamp & ~may_pass))
