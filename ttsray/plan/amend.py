"""Change a block of clips by what a run has learned since it was made. Each function returns the new block."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import AUDIO_REF_COLUMNS, LABELS
from ttsray.core.scratch import Scratch
from ttsray.core.tables import spread_over, with_columns
from ttsray.plan.blocks import ROW, PlannedBlock
from ttsray.plan.clips import KNOWN_HASH, READ_FAULT, label_clips
from ttsray.plan.spec import Spec
from ttsray.store.files import read_stored


def with_hashes(scratch: Scratch, work: tuple[str, list[str]]) -> str:
    """Takes a block, and tables of ``ROW`` and ``KNOWN_HASH`` from the tasks that decoded some of its clips."""
    block, tables = work
    clips = scratch.get(block)
    hashes = pa.concat_tables(map(scratch.get, tables))
    learned = spread_over(hashes, hashes[ROW], len(clips))[KNOWN_HASH]
    return scratch.put(with_columns(clips, **{KNOWN_HASH: pc.coalesce(learned, clips[KNOWN_HASH])}))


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
    columns = ["id", *AUDIO_REF_COLUMNS, "duration_s", "audio_stamp", *labels, *spec.planned]
    parts = []
    for shard in np.unique(shards):
        own = rows[shards == shard]
        stored = read_stored(out, files[shard], stored_rows[shards == shard], columns)
        unread = with_columns(clips.take(own), **{READ_FAULT: faults.take(own)})
        parts.append(label_clips(_as_published(unread, stored, spec.graph.splits), spec, numbered))
    others = np.setdiff1d(np.arange(len(clips)), rows)
    amended = pa.concat_tables([clips.take(others), *parts])
    return scratch.put(amended.take(np.argsort(np.concatenate([others, rows]), kind="stable")))


def _as_published(clips: pa.Table, stored: pa.Table, splits: bool) -> pa.Table:
    """A stored slice has its own times. In the clip table it has its recording's, and an offset."""
    offset_s = pa.repeat(0.0, len(clips))
    if splits:
        offset_s = pc.subtract(stored["start_s"].fill_null(0.0), clips["start_s"].fill_null(0.0))
        stored = stored.drop_columns(["start_s", "end_s"])
    published = {name: stored[name] for name in stored.column_names if stored[name].type == clips[name].type}
    cleared = dict.fromkeys(("reason", "detail", "file_stamp", KNOWN_HASH), pa.nulls(len(clips), pa.string()))
    return with_columns(clips, **published, **cleared, _offset_s=offset_s)
