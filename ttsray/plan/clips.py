"""The source's rows as a recipe takes them: names that its steps use are set free, and each row gets its stamp."""

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import LABELS, ROW_SCHEMA
from ttsray.core.tables import with_columns
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import Graph
from ttsray.steps.step import NumberingStep


def fit_to_graph(rows: pa.Table, graph: Graph) -> tuple[pa.Table, pa.Schema]:
    """Rename each column that a step makes too to ``source_<name>``. Also returns the columns to carry."""
    read = {column for node in graph.nodes.values() for column in node.reads}
    for name in [name for name in rows.column_names if name in graph.makers]:
        free = f"source_{name}"
        while free in rows.column_names or free in graph.makers:
            free = f"source_{free}"
        unused = rows[name].null_count == len(rows) and free not in read
        rows = rows.drop_columns(name) if unused else rows.rename_columns({name: free})
    carried = pa.schema(field for field in rows.schema if field.name not in ROW_SCHEMA.names)
    graph.check_inputs(["id", *LABELS, *carried.names])
    return rows, carried


def label_clips(
    clips: pa.Table, graph: Graph, carried: pa.Schema, known: list[str | None]
) -> tuple[pa.Table, list[str | None]]:
    """Add the numbering step's column, if there is one, and ``row_stamp``. Also returns the label of each number."""
    stamped, numbered = ["id", *LABELS], []
    for node in graph.nodes.values():
        if node.place == "plan":
            (label,), (column,) = node.reads, node.outputs
            numbered = node.part(NumberingStep).number(clips[label].filter(clips["reason"].is_null()), known)
            numbers = pc.index_in(clips[label], pa.array(numbered, pa.string())).cast(column.type)
            clips = with_columns(clips, **{column.name: numbers})
            stamped.insert(stamped.index(label) + 1, column.name)
    stamped = [name for name in stamped if name in clips.column_names]
    return with_columns(clips, row_stamp=stamp(clips, ["audio_stamp", *stamped, *carried.names])), numbered
