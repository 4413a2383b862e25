"""The clip table: a row for each clip that the sources want, with the stamps by which a later run knows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.digest import digest
from ttsray.core.rows import HEARD_LANGUAGE, LABELS, LANGUAGE_CODE
from ttsray.core.scratch import Scratch
from ttsray.core.tables import is_null, row_numbers, with_columns
from ttsray.plan.spec import Spec
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import Graph
from ttsray.recipes.node import Node
from ttsray.store.corrections.bindings import Binding

KNOWN_HASH = "_known_hash"
"""The hash of a clip's samples, where this run has decoded it to learn that."""
READ_FAULT = "_read_fault"
"""Why a clip's audio could not be read, where a published row stands in for it."""
UNCUT_STAMP = "_uncut_stamp"
"""The stamp from which those of a cut recording's clips are made."""


@dataclass(frozen=True)
class ClipTable:
    blocks: list[str]
    """Tables in the scratch space, in the sources' order. No recording is split between two."""
    count: int
    numbered: list[str | None]
    """The label of each number, for a recipe that numbers them."""
    assets: dict[str, bytes]
    """What the segmenter keeps with the dataset."""
    bindings: list[Binding]
    has_namesakes: bool
    notes: list[str]
    refusal: str | None
    """Set if publishing these clips would lose a correction."""


def with_block_and_row(rows: pa.Table, block: int) -> pa.Table:
    """The two columns by which a query names a row of a block."""
    return with_columns(rows, block=pa.repeat(block, len(rows)), row=row_numbers(len(rows)))


def numbered_rows(scratch: Scratch, blocks: Sequence[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of the rows that are not rejected, with ``block`` and ``row``."""
    for number, name in enumerate(blocks):
        rows = with_block_and_row(scratch.get(name, ["reason", *columns]), number)
        yield rows.filter(is_null(rows["reason"]))


def numbering(graph: Graph) -> Node | None:
    return next((node for node in graph.nodes.values() if node.place == "plan"), None)


def clip_stamps(clips: pa.Table) -> pa.ChunkedArray:
    """For the clips of cut recordings. Those of separate channels may have the same times."""
    clips = with_columns(clips, audio_stamp=clips[UNCUT_STAMP])
    columns = ["audio_stamp", "_offset_s", "duration_s"]
    if clips["channel"].null_count == len(clips):
        return stamp(clips, columns)
    return pc.if_else(clips["channel"].is_null(), stamp(clips, columns), stamp(clips, [*columns, "channel"]))


def label_clips(clips: pa.Table, spec: Spec, numbered: list[str | None]) -> pa.Table:
    """Add the numbering step's column, if there is one, and the stamps of the row and of what steps read in it."""
    if node := numbering(spec.graph):
        (label,), (column,) = node.reads, node.outputs
        numbers = pc.index_in(clips[label], pa.array(numbered, pa.string())).cast(column.type)
        clips = with_columns(clips, **{column.name: numbers})
    return _with_stamps(clips, spec)


def in_heard_language(clips: pa.Table, spec: Spec) -> pa.Table:
    """Of computed clips, those that the next plan will give a language, as they are if it gives the heard one."""
    if not spec.graph.settles_languages or HEARD_LANGUAGE not in clips.column_names:
        return clips.slice(0, 0)
    is_open = is_null(clips[LANGUAGE_CODE]) | is_null(clips["language"])
    clips = clips.filter(is_open & ~is_null(clips[HEARD_LANGUAGE]))
    filled = {name: pc.coalesce(clips[name], clips[HEARD_LANGUAGE]) for name in (LANGUAGE_CODE, "language")}
    return _with_stamps(with_columns(clips, **filled), spec)


def _with_stamps(clips: pa.Table, spec: Spec) -> pa.Table:
    """Datasets store ``row_stamp``, so the columns that it covers, and their order, must stay."""
    labels = [label for label in LABELS if label not in spec.graph.made_labels]
    if node := numbering(spec.graph):
        labels.insert(labels.index(node.reads[0]) + 1, node.outputs[0].name)
    merges = {"_merges": pa.repeat(digest(spec.merges), len(clips))} if spec.merges else {}
    row_stamps = stamp(with_columns(clips, **merges), ["audio_stamp", "id", *labels, *spec.planned, *merges])
    reads = {key: stamp(clips, columns) for key, columns in spec.reads.items()}
    return with_columns(clips, row_stamp=row_stamps, **reads)


def with_spans(clips: pa.Table) -> pa.Table:
    """Give the clips of recordings their own times in the file."""
    start_s = pc.add(clips["start_s"].fill_null(0.0), clips["_offset_s"])
    return with_columns(clips, start_s=start_s, end_s=pc.add(start_s, clips["duration_s"]))
