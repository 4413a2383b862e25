"""Run steps over a table of rows, and check what they give against what they declared."""

import itertools
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core.arrays import to_column, to_rows
from ttsray.core.columns import Column, WrongValue
from ttsray.core.errors import Rejection, TtsrayError
from ttsray.core.let_in import is_let_in
from ttsray.core.rows import OUT_OF_MEMORY, PASSING, PROOFREAD, TEXT_RULES, correction_of
from ttsray.core.tables import with_columns
from ttsray.core.wording import counted, printable
from ttsray.plan.spec import Spec
from ttsray.recipes.node import Node
from ttsray.run import gpu
from ttsray.steps.step import Run, Signal
from ttsray.store.journal import Verdict

_SHORT_CLIP_S = 5  # a GPU that cannot hold one is too small for the run, whichever clip it is

Signals = Mapping[Signal, Mapping[int, Any] | Sequence[Any]]
"""What was read from the corpus, by input and row."""


class Worksheet:
    """Rows go by their position in the table. Their values stay Python objects until ``finish``."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        self.rejected: dict[int, tuple[Rejection, str]] = {}
        """With the section that rejected each."""
        self.encoded: set[int] = set()
        self._values: dict[str, list[Any]] = {}
        self._made: dict[str, Column] = {}

    def reject(self, rejections: Mapping[int, Rejection], by: str) -> None:
        # A traceback's frames would keep the samples alive.
        self.rejected |= {row: (rejection.with_traceback(None), by) for row, rejection in rejections.items()}

    def run(self, node: Node, run: Run, rows: Iterable[int], signals: Signals | None = None) -> None:
        rows = [row for row in rows if row not in self.rejected]
        if not rows:
            return
        if node.encodes:
            self.encoded.update(rows)
        inputs = {signal.key: (signals or {})[signal] for signal in node.signals}
        self._run(node, run, rows, inputs | {name: self._input(name) for name in node.reads})

    def put(self, node: Node, rows: Sequence[int], outputs: Any) -> None:
        """Take a part's values for these rows."""
        columns = self._as_lists(node, len(rows), outputs)
        overruled = set()
        for values in columns.values():
            rejections = {row: value for row, value in zip(rows, values, strict=True) if isinstance(value, Rejection)}
            overruled |= {row for row, rejection in rejections.items() if self._is_overruled(node, row, rejection)}
            self.reject({row: rejection for row, rejection in rejections.items() if row not in overruled}, node.name)
        for column in node.outputs:
            if column.name not in self._made:
                self._made[column.name] = column
                self._values[column.name] = [None] * len(self.rows)
            stored, floats = self._values[column.name], column.holds_floats
            if numbers := column.conform_numbers(columns[column.name]):
                for row, number in zip(rows, numbers, strict=True):
                    stored[row] = number
                continue
            for row, value in zip(rows, columns[column.name], strict=True):
                if row in self.rejected or row in overruled:
                    continue
                try:
                    stored[row] = value = column.conform(value)
                except WrongValue as error:
                    raise TtsrayError(
                        f"{node.section.title} declares {column.name} as {column.describe()}, "
                        f"and gave {error} for the row {self._id(row)}."
                    ) from None
                if floats and not (np.isfinite(value).all() if column.shape else math.isfinite(value or 0)):
                    detail = f"the step {node.name} gave NaN or infinity for {column.name}"
                    self.reject({row: Rejection("not_finite", detail)}, node.name)

    def finish(self, spec: Spec) -> tuple[pa.Table, list[Verdict]]:
        """The rows that are left, and a verdict on each of the others."""
        return self.kept(), [spec.verdict(self.rows.slice(row, 1), *fault) for row, fault in self.rejected.items()]

    def kept(self) -> pa.Table:
        """The rows that are left, with the new columns."""
        keep = [row not in self.rejected for row in range(len(self.rows))]
        made = {}
        for name, column in self._made.items():
            made[name] = to_column(list(itertools.compress(self._values[name], keep)), column.type)
        return with_columns(self.rows.filter(keep) if self.rejected else self.rows, **made)

    def made_for(self, rows: list[int]) -> dict[str, pa.Array]:
        """The new columns of rejected rows, which are null from the step on that rejected them."""
        columns = {}
        for name, column in self._made.items():
            values = [self._values[name][row] for row in rows]
            is_missing = np.array([value is None for value in values])
            present = to_column([value for value in values if value is not None], column.type)
            columns[name] = present.take(pa.array(np.cumsum(~is_missing) - 1, mask=is_missing))
        return columns

    def _run(self, node: Node, run: Run, rows: list[int], inputs: Mapping[str, Any]) -> None:
        """A batch that is too large, or that a step rejects by raising, is halved until one row is to blame."""
        batch = {name: [values[row] for row in rows] for name, values in inputs.items()}
        with node.section.answering(f"failed on a batch of {counted(len(rows), 'row')}, from {self._id(rows[0])} on"):
            outputs = _attempt(run, batch, must_fit=len(rows) == 1 and self._is_short(rows[0]))
        if not isinstance(outputs, Rejection):
            self.put(node, rows, outputs)
            return
        if outputs.reason == OUT_OF_MEMORY and "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()  # only now has the error let go of the failed batch's tensors
        if len(rows) == 1:
            self.reject({rows[0]: outputs}, node.name)
        else:
            self._run(node, run, rows[: len(rows) // 2], inputs)
            self._run(node, run, rows[len(rows) // 2 :], inputs)

    def _is_short(self, row: int) -> bool:
        return "duration_s" in self.rows.column_names and self.column("duration_s")[row] <= _SHORT_CLIP_S

    def _is_overruled(self, node: Node, row: int, rejection: Rejection) -> bool:
        """The user's word goes before that of a step that only judges. The row has nulls in that step's columns."""
        can_be_overruled = node.only_judges and rejection.reason not in (*PASSING, "empty_text")
        if not can_be_overruled or PROOFREAD not in self.rows.column_names:
            return False
        if rejection.reason in TEXT_RULES and self.column(PROOFREAD)[row]:
            return True
        makes_text = any(column.name == "text" for column in node.outputs)
        lacks_text = makes_text and not self.column(correction_of("text"))[row]
        return is_let_in(self.column("audio_stamp")[row]) and not lacks_text

    def _as_lists(self, node: Node, count: int, outputs: Any) -> dict[str, Sequence[Any]]:
        names = [column.name for column in node.outputs]
        if not isinstance(outputs, Mapping) or set(outputs) != set(names):
            given = f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else f"a {type(outputs).__name__}"
            raise TtsrayError(f"{node.section.title} gave {given}. It must give a dict with the keys {names}.")
        for name, values in outputs.items():
            is_list = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
            if not is_list or len(values) != count:
                given = counted(len(values), "value") if is_list else f"a {type(values).__name__}"
                raise TtsrayError(
                    f"{node.section.title} gave {given} as {name} for {counted(count, 'row')}. "
                    "It must give a list with one value per row."
                )
        return dict(outputs)

    def column(self, name: str) -> list[Any]:
        if name not in self._values:
            self._values[name] = to_rows(self.rows[name])
        return self._values[name]

    def _input(self, name: str) -> list[Any]:
        if correction_of(name) not in self.rows.column_names:
            return self.column(name)
        return [new or made for new, made in zip(self.column(correction_of(name)), self.column(name), strict=True)]

    def _id(self, row: int) -> str:
        return printable(self.column("id")[row])


@gpu.explaining_faults()
def _attempt(run: Run, batch: Mapping[str, list[Any]], must_fit: bool) -> Any:
    try:
        return run(batch)
    except Rejection as rejection:
        return rejection.with_traceback(None)
    except (MemoryError, RuntimeError) as error:
        if gpu.is_out_of_memory(error) and not (must_fit and gpu.is_on_the_gpu(error)):
            return Rejection(OUT_OF_MEMORY, "the device's memory cannot hold this clip, even alone")
        raise
