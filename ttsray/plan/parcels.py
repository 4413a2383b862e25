"""The unit of work: a few minutes of clips that go through the pipeline, and are committed, together."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.plan.plan import Plan

_MAX_CLIPS = 2000
_UNITS_PER_FILE = 20


@dataclass
class Unit:
    """It travels as a block of one row. Ray then neither merges nor splits it, so a retry gets the same clips."""

    number: int
    needs: int
    rows: pa.Table
    planned_clips: int = 0
    planned_s: float = 0
    encoded: int = 0
    rejected: list[tuple[str, str, str]] = field(default_factory=list)
    """The audio stamp, reason and detail of each clip that left ``rows``."""
    notes: list[str] = field(default_factory=list)
    failure: tuple[int, str] | None = None
    """The exit status and message of an error that ends the run."""

    def reject(self, rejections: Mapping[int, Rejection]) -> None:
        if rejections:
            stamps = self.rows["audio_stamp"]
            self.rejected += [(stamps[row].as_py(), why.reason, why.detail) for row, why in rejections.items()]
            self.rows = self.rows.filter(np.isin(np.arange(len(self.rows)), list(rejections), invert=True))

    def to_block(self, **more: object) -> pa.Table:
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in self.rows]
        rows = pa.StructArray.from_arrays(columns, self.rows.column_names)
        header = {name: value for name, value in vars(self).items() if name != "rows"}
        cells = {"header": json.dumps(header), **more}
        return pa.table(
            {"rows": pa.LargeListArray.from_arrays([0, len(rows)], rows)} | {k: [v] for k, v in cells.items()}
        )

    @classmethod
    def from_block(cls, block: pa.Table) -> "Unit":
        return cls(rows=pa.Table.from_struct_array(block["rows"][0].values), **json.loads(block["header"][0].as_py()))


def split(durations_s: np.ndarray, actors: int, least_s: float, most_s: float) -> Iterator[slice]:
    """Units start with one clip, for an early first result, grow, and shrink again so that all actors end together."""
    ends_s = np.cumsum(durations_s)
    start = 0
    for number in itertools.count():
        if start == len(ends_s):
            return
        done_s = ends_s[start] - durations_s[start]
        wave = number // actors
        size_s = min(most_s, least_s * 3 ** min(wave, 9), max(least_s, (ends_s[-1] - done_s) / (3 * actors)))
        end = int(np.searchsorted(ends_s, done_s + size_s, side="right")) if wave else 0
        end = min(max(end, start + 1), start + _MAX_CLIPS)
        yield slice(start, end)
        start = end


def write_units(folder: str, plan: Plan, actors: int, least_s: float, most_s: float) -> int:
    """Store the units for the workers to fetch by number, and count them. Clips stay in source order, which keeps
    the spans of one recording, and the members of one archive, together."""
    durations_s = plan.clips["duration_s"].to_numpy()

    def units() -> Iterator[pa.RecordBatch]:
        number = itertools.count()
        for needs in np.unique(plan.needs[plan.needs > 0]):
            positions = np.flatnonzero(plan.needs == needs)
            for part in split(durations_s[positions], actors, least_s, most_s):
                at = positions[part]
                unit = Unit(next(number), int(needs), plan.rows(at), len(at), float(durations_s[at].sum()))
                yield unit.to_block().to_batches()[0]

    count, stream = 0, units()
    while batches := list(itertools.islice(stream, _UNITS_PER_FILE)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, batches[0].schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        storage.write_bytes(f"{folder}/units-{count // _UNITS_PER_FILE}", sink.getvalue(), durable=False)
        count += len(batches)
    return count


def read_unit(folder: str, number: int) -> Unit:
    with storage.open_file(f"{folder}/units-{number // _UNITS_PER_FILE}") as file:
        batch = pa.ipc.open_file(file).get_batch(number % _UNITS_PER_FILE)
    return Unit.from_block(pa.Table.from_batches([batch]))
