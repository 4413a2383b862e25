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
    values = list(map(_trimmed, values))
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return None
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds <= {int, float} and all(abs(value) < 2**63 for value in values if isinstance(value, int)):
        if kinds == {int}:
            return pa.array(values, pa.int64())
        return pa.array([value if value is None else float(value) for value in values], pa.float64())
    arrays = _array_column(values) if kinds <= {list, np.ndarray} else None
    return _text_column(values) if arrays is None else arrays


def _trimmed(value: Any) -> Any:
    """None for a blank text, and for NaN, which pandas writes for a missing value."""
    if isinstance(value, str):
        return value.strip() or None
    return None if isinstance(value, float) and math.isnan(value) else value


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
    if isinstance(value, np.ndarray):
        return value.nbytes
    return len(value) if isinstance(value, str) else 0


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
    if isinstance(value, list):
        return any(type(item) in (int, float) for item in value[:2])
    return isinstance(value, np.ndarray)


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
    dtype = _common_dtype({array.dtype for array in filled})
    column = pa.array(np.concatenate([array.ravel() for array in filled], dtype=dtype)) if filled else pa.nulls(0)
    shapes = np.array([array.shape + (0,) * (rank - array.ndim) for array in arrays])
    for axis in reversed(range(rank)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        column = pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths)), pa.int32()), column)
    if len(arrays) == len(values):
        return column
    absent = np.array([value is None for value in values])
    return column.take(pa.array(np.cumsum(~absent) - 1, mask=absent))


def _common_dtype(dtypes: set[np.dtype]) -> type[np.generic]:
    if all(dtype.kind == "i" for dtype in dtypes):
        return np.int64
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64


def _text_column(values: Sequence[Any]) -> pa.Array:
    return pa.array([value if value is None else valid(_as_text(value)) for value in values], pa.string())


def _as_text(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, bool | list | dict) else str(value)
