"""Between NumPy arrays, one per row, and Arrow list columns, with one copy at most."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def to_column(rows: Sequence[np.ndarray], type: pa.DataType) -> pa.Array:
    """Build a column of lists, of fixed-size lists, or of lists of fixed-size lists (2-D rows)."""
    if not len(rows):
        return pa.array([], type)
    if pa.types.is_fixed_size_list(type):
        values = np.concatenate([np.ravel(row) for row in rows])
        return pa.FixedSizeListArray.from_arrays(pa.array(values, type.value_type), type=type)
    inner = type.value_type
    flat = to_column(rows, inner) if pa.types.is_fixed_size_list(inner) else pa.array(np.concatenate(rows), inner)
    offsets = np.concatenate([[0], np.cumsum([len(row) for row in rows])])
    builder = pa.LargeListArray if pa.types.is_large_list(type) else pa.ListArray
    return builder.from_arrays(offsets, flat, type=type)


def to_rows(column: pa.Array | pa.ChunkedArray) -> list[np.ndarray]:
    """Read-only views of the rows of such a column, which must hold no nulls."""
    if isinstance(column, pa.ChunkedArray):
        return [row for chunk in column.chunks for row in to_rows(chunk)]
    if not len(column):
        return []
    values = column.flatten()
    if pa.types.is_fixed_size_list(column.type):
        return list(values.to_numpy().reshape(len(column), -1))
    if pa.types.is_fixed_size_list(values.type):
        flat = values.flatten().to_numpy().reshape(len(values), values.type.list_size)
    else:
        flat = values.to_numpy()
    offsets = column.offsets.to_numpy()
    return np.split(flat, offsets[1:-1] - offsets[0])
