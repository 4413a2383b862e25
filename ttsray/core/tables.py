"""Arrow operations that many stages repeat."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def positions_in(values: Cells, keys: Cells) -> np.ndarray:
    """Where each value first occurs among the keys, or -1."""
    return pc.index_in(values, keys, skip_nulls=True).fill_null(-1).to_numpy(zero_copy_only=False)


def is_null(column: Cells) -> np.ndarray:
    return column.is_null().to_numpy(zero_copy_only=False)


def take_or_null(column: Cells, positions: np.ndarray) -> Cells:
    return column.take(pa.array(positions, mask=positions < 0))


def in_slices(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def with_columns(table: pa.Table, **columns: Cells) -> pa.Table:
    for name, column in columns.items():
        index = table.schema.get_field_index(name)
        table = table.append_column(name, column) if index < 0 else table.set_column(index, name, column)
    return table


def with_rejections(table: pa.Table, reasons: Cells, details: Cells) -> pa.Table:
    """Add the reasons that are not null. A row keeps the first reason it was given."""
    detail = pc.if_else(table["reason"].is_null(), details, table["detail"])
    return with_columns(table, reason=pc.coalesce(table["reason"], reasons), detail=detail)
