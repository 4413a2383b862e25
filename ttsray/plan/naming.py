"""The source's columns as a recipe takes them: names that its steps use are set free."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from ttsray.core.rows import LABELS, LANGUAGE_CODE, ROW_SCHEMA, SCRIPT
from ttsray.recipes.graph import Graph
from ttsray.steps.segmenter import Segmenter


class Naming(NamedTuple):
    renamed: dict[str, str]
    dropped: list[str]
    carried: pa.Schema

    @classmethod
    def of(cls, schema: pa.Schema, graph: Graph, has_values: Callable[[str], bool]) -> "Naming":
        """A column that a step makes too becomes ``source_<name>``. Refuses a graph that reads what is not there."""
        read = {column for node in graph.nodes.values() for column in node.reads}
        renamed, dropped = dict[str, str](), []
        annotations = graph.segmenter.part(Segmenter).annotations()
        for name in (name for name in schema.names if name in graph.makers or name in annotations.names):
            free = f"source_{name}"
            while free in schema.names or free in graph.makers or free in renamed.values():
                free = f"source_{free}"
            if free in read or name not in ROW_SCHEMA.names or has_values(name):
                renamed[name] = free
            else:
                dropped.append(name)
        fields = (field.with_name(renamed.get(field.name, field.name)) for field in schema)
        carried = pa.schema([*(field for field in fields if field.name not in ROW_SCHEMA.names), *annotations])
        carried = pa.schema([*carried, *((name, pa.string()) for name in (LANGUAGE_CODE, SCRIPT) if name in read)])
        graph.check_inputs(["id", *LABELS, *carried.names])
        return cls(renamed, dropped, carried)

    def apply(self, rows: pa.Table) -> pa.Table:
        return rows.drop_columns(self.dropped).rename_columns(self.renamed)
