"""The parcel: a few minutes of clips that need the same steps, and are computed and committed together."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.plan.plan import Plan

_MAX_CLIPS = 2000
_PARCELS_PER_FILE = 20


@dataclass
class Parcel:
    """It travels as a block of one row. Ray then neither merges nor splits it, so a retry gets the same clips."""

    number: int
    need: list[str]
    rows: pa.Table
    planned_clips: int = 0
    planned_s: float = 0
    encoded: int = 0
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    """One for each clip that left ``rows``."""
    notes: list[str] = field(default_factory=list)
    failure: tuple[int, str] | None = None
    """The exit status and message of an error that ends the run."""

    def to_block(self, **more: object) -> pa.Table:
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in self.rows]
        rows = pa.StructArray.from_arrays(columns, self.rows.column_names)
        header = {name: value for name, value in vars(self).items() if name != "rows"}
        cells = {"header": json.dumps(header), **more}
        return pa.table(
            {"rows": pa.LargeListArray.from_arrays([0, len(rows)], rows)} | {k: [v] for k, v in cells.items()}
        )

    @classmethod
    def from_block(cls, block: pa.Table) -> "Parcel":
        return cls(rows=pa.Table.from_struct_array(block["rows"][0].values), **json.loads(block["header"][0].as_py()))


def split(durations_s: np.ndarray, actors: int, least_s: float, most_s: float) -> Iterator[slice]:
    """Parcels start with one clip, for an early result, grow, and shrink again so that all actors end together."""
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


def write_parcels(folder: str, plan: Plan, todo: np.ndarray, actors: int, least_s: float, most_s: float) -> int:
    """Store the parcels for the workers to fetch by number, and count them. Clips stay in source order, which keeps
    the spans of one recording, and the members of one archive, together."""
    durations_s = plan.clips["duration_s"].to_numpy()

    def parcels() -> Iterator[pa.RecordBatch]:
        number = itertools.count()
        for need in np.unique(plan.need[todo]):
            positions = np.flatnonzero(plan.need == need)
            for part in split(durations_s[positions], actors, least_s, most_s):
                at, sections = positions[part], sorted(plan.needs[need])
                parcel = Parcel(next(number), sections, plan.rows(at), len(at), float(durations_s[at].sum()))
                yield parcel.to_block().to_batches()[0]

    count, stream = 0, parcels()
    while batches := list(itertools.islice(stream, _PARCELS_PER_FILE)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, batches[0].schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        storage.write_bytes(f"{folder}/parcels-{count // _PARCELS_PER_FILE}", sink.getvalue(), durable=False)
        count += len(batches)
    return count


def read_parcel(folder: str, number: int) -> Parcel:
    with storage.open_file(f"{folder}/parcels-{number // _PARCELS_PER_FILE}") as file:
        batch = pa.ipc.open_file(file).get_batch(number % _PARCELS_PER_FILE)
    return Parcel.from_block(pa.Table.from_batches([batch]))
