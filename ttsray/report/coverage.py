"""What the tokenizer loses, and what the target trainer would cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.columns import Column
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted, printable
from ttsray.steps.text.lost import LostCharacters
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import count_rows

_ROWS_SHOWN = 5


@dataclass
class _Overlong:
    column: Column
    limit: int
    rows: int = 0
    longest: tuple[tuple[int, str], ...] = ()

    def add(self, ids: pa.ChunkedArray, lengths: np.ndarray) -> None:
        over = lengths > self.limit
        found = list(zip(lengths[over].tolist(), ids.filter(over).to_pylist(), strict=True))
        self.merge(len(found), found)

    def merge(self, rows: int, found: Sequence[tuple[int, str]]) -> None:
        self.rows += rows
        self.longest = tuple(sorted([*self.longest, *found], key=lambda row: (-row[0], row[1]))[:_ROWS_SHOWN])

    def line(self) -> str:
        shown = ", ".join(f"{printable(row_id)} ({length:,})" for length, row_id in self.longest)
        more = f" and {self.rows - len(self.longest):,} more" if self.rows > len(self.longest) else ""
        cut = f"{counted(self.rows, 'row')} at {self.limit} {self.column.frames_name}"
        return f"The trainer would cut {cut}: {shown}{more}."


class Coverage:
    def __init__(self, limits: Mapping[Column, int]) -> None:
        self._lost = LostCharacters()
        self._overlong = [_Overlong(column, limit) for column, limit in limits.items()]

    def add(self, table: pa.Table, estimates: Mapping[str, np.ndarray] | None = None) -> None:
        """Take in ``id``, ``text``, and whichever of ``lost_chars`` and the limited columns it has. ``estimates`` holds
        the numbers of frames for columns that are not made yet."""
        if "lost_chars" in table.column_names:
            lossy = table.select(["lost_chars", "id", "text"]).filter(pc.not_equal(table["lost_chars"], ""))
            for lost, row_id, text in zip(*(column.to_pylist() for column in lossy.columns), strict=True):
                self._lost.add(lost, row_id, text or "")
        for overlong in self._overlong:
            name = overlong.column.name
            if name in table.column_names:
                overlong.add(table["id"], overlong.column.count_frames(table[name]))
            elif estimates and name in estimates:
                overlong.add(table["id"], estimates[name])

    def merge(self, other: "Coverage") -> None:
        """Take in what was added to another with the same limits."""
        self._lost.merge(other._lost)
        for own, more in zip(self._overlong, other._overlong, strict=True):
            own.merge(more.rows, more.longest)

    def lines(self) -> list[str]:
        """Empty when all is well."""
        lines = []
        if self._lost.rows:
            lines.append(f"Characters become unknown or vanish in {counted(self._lost.rows, 'row')}:")
            lines += self._lost.lines()
            lines.append("  Add them with train-tokenizer --extend, or reject rows with --set limits.reject_lost=true.")
        if cut := [overlong.line() for overlong in self._overlong if overlong.rows]:
            lines += [*cut, "  Such rows are flagged over_limit, and left out of what goes to a trainer."]
        return lines


def coverage_lines(dataset: StoredDataset, limits: Mapping[Column, int], tasks: Tasks) -> list[str]:
    """For a finished dataset."""
    columns = [column.name for column in limits]
    if "lost_chars" in dataset.columns:
        columns += ["lost_chars", "text"]
    if not columns:
        return []
    tasks.expect(count_rows(dataset.info.shards))
    # It needs no query, but many rows are better read in a task than on the driver.
    return tasks.compare(lambda _: _read_lines(dataset, limits, ["id", *columns]))


def _read_lines(dataset: StoredDataset, limits: Mapping[Column, int], columns: list[str]) -> list[str]:
    coverage = Coverage(limits)
    for shard in dataset.info.shards:
        for table in dataset.read_in_parts(shard, columns):
            coverage.add(table)
    return coverage.lines()
