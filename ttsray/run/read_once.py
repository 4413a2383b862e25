"""Fetch each clip on S3 once in a first run, and not for its header and again for its sound.

The clips are encoded ahead, with lengths guessed from their files' sizes. Decoding reads each header too, and sets the
clip aside unless it is one that the plan would have let through as it is. What that leaves, shards in the journal and
lengths in the memo, is what an interrupted run leaves. So the run then goes its usual way, and decides everything.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.audio.containers import ONE_READ_BYTES, tar_member_bytes
from ttsray.core.rows import PASSING
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, is_null, with_columns
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.plan import cut_memo
from ttsray.plan.cut_memo import CUTS
from ttsray.recipes.graph import Graph
from ttsray.run.cuts import Cuts, memo_scope, read_cuts
from ttsray.run.reading import HEADER_S
from ttsray.store.workspace import Workspace

_ROWS_PER_HEADER = 50
_BYTES = "_file_bytes"


def guess_cuts(
    graph: Graph, blocks: Sequence[str], workspace: Workspace, tasks: Tasks
) -> tuple[list[str], list[list[str]]]:
    """Blocks of the rows that can be read once, and each block's table of cuts. A few headers tell the bit rate."""
    scratch = tasks.scratch
    chosen = [one for one in tasks.map(functools.partial(_choose, scratch), blocks) if one]
    if not chosen:
        return [], []
    rows, samples, counts = zip(*chosen, strict=True)
    known = Cuts(graph, list(samples), sum(counts), workspace, tasks, spread=True).tables
    guessed = [one for one in tasks.map(functools.partial(_guess, scratch), zip(rows, known, strict=True)) if one]
    scratch.drop(itertools.chain(rows, samples, *known))
    return [block for block, _ in guessed], [[cuts] for _, cuts in guessed]


def note_headers(graph: Graph, tables: list[str], files: int, out: str, tasks: Tasks) -> None:
    """Put the lengths that decoding found into so many files of the memo."""
    groups = [tables[first::files] for first in range(min(files, len(tables)))]
    list(tasks.map(functools.partial(_note, tasks.scratch, out, memo_scope(graph)), groups))
    tasks.scratch.drop(tables)


def _choose(scratch: Scratch, block: str) -> tuple[str, str, int] | None:
    """The rows that are whole files of one request each, a sample of them, and the sample's size."""
    if not pc.any(pc.starts_with(scratch.get(block, ["audio"])["audio"], "s3://")).as_py():
        return None
    rows = scratch.get(block)
    is_remote = pc.starts_with(rows["audio"], "s3://").fill_null(False).to_numpy()
    is_whole = is_null(rows["start_s"]) & is_null(rows["end_s"])
    rows = rows.filter(is_remote & is_whole & is_null(rows["reason"]))
    sizes = np.array(list(map(_file_bytes, rows["file_stamp"].to_pylist(), rows["audio_member"].to_pylist())), int)
    rows = with_columns(rows, **{_BYTES: pa.array(sizes)}).filter((sizes > 0) & (sizes <= ONE_READ_BYTES))
    if not len(rows):
        return None
    sample = rows.take(np.arange(0, len(rows), _ROWS_PER_HEADER))
    return scratch.put(rows), scratch.put(sample), len(sample)


def _file_bytes(file_stamp: str, member: str | None) -> int:
    """0 for a table's cell, whose size nobody has listed."""
    return (tar_member_bytes(member) or 0) if member else int(file_stamp.partition(":")[0])


def _guess(scratch: Scratch, work: tuple[str, list[str]]) -> tuple[str, str] | None:
    rows, known = scratch.get(work[0]), read_cuts(scratch, work[1])
    plain = known.filter(is_null(known["reason"]) & (known["revision"].to_numpy() == 0))
    if 2 * len(plain) <= len(known):  # most clips would be set aside, and fetched in vain
        return None
    sizes, sampled = rows[_BYTES].to_numpy(), plain["row"].to_numpy() * _ROWS_PER_HEADER
    sampled_s_per_byte = plain["duration_s"].to_numpy() / sizes[sampled]
    seconds_per_byte = np.interp(np.arange(len(rows)), sampled, sampled_s_per_byte)
    cuts = _whole_cuts(rows["audio_stamp"], pa.array(sizes * seconds_per_byte))
    return scratch.put(rows.drop_columns(_BYTES)), scratch.put(cuts)


def _note(scratch: Scratch, out: str, scope: str, tables: list[str]) -> None:
    headers = pa.concat_tables(in_threads(scratch.get, tables, scratch.folder))
    cut_memo.note(out, scope, _whole_cuts(headers["audio_stamp"], headers[HEADER_S]), PASSING)


def _whole_cuts(stamps: Cells, durations_s: Cells) -> pa.Table:
    count = len(stamps)
    own = {"row": np.arange(count), "stamp": stamps, "revision": np.zeros(count, int)}
    own |= {"offset_s": np.zeros(count), "duration_s": durations_s}
    return pa.table({name: own.get(name, pa.nulls(count)) for name in CUTS.names}).cast(CUTS)
