"""Arrow operations that many stages repeat."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def positions_in(values: Cells, keys: Cells) -> np.ndarray:
    """Where each value first occurs among the keys, or -1."""
    return pc.index_in(values, keys, skip_nulls=True).fill_null(-1).to_numpy(zero_copy_only=False)


def is_null(column: Cells) -> np.ndarray:
    return column.is_null().to_numpy(zero_copy_only=False)


def equals(column: Cells, value: object) -> np.ndarray:
    """A null equals nothing."""
    return pc.equal(column, value).fill_null(False).to_numpy(zero_copy_only=False)


def is_numeric(type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type))


def count_values(column: Cells) -> Counter[Any]:
    values, counts = pc.value_counts(column).flatten()
    return Counter(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))


def row_numbers(count: int) -> pa.Array:
    return pa.array(np.arange(count, dtype=np.int32))


def spread_over(table: pa.Table, rows: Cells, count: int) -> pa.Table:
    """A table of ``count`` rows: those of ``table`` at the places ``rows``, and nulls elsewhere."""
    positions = np.full(count, -1)
    positions[rows.to_numpy()] = np.arange(len(table))
    return table.take(pa.array(positions, mask=positions < 0))


def take_rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """With no copy if they are all the rows, in order."""
    return table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)


def take_or_null(column: Cells, positions: np.ndarray) -> Cells:
    return column.take(pa.array(positions, mask=positions < 0))


def in_slices(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def with_columns(table: pa.Table, **columns: Cells) -> pa.Table:
    for name, column in columns.items():
        index = table.schema.get_field_index(name)
        table = table.append_column(name, column) if index < 0 else table.set_column(index, name, column)
    return table


def with_null_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Add those columns of the schema that the table lacks."""
    lacking = [field for field in schema if field.name not in table.column_names]
    return with_columns(table, **{field.name: pa.nulls(len(table), field.type) for field in lacking})


def with_rejections(table: pa.Table, reasons: Cells, details: Cells) -> pa.Table:
    """Add the reasons that are not null. A row keeps the first reason it was given."""
    detail = pc.if_else(table["reason"].is_null(), details, table["detail"])
    return with_columns(table, reason=pc.coalesce(table["reason"], reasons), detail=detail)
