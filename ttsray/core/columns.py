"""A column's declaration: all that the store, the loader and the report know of it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np
import pyarrow as pa

from ttsray.core.arrays import Shape, arrow_type, axis_lengths, split_type
from ttsray.core.errors import UsageError

_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
_TEXTS = ("string", "strings")
_DTYPES = (*_TEXTS, "bool", *_INTEGERS, "float16", "float32", "float64")
_KINDS_TAKEN = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}

Role = Literal["value", "prompt", "voice", "measure"]


class WrongValue(Exception):
    """A value does not fit its column. The message completes "It gave ..."."""


@dataclass(frozen=True)
class Column:
    """``shape`` is that of one row's value: ``()`` for a scalar, with None for an axis whose length varies by row."""

    name: str
    dtype: str
    shape: Shape = ()
    _: KW_ONLY
    vocab_size: int | None = None
    pad_id: int | None = None
    """What a batch is padded with; 0 unless given."""
    special_ids: tuple[int, ...] = ()
    """Ids of the vocabulary that stand for no sound, such as a stop token."""
    frames_per_s: float | None = None
    is_length: bool = False
    """Whether a row's number of frames here is its length for samplers."""
    role: Role = "value"
    """A ``prompt`` can be borrowed from another clip of the speaker. So can a ``voice``, an embedding by which the
    audit also compares speakers. A ``measure`` describes the row, and stays out of ``.pt`` files."""
    pt_dtype: Literal["int32", "int64"] = "int64"
    """The type of whole numbers in ``.pt`` files."""

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple | list) or not all(size is None or _is_count(size) for size in self.shape):
            raise self._refusal(f"the shape {self.shape!r}", "Give a tuple of sizes and None, such as (2, None)")
        object.__setattr__(self, "shape", tuple(size and int(size) for size in self.shape))
        if self.dtype not in _DTYPES or not isinstance(self.dtype, str):
            raise self._refusal(f"the type {self.dtype!r}", f"Give one of these names: {', '.join(_DTYPES)}")
        if self.role not in get_args(Role):
            raise self._refusal(f"the role {self.role!r}", f"Choose one of: {', '.join(get_args(Role))}")
        if self.holds_text and self.shape:
            raise self._refusal("a shape", "A row holds one string, or with the type strings a list of them")
        if self.is_length and self.frame_axis is None:
            raise self._refusal("is_length", "Its shape needs an axis that varies, written None")
        if self.role == "voice" and not self.is_vector:
            raise self._refusal("the role voice", "That takes floats of one fixed size, such as (256,)")
        if self.vocab_size is not None and not (_is_count(self.vocab_size) and self.holds_integers):
            raise self._refusal(f"the vocab_size {self.vocab_size!r}", "That takes whole numbers, and a size from 1")
        self._check_readers_facts()

    def _check_readers_facts(self) -> None:
        """A run first needs these when it publishes, with all the work done."""
        if not isinstance(self.pad_id, Integral | None):
            raise self._refusal(f"the pad_id {self.pad_id!r}", "Give a whole number")
        ids = self.special_ids
        if not (isinstance(ids, tuple | list) and all(isinstance(id, Integral) and id >= 0 for id in ids)):
            raise self._refusal(f"the special_ids {ids!r}", "Give a tuple of ids, such as (0, 1)")
        object.__setattr__(self, "special_ids", tuple(map(int, ids)))
        rate = self.frames_per_s
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise self._refusal(f"the frames_per_s {rate!r}", "Give a number above 0")
        if self.pt_dtype not in ("int32", "int64"):
            raise self._refusal(f"the pt_dtype {self.pt_dtype!r}", "Choose int32 or int64")
        for name, plain in (("vocab_size", int), ("pad_id", int), ("frames_per_s", float)):
            value = getattr(self, name)
            if isinstance(value, np.generic):  # JSON has no NumPy numbers
                object.__setattr__(self, name, plain(value))

    @classmethod
    def of(cls, field: pa.Field) -> Self | None:
        """What a stored column's type alone says, or None if no step could have made it."""
        element, shape = split_type(field.type)
        dtype = {"halffloat": "float16", "float": "float32", "double": "float64"}.get(str(element), str(element))
        return cls(field.name, dtype, shape) if dtype in _DTYPES and not (shape and dtype == "string") else None

    @functools.cached_property
    def type(self) -> pa.DataType:
        if self.dtype == "strings":
            return pa.list_(pa.string())
        return arrow_type(pa.type_for_alias(self.dtype), self.shape)

    @property
    def frame_axis(self) -> int | None:
        """The last axis that varies by row. Lengths and masks go by it."""
        return max((axis for axis, size in enumerate(self.shape) if size is None), default=None)

    @property
    def holds_text(self) -> bool:
        return self.dtype in _TEXTS

    @property
    def holds_integers(self) -> bool:
        return self.dtype in _INTEGERS

    @property
    def holds_floats(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def is_vector(self) -> bool:
        return self.holds_floats and len(self.shape) == 1 and self.shape[0] is not None

    @property
    def frames_name(self) -> str:
        """What sentences call a row's frames, such as "speech ids"."""
        return f"{self.name.removesuffix('_tokens')} {'ids' if self.holds_integers else 'frames'}"

    def count_frames(self, cells: pa.ChunkedArray) -> np.ndarray:
        assert self.frame_axis is not None
        return axis_lengths(cells, self.frame_axis)

    def describe(self) -> str:
        return f"{self.dtype} {_shape_text(self.shape)}" if self.shape else self.dtype

    def conform(self, value: Any) -> Any:
        """A row's value as reading it back would give it: a Python scalar, a list of strings or a read-only array."""
        if self.dtype == "string":
            if value is not None and not _is_text(value):
                raise WrongValue(f"{value!r:.60}")
            return value
        if value is None and self.role == "measure" and not self.shape:
            return None
        if self.dtype == "strings":
            if not (isinstance(value, list | tuple) and all(map(_is_text, value))):
                raise WrongValue(f"{value!r:.60}")
            return list(value)
        if hasattr(value, "detach"):  # a tensor, on any device. NumPy has no bfloat16.
            value = value.detach().cpu()
            value = value.float() if str(value.dtype).endswith("bfloat16") else value
        try:
            given = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise WrongValue(f"lists that make no array ({error})") from error
        array = given if given.dtype == self.dtype else self._cast(given, value)
        if array.shape != self.shape and not _fits(array.shape, self.shape):
            raise WrongValue(f"the shape {_shape_text(array.shape)}" if array.shape else f"the scalar {value!r}")
        if not self.shape:
            return array.item()
        array = array.view()
        array.flags.writeable = False
        return array

    def conform_numbers(self, values: Sequence[Any]) -> list[Any] | None:
        """``conform`` for many rows at once, or None unless each value is a finite Python number that fits."""
        if self.shape or self.holds_text or set(map(type, values)) not in ({int}, {float}):
            return None
        try:
            array = self._cast(np.asarray(values), values)
        except WrongValue:
            return None
        return array.tolist() if np.isfinite(array).all() else None

    def _cast(self, given: np.ndarray, value: Any) -> np.ndarray:
        if given.size and given.dtype.kind not in _KINDS_TAKEN[np.dtype(self.dtype).kind]:
            raise WrongValue(f"{given.dtype.name} values" if given.dtype.kind in "iufc" else f"{value!r:.60}")
        with np.errstate(over="ignore"):  # too large a float becomes infinity, for which the row is rejected
            array = given.astype(self.dtype)
        if self.holds_integers and (array != given).any():
            raise WrongValue(f"values from {given.min()} to {given.max()}")
        return array

    def _refusal(self, what: str, advice: str) -> UsageError:
        return UsageError(f"The column {self.name} cannot have {what}. {advice}.")


def _is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and bool(value > 0)


def _is_text(value: object) -> bool:
    """Half a character, as a broken decoder leaves it, cannot be stored."""
    return isinstance(value, str) and (value.isascii() or value.encode(errors="replace").decode() == value)


def _fits(sizes: Sequence[int], shape: Shape) -> bool:
    return len(sizes) == len(shape) and all(wanted in (None, size) for size, wanted in zip(sizes, shape, strict=True))


def _shape_text(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"
