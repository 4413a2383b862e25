"""What ``ttsray show`` prints: rows as a table or as JSON, and a dataset's totals."""

import json
import math
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from ttsray.core.wording import counted, format_duration, printable
from ttsray.store.dataset import StoredDataset
from ttsray.store.flags import flag_counts, has_current_flags

_WIDEST_PADDED = 60
_LEAST_LAST = 20
_ITEMS_SHOWN = 8


def total_lines(dataset: StoredDataset) -> list[str]:
    counts = dataset.info.counts
    kept = f"Kept:     {counted(counts.rows_kept, 'clip')} ({format_duration(counts.audio_s)})"
    if "recording" in dataset.schema().names:
        kept += f", from {counted(counts.recordings_kept, 'recording')}"
    flagged = _counts(flag_counts(dataset)) if has_current_flags(dataset) else "not known until: ttsray report"
    lines = [f"{dataset.location}, of the recipe {dataset.info.recipe['name']}", kept]
    return list(map(printable, [*lines, f"Rejected: {_counts(counts.rejected_by_reason)}", f"Flagged:  {flagged}"]))


def _counts(rows: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in rows.items()) or "none"


def json_lines(tables: Iterable[pa.Table]) -> Iterator[str]:
    """In ASCII, so that any terminal's encoding carries them and no text holds a line break."""
    for table in tables:
        for row in _rows(table):
            yield json.dumps({name: _finite(value) for name, value in row.items()}, default=str) + "\n"


def table_lines(tables: Iterable[pa.Table]) -> Iterator[str]:
    """The first rows set the columns' widths. On a terminal, the last column is cut to fit."""
    aligner = None
    for table in filter(len, tables):
        table = _with_hours(table)
        rows = [[_cell(value) for value in row.values()] for row in _rows(table)]
        if aligner is None:
            rows.insert(0, list(map(printable, table.column_names)))
            aligner = _Aligner(table.schema, rows)
        yield from map(aligner.line, rows)


class _Aligner:
    def __init__(self, schema: pa.Schema, rows: list[list[str]]) -> None:
        self._widths = [min(max(map(cell_len, cells)), _WIDEST_PADDED) for cells in zip(*rows, strict=True)]
        self._is_number = [pa.types.is_integer(type) or pa.types.is_floating(type) for type in schema.types]
        room = shutil.get_terminal_size().columns - sum(width + 2 for width in self._widths[:-1])
        self._room = max(room, _LEAST_LAST) if sys.stdout.isatty() else None

    def line(self, row: list[str]) -> str:
        if self._room and cell_len(row[-1]) > self._room:
            row = [*row[:-1], set_cell_size(row[-1], self._room - 1) + "…"]
        cells = []
        for cell, width, is_number in zip(row, self._widths, self._is_number, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if is_number else cell + padding)
        return "  ".join(cells).rstrip() + "\n"


def _with_hours(table: pa.Table) -> pa.Table:
    """A group's seconds are hard to read."""
    if table.column_names[1:] != ["clips", "duration_s"]:
        return table
    times = [None if seconds is None else format_duration(seconds) for seconds in table["duration_s"].to_pylist()]
    return table.append_column("time", pa.array(times, pa.string()))


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    for number, field in enumerate(table.schema):
        if field.type == pa.float32():  # by way of its shortest digits, or 0.6 would be 0.6000000238418579
            table = table.set_column(number, field.name, table[number].cast(pa.string()).cast(pa.float64()))
    return list(table.to_pylist())


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> str:
    if value is None or value == []:
        return "-"
    if isinstance(value, list):
        return ",".join(map(_cell, value[:_ITEMS_SHOWN])) + ",…" * (len(value) > _ITEMS_SHOWN)
    if isinstance(value, float):
        return f"{value:.2f}" if value == 0 or abs(value) >= 0.1 else f"{value:.2g}"
    text = str(value)
    return text if text.isprintable() else printable(text)
