"""Conditions on a column, as users type them: ``duration_s<=12``, ``speaker=anna,ben``, ``quality>=p15``."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import UsageError
from ttsray.core.nearest import describe_unknown
from ttsray.core.tables import is_numeric
from ttsray.store.dataset import StoredDataset

_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|==|=|<|>)(?![<>=])(.*)", re.DOTALL)
_QUOTED = re.compile(r"""\A(['"])(.*)\1\Z""", re.DOTALL)
_ANOTHER = re.compile(r"(?:\s(?:and|or)\s|[,;&|])\s*(\w+)\s*(?:[<>=]|!=)", re.IGNORECASE)
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?$"
_PERCENTILE = re.compile(r"p([0-9]+\.?[0-9]*)", re.IGNORECASE)
_ORDERS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_NO_VALUE = ["", "-", "na", "n/a", "nan", "none", "null"]


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    operator: str
    value: str
    loose: bool
    """Letter case and the spelling of numbers do not count. Ids and speakers are names, and must match exactly."""
    names_exactly: bool

    def holds(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """True or false for each cell, never null."""
        if self.operator in _ORDERS:
            numbers = cells if is_numeric(cells.type) else self._to_numbers(cells)
            return pc.fill_null(_compare(_ORDERS[self.operator], numbers, self.value), False)
        equal = self._is_among(cells, self._values())
        return pc.invert(equal) if self.operator == "!=" else equal

    def mistyped(self, dataset: StoredDataset) -> str:
        """A sentence on the names in the filter that no row has, or nothing."""

        def column() -> Iterator[pa.ChunkedArray]:
            return (table.column(0) for table in dataset.tables([self.column]))

        unknown = self._unknown_names(column())
        return f"No row has the {self.column} {describe_unknown(unknown, column())}." if unknown else ""

    def _unknown_names(self, column: Iterable[pa.ChunkedArray]) -> list[str]:
        """The typed names that no cell holds. With ``!=`` they keep the rows that were meant to go.

        One that differs from a cell only in letter case is refused.
        """
        if not self.names_exactly:
            return []
        values = self._values()
        names: dict[str, None] = {}
        for cells in column:
            near = cells.filter(pc.is_in(normalised(cells), normalised(pa.array(values))))
            names |= dict.fromkeys(pc.unique(near.cast(pa.string())).drop_null().to_pylist())
            if values <= names.keys():
                return []
        for value in sorted(values - set(names)):
            if meant := [name for name in names if name.lower() == value.lower() and name not in values]:
                raise UsageError(f"The filter {self.text!r} names {value!r}, which is spelt {meant[0]!r} here.")
        if self.value in names or _unquoted(self.value) in names:
            return []
        typed = (value.strip() for value in self.value.split(","))
        unknown = (_unquoted(value) for value in typed if value not in names)
        return list(dict.fromkeys(value for value in unknown if value and value not in names))

    def _values(self) -> set[str]:
        """With and without quotes. The whole value counts too, so that a label may hold a comma."""
        typed = {self.value, *(value.strip() for value in self.value.split(","))}
        return typed | set(map(_unquoted, typed))

    def _is_among(self, cells: pa.ChunkedArray, values: set[str]) -> pa.ChunkedArray:
        if is_numeric(cells.type):
            numbers = cells
            equal = pc.and_(pc.is_null(cells), "" in values)
        elif self.loose:
            words = normalised(cells)
            numbers = _parse_numbers(words)
            equal = pc.is_in(words, normalised(pa.array(values)))
        else:
            return pc.is_in(pc.fill_null(cells.cast(pa.string()), ""), pa.array(values))
        for value in filter(_is_number, values):
            equal = pc.or_(equal, pc.fill_null(_compare("equal", numbers, value), False))
        return equal

    def _to_numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        words = normalised(cells)
        numbers = _parse_numbers(words)
        others = cells.filter(pc.and_not(pc.is_null(numbers), pc.is_in(words, pa.array(_NO_VALUE))))
        if len(others):
            raise UsageError(
                f"The filter {self.text!r} needs numbers such as 3.5, but {self.column} holds "
                f"{str(others[0].as_py())[:60]!r}. Correct the source, or leave such rows out with an earlier filter."
            )
        return numbers


def parse_condition(text: str, dataset: StoredDataset) -> Condition:
    schema, carried = dataset.schema(), dataset.info.carried_columns
    match = _CONDITION.fullmatch(text)
    if not match:
        raise UsageError(
            f"{text!r} is not a filter. Write a column, one of = != < <= > >=, and a value, as in 'duration_s<=12'."
        )
    name, operator, value = (part.strip() for part in match.groups())
    usable = [field.name for field in schema if _is_plain(field.type) and not field.name.endswith("_stamp")]
    usable += [column for column in carried if column not in usable and _is_plain(schema.field(column).type)]
    column = find_column(name, usable)
    if column is None:
        raise UsageError(f"The filter {text!r} names no column of single values. Choose from: {', '.join(usable)}.")
    if any(find_column(word, usable) for word in _ANOTHER.findall(value)):
        raise UsageError(f"The filter {text!r} holds several conditions. Give each as a filter of its own.")
    if operator in _ORDERS and (percent := _PERCENTILE.fullmatch(value)):
        value = repr(_percentile(dataset, column, float(percent[1]), text))
    holds_numbers = is_numeric(schema.field(column).type)
    must_be_numbers = []
    if operator in _ORDERS:
        must_be_numbers = [value]
    elif value and holds_numbers:
        must_be_numbers = value.split(",")
    if not all(_is_number(number.strip()) for number in must_be_numbers):
        raise UsageError(f"The filter {text!r} needs a number such as 3.5 in place of {value!r}.")
    loose = column in carried or column == "language"
    by_number = operator in _ORDERS or holds_numbers
    return Condition(text, column, operator, value, loose, names_exactly=not (loose or by_number))


def find_column(name: str, columns: Sequence[str]) -> str | None:
    if name in columns:
        return name
    return next((column for column in columns if column.strip().lower() == name.lower()), None)


def normalised(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """As trimmed text in lower case, with "" for null."""
    return pc.utf8_lower(pc.utf8_trim_whitespace(pc.fill_null(cells.cast(pa.string()), "")))


def _percentile(dataset: StoredDataset, column: str, percent: float, text: str) -> float:
    """Among all rows that have a number there, so that it is the same limit whatever else is selected."""
    if percent > 100:
        raise UsageError(f"The filter {text!r} needs a percentile from p0 to p100.")
    parts = [np.zeros(0, np.float32)]
    for table in dataset.tables([column]):
        cells = table.column(0)
        numbers = (cells if is_numeric(cells.type) else _parse_numbers(normalised(cells))).to_numpy()
        parts.append(numbers[np.isfinite(numbers)])
    numbers = np.concatenate(parts)
    if not len(numbers):
        raise UsageError(f"The filter {text!r} needs a percentile of {column}, and no row has a number there.")
    return float(np.percentile(numbers, percent, overwrite_input=True))


def _unquoted(value: str) -> str:
    return _QUOTED.sub(r"\2", value)


def _is_plain(type: pa.DataType) -> bool:
    return not (pa.types.is_nested(type) or pa.types.is_binary(type) or pa.types.is_large_binary(type))


def _is_number(word: str) -> bool:
    return re.match(_NUMBER, word.lower()) is not None


def _parse_numbers(words: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(words, _NUMBER), words, None).cast(pa.float64())


def _compare(function: str, numbers: pa.ChunkedArray, value: str) -> pa.ChunkedArray:
    # In the column's own precision, so that a stored 0.6 is not above the 0.6 that the user typed.
    type = pa.float32() if numbers.type == pa.float32() else pa.float64()
    return pc.call_function(function, [numbers.cast(type, safe=False), pa.scalar(float(value), type)])
