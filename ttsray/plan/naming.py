"""The source's columns as a recipe takes them: one with the name of a column that a step makes is renamed."""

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
        annotations = graph.segmenter.part(Segmenter).annotations()
        renamed: dict[str, str] = {}
        dropped = []
        for name in schema.names:
            if name not in graph.makers and name not in annotations.names:
                continue
            free = f"source_{name}"
            while free in schema.names or free in graph.makers or free in renamed.values():
                free = f"source_{free}"
            if free in read or name not in ROW_SCHEMA.names or has_values(name):
                renamed[name] = free
            else:
                dropped.append(name)
        fields = [field.with_name(renamed.get(field.name, field.name)) for field in schema]
        of_source = [field for field in fields if field.name not in ROW_SCHEMA.names]
        of_plan = [(name, pa.string()) for name in (LANGUAGE_CODE, SCRIPT) if name in read]
        carried = pa.schema([*of_source, *annotations, *of_plan])
        graph.check_inputs(["id", *LABELS, *carried.names])
        return cls(renamed, dropped, carried)

    def apply(self, rows: pa.Table) -> pa.Table:
        return rows.drop_columns(self.dropped).rename_columns(self.renamed)
