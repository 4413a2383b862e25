"""A source's other columns as Arrow columns: numbers, arrays of numbers, or text."""

import json
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

MAX_RANK = 4

_NUMBERS = {pa.int64(), pa.float32(), pa.float64()}


def carried_column(values: list[Any]) -> pa.Array | None:
    """A plain column, or None if every value is empty. A reader may give an array as a list or as NumPy's."""
    values = [
        (v.strip() or None) if isinstance(v, str) else None if isinstance(v, float) and math.isnan(v) else v
        for v in values
    ]
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return None
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds <= {int, float} and all(abs(value) < 2**63 for value in values if isinstance(value, int)):
        return (
            pa.array(values, pa.int64())
            if kinds == {int}
            else pa.array([v if v is None else float(v) for v in values], pa.float64())
        )
    if kinds <= {list, np.ndarray} and (column := _array_column(values)) is not None:
        return column
    return _text_column(values)


def common_type(types: Collection[pa.DataType]) -> pa.DataType:
    """The one type that holds the values of all. Lists that are all empty have the null type inside, and fit any."""
    if len(types) == 1:
        return next(iter(types))
    shapes = [rank_and_item(type) for type in types]
    rank = max(rank for rank, _ in shapes)
    items = {item for _, item in shapes if item != pa.null()}
    if any(own < rank and item != pa.null() for own, item in shapes) or not items <= _NUMBERS:
        return pa.string()
    return _nested(pa.float64() if len(items) > 1 else next(iter(items), pa.null()), rank)


def converted(column: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray:
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), type)])
    if pa.types.is_list(column.type) and type == pa.string():
        return pa.chunked_array([_text_column(chunk.to_pylist()) for chunk in column.chunks], type)
    return column.cast(type, safe=False)


def with_typed_lists(type: pa.DataType) -> pa.DataType:
    """Once all sources are joined, a column whose lists are all empty holds integers."""
    rank, item = rank_and_item(type)
    return _nested(pa.int64(), rank) if item == pa.null() else type


def weight(value: Any) -> int:
    """Roughly its bytes, without a look at every item."""
    if isinstance(value, list):
        return len(value) * max(weight(value[0]), 8) if value else 0
    if isinstance(value, dict):
        return sum(map(weight, value.values()))
    return len(value) if isinstance(value, str) else value.nbytes if isinstance(value, np.ndarray) else 0


def rank_and_item(type: pa.DataType) -> tuple[int, pa.DataType]:
    rank = 0
    while pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type):
        rank, type = rank + 1, type.value_type
    return rank, type


def _nested(item: pa.DataType, rank: int) -> pa.DataType:
    return pa.list_(_nested(item, rank - 1)) if rank else item


def valid(text: str) -> str:
    """JSON escapes and file names can hold half a character, which no file can store."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def has_numbers(value: Any) -> bool:
    """Whether a value starts as an array of numbers does."""
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return isinstance(value, np.ndarray) or (
        isinstance(value, list) and any(type(v) in (int, float) for v in value[:2])
    )


def _as_array(value: list[Any] | np.ndarray) -> np.ndarray | None:
    """None unless it is rectangular and holds only numbers."""
    if isinstance(value, list) and value and isinstance(value[0], str | dict):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "if" and array.ndim <= MAX_RANK else None


def _array_column(values: Sequence[Any]) -> pa.Array | None:
    arrays: list[np.ndarray] = []
    for value in values:
        if value is not None:
            if (array := _as_array(value)) is None:
                return None
            arrays.append(array)
    rank = max(array.ndim for array in arrays)
    filled = [array for array in arrays if array.size]
    if any(array.ndim < rank for array in filled):
        return None
    kinds = {array.dtype for array in filled}
    dtype = np.int64 if all(k.kind == "i" for k in kinds) else np.float32 if kinds == {np.dtype("f4")} else np.float64
    column = pa.array(np.concatenate([array.ravel() for array in filled], dtype=dtype)) if filled else pa.nulls(0)
    shapes = np.array([array.shape + (0,) * (rank - array.ndim) for array in arrays])
    for axis in reversed(range(rank)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        column = pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths)), pa.int32()), column)
    if len(arrays) == len(values):
        return column
    absent = np.array([value is None for value in values])
    return column.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def _text_column(values: Sequence[Any]) -> pa.Array:
    return pa.array([value if value is None else valid(_as_text(value)) for value in values], pa.string())


def _as_text(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, bool | list | dict) else str(value)
