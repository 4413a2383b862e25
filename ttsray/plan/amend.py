"""Change a block of clips by what a run has learned since it was made. Each function returns the new block."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import LABELS
from ttsray.core.scratch import Scratch
from ttsray.core.tables import positions_in, take_or_null, with_columns
from ttsray.plan.blocks import ROW, PlannedBlock
from ttsray.plan.clips import KNOWN_HASH, READ_FAULT, label_clips
from ttsray.plan.spec import Spec
from ttsray.store.files import read_stored


def with_hashes(scratch: Scratch, work: tuple[str, list[str]]) -> str:
    """Takes a block, and tables of ``ROW`` and ``KNOWN_HASH`` from the tasks that decoded some of its clips."""
    block, tables = work
    clips, hashes = scratch.get(block), pa.concat_tables(map(scratch.get, tables))
    found = positions_in(pa.array(np.arange(len(clips), dtype=np.int32)), hashes[ROW])
    known = pc.coalesce(take_or_null(hashes[KNOWN_HASH], found), clips[KNOWN_HASH])
    return scratch.put(with_columns(clips, **{KNOWN_HASH: known}))


def with_stand_ins(
    scratch: Scratch,
    out: str,
    spec: Spec,
    files: Sequence[str],
    numbered: list[str | None],
    work: tuple[PlannedBlock, str],
) -> str:
    """Put the published rows in the place of clips whose audio cannot be read just now.

    They keep their stored transcripts too: the file may have been replaced, and nobody can tell.
    """
    block, stand_ins = work
    clips, pairs = scratch.get(block.clips), scratch.get(stand_ins)
    faults = scratch.get(block.plan, ["detail"])["detail"]
    rows, shards, stored_rows = (pairs[name].to_numpy() for name in ("row", "shard", "stored_row"))
    labels = [name for name in LABELS if name not in spec.graph.makers]
    names = ["id", "audio", "audio_member", "channel", "start_s", "end_s", "duration_s", "audio_stamp"]
    parts = []
    for shard in np.unique(shards):
        stored = read_stored(out, files[shard], stored_rows[shards == shard], [*names, *labels, *spec.planned])
        own = clips.take(rows[shards == shard])
        offset_s = pc.subtract(stored["start_s"].fill_null(0.0), own["start_s"].fill_null(0.0))
        if spec.graph.splits:
            stored = stored.drop_columns(["start_s", "end_s"])
        same = {f.name: stored[f.name] for f in stored.schema if f.type == own.schema.field(f.name).type}
        cleared = dict.fromkeys(("reason", "detail", "file_stamp", KNOWN_HASH), pa.nulls(len(own), pa.string()))
        own = with_columns(own, **same, **cleared, **{READ_FAULT: faults.take(rows[shards == shard])})
        own = with_columns(own, _offset_s=offset_s if spec.graph.splits else pa.array(np.zeros(len(own))))
        parts.append(label_clips(own, spec, numbered))
    others = np.setdiff1d(np.arange(len(clips)), rows)
    amended = pa.concat_tables([clips.take(others), *parts])
    return scratch.put(amended.take(np.argsort(np.concatenate([others, rows]), kind="stable")))
