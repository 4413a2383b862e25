"""Change a block of clips by what a run has learned since it was made. Each function returns the new block."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import LABELS
from ttsray.core.scratch import Parts, Scratch, row_of, table_of
from ttsray.core.tables import positions_in, take_or_null, with_columns
from ttsray.plan.blocks import Block
from ttsray.plan.clips import label_clips
from ttsray.plan.losses import STAND_INS
from ttsray.plan.spec import Spec
from ttsray.store.files import read_stored


def with_hashes(scratch: Scratch, heard: tuple[str, list[str]]) -> str:
    """Takes a block, and tables of ``_at`` and ``_hash`` from the tasks that decoded some of its clips."""
    clips, hashes = scratch.get(heard[0]), pa.concat_tables(map(scratch.get, heard[1]))
    found = positions_in(pa.array(np.arange(len(clips))), pa.array(row_of(hashes["_at"].to_numpy())))
    return scratch.put(with_columns(clips, _hash=pc.coalesce(take_or_null(hashes["_hash"], found), clips["_hash"])))


def with_stand_ins(
    scratch: Scratch,
    out: str,
    spec: Spec,
    files: Sequence[str],
    numbered: list[str | None],
    sent: Sequence[Parts],
    block: Block,
) -> str:
    """Put the published rows in the place of clips whose audio cannot be read just now.

    They keep their stored transcripts too: the file may have been replaced, and nobody can tell.
    """
    clips, pairs = scratch.get(block.clips), scratch.gather(sent, block.number, STAND_INS).sort_by("_held")
    faults = scratch.get(block.plan, ["detail"])["detail"]
    rows, held = row_of(pairs["_at"].to_numpy()), pairs["_held"].to_numpy()
    labels = [name for name in LABELS if name not in spec.graph.makers]
    names = ["id", "audio", "audio_member", "channel", "start_s", "end_s", "duration_s", "audio_stamp"]
    parts, shards = [], table_of(held)
    for shard in np.unique(shards):
        stored = read_stored(out, files[shard], row_of(held[shards == shard]), [*names, *labels, *spec.planned])
        own = clips.take(rows[shards == shard])
        offset_s = pc.subtract(stored["start_s"].fill_null(0.0), own["start_s"].fill_null(0.0))
        if spec.graph.splits:
            stored = stored.drop_columns(["start_s", "end_s"])
        same = {f.name: stored[f.name] for f in stored.schema if f.type == own.schema.field(f.name).type}
        cleared = dict.fromkeys(("reason", "detail", "file_stamp", "_hash"), pa.nulls(len(own), pa.string()))
        own = with_columns(own, **same, **cleared, _fault=faults.take(rows[shards == shard]))
        own = with_columns(own, _offset_s=offset_s if spec.graph.splits else pa.array(np.zeros(len(own))))
        parts.append(label_clips(own, spec, numbered))
    others = np.setdiff1d(np.arange(len(clips)), rows)
    amended = pa.concat_tables([clips.take(others), *parts])
    return scratch.put(amended.take(np.argsort(np.concatenate([others, rows]), kind="stable")))
