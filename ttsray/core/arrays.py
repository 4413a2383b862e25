"""Between NumPy arrays of any rank, one per row, and Arrow's nested lists, with one copy at most."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

Shape = tuple[int | None, ...]
"""None is an axis whose length varies by row."""


def arrow_type(element: pa.DataType, shape: Shape) -> pa.DataType:
    for size in reversed(shape):
        element = pa.list_(element, -1 if size is None else size)
    return element


def split_type(type: pa.DataType) -> tuple[pa.DataType, Shape]:
    """The inverse of ``arrow_type``."""
    shape: list[int | None] = []
    while _is_list(type):
        shape.append(type.list_size if pa.types.is_fixed_size_list(type) else None)
        type = type.value_type
    return type, tuple(shape)


def to_column(rows: Sequence[Any], type: pa.DataType) -> pa.Array:
    element, shape = split_type(type)
    if not (shape and len(rows)) or _is_strings(type):
        return pa.array(rows, type)
    sizes = np.array([row.shape for row in rows], np.int64)
    values = pa.array(np.concatenate(rows, axis=None), element)
    for axis in reversed(range(len(shape))):
        if shape[axis] is None:
            lengths = np.repeat(sizes[:, axis], sizes[:, :axis].prod(axis=1))
            values = pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths)), pa.int32()), values)
        else:
            values = pa.FixedSizeListArray.from_arrays(values, shape[axis])
    return values


def to_rows(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Python values or, from lists of numbers, read-only arrays. A null gives None."""
    if not _is_list(column.type) or _is_strings(column.type):
        return list(column.to_pylist())
    if isinstance(column, pa.ChunkedArray):
        return [row for chunk in column.chunks for row in to_rows(chunk)]
    sizes, values = _unnest(column)
    flat = values.to_numpy(zero_copy_only=False)
    flat.flags.writeable = False
    ends = np.cumsum(sizes.prod(axis=1)).tolist()
    rows = zip([0, *ends], ends, sizes.tolist(), column.is_valid().to_pylist(), strict=False)
    return [flat[start:end].reshape(shape) if valid else None for start, end, shape, valid in rows]


def to_array(cell: pa.Scalar) -> np.ndarray | None:
    """One row of a column of lists."""
    values = cell.values
    if values is None:
        return None
    shape = [len(values)]
    while _is_list(values.type):
        lists, values = values, values.flatten()
        shape.append(getattr(lists.type, "list_size", None) or len(values) // max(len(lists), 1))
    return np.asarray(values.to_numpy(zero_copy_only=False).reshape(shape))


def axis_lengths(column: pa.ChunkedArray, axis: int) -> np.ndarray:
    """Each row's size along one axis; 0 for a null."""
    return np.concatenate([np.zeros(0, np.int64), *(_unnest(chunk)[0][:, axis] for chunk in column.chunks)])


def elements(column: pa.ChunkedArray) -> np.ndarray:
    """The elements of all rows, one after another."""
    return np.concatenate([_unnest(chunk)[1].to_numpy(zero_copy_only=False) for chunk in column.chunks])


def _unnest(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The shape of each row, and all the elements. A row is rectangular, so its first list speaks for the others."""
    sizes: list[np.ndarray] = []
    lists_per_row = np.ones(len(column), np.int64)
    while _is_list(column.type):
        if sizes and pa.types.is_fixed_size_list(column.type):
            sizes.append(np.full(len(lists_per_row), column.type.list_size))
        else:
            lengths = np.append(column.value_lengths().fill_null(0).to_numpy(), 0)
            sizes.append(lengths[np.cumsum(lists_per_row) - lists_per_row] * (lists_per_row > 0))
        lists_per_row, column = lists_per_row * sizes[-1], column.flatten()
    return np.stack(sizes, axis=1), column


def _is_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_strings(type: pa.DataType) -> bool:
    return _is_list(type) and pa.types.is_string(type.value_type)
