"""The table that passes between the pipeline's stages: a row for each clip, whether or not it was rejected.

Beside the plan's columns and the steps' values, a row says what has happened to its clip. So any stage can take any
rows, however an executor has split or joined the batches.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import with_columns
from ttsray.plan.batches import NEED, NUMBER
from ttsray.run.waves import without_waves
from ttsray.run.worksheet import Worksheet

REASON, DETAIL, SECTION, STAGE = "_rejected_reason", "_rejected_detail", "_rejected_by", "_rejected_in"
"""They are null, or missing, for a clip that goes on."""

WAITING = "waiting"
"""The activity of an actor that stood idle before a batch came."""

_ENCODED, _NOTES, _SPENT = "_encoded", "_summary_notes", "_spent_s_"


class Stopwatch:
    def __init__(self) -> None:
        self.spent_s: dict[str, float] = {}

    @property
    def work_s(self) -> float:
        return sum(self.spent_s.values()) - self.spent_s.get(WAITING, 0)

    def spend(self, activity: str, seconds: float) -> None:
        self.spent_s[activity] = self.spent_s.get(activity, 0) + seconds

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Less what an inner block puts down to something else."""
        began_s = time.monotonic() - self.work_s
        yield
        self.spend(activity, time.monotonic() - self.work_s - began_s)


class BatchTable:
    """Clips that need the same sections, while a stage works on them."""

    def __init__(self, table: pa.Table) -> None:
        self.need: list[str] = table[NEED][0].as_py().split()
        self.number: int = table[NUMBER][0].as_py()
        """Of the first clip. A task that runs again gets the same one."""
        self.watch = Stopwatch()
        for name in table.column_names:
            if name.startswith(_SPENT) and table[name].null_count < len(table):
                self.watch.spend(name.removeprefix(_SPENT), pc.sum(table[name]).as_py())
        self.notes: dict[str, None] = {}
        """For the summary."""
        if _NOTES in table.column_names:
            self.add_notes(pc.list_flatten(table[_NOTES]).to_pylist())
        table = table.drop_columns([name for name in table.column_names if name.startswith((_SPENT, _NOTES))])
        if _ENCODED not in table.column_names:
            table = table.append_column(_ENCODED, pa.repeat(False, len(table)))
        self.kept, self.rejected = table, []
        if REASON in table.column_names:
            self.kept = table.filter(table[REASON].is_null())
            self.rejected = list(filter(len, [without_waves(table).filter(table[REASON].is_valid())]))

    def add_notes(self, notes: Iterable[str]) -> None:
        self.notes |= dict.fromkeys(notes)

    def take_results(self, sheet: Worksheet, stage: str) -> None:
        """The worksheet is of the kept clips."""
        encoded = sheet.rows[_ENCODED].to_numpy().copy()
        encoded[list(sheet.encoded)] = True
        sheet.rows = with_columns(sheet.rows, **{_ENCODED: pa.array(encoded)})
        if sheet.rejected:
            self.rejected.append(_rejected_rows(sheet, stage))
        self.kept = sheet.kept()

    def total(self, column: str) -> float:
        return sum(pc.sum(part[column], min_count=0).as_py() for part in [self.kept, *self.rejected])

    @property
    def clips(self) -> int:
        return len(self.kept) + sum(map(len, self.rejected))

    @property
    def encoded(self) -> int:
        """The clips that were given to a step that takes audio."""
        return int(self.total(_ENCODED))

    def to_table(self) -> pa.Table:
        """Each clip carries an equal share of the time spent, and the first carries the notes."""
        table = pa.concat_tables([self.kept, *self.rejected], promote_options="default")
        for activity, seconds in self.watch.spent_s.items():
            table = table.append_column(_SPENT + activity, pa.array(np.full(len(table), seconds / len(table))))
        if self.notes:
            notes = [list(self.notes), *[None] * (len(table) - 1)]
            table = table.append_column(_NOTES, pa.array(notes, pa.list_(pa.string())))
        return table


def split_by_need(table: pa.Table) -> list[BatchTable]:
    needs = pc.unique(table[NEED])
    if len(needs) == 1:
        return [BatchTable(table)]
    return [BatchTable(table.filter(pc.equal(table[NEED], need))) for need in needs]


def _rejected_rows(sheet: Worksheet, stage: str) -> pa.Table:
    rejected = sheet.rejected
    columns = {
        REASON: [rejection.reason for rejection, _ in rejected.values()],
        DETAIL: [rejection.detail for rejection, _ in rejected.values()],
        SECTION: [section for _, section in rejected.values()],
        STAGE: [stage] * len(rejected),
    }
    cells = {name: pa.array(values, pa.string()) for name, values in columns.items()}
    return with_columns(without_waves(sheet.rows).take(list(rejected)), **sheet.made_for(list(rejected)), **cells)
