"""The selected rows, a part of a shard at a time. A row is found again by its shard's number and its own."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.store import pt
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import with_places
from ttsray.targets.export.request import ExportRequest

PLACE = pa.schema({"shard": pa.int32(), "row": pa.int32()})

VERSION = 1
"""Raise it when a file that is made from stored columns would get other bytes."""


def read_selected(dataset: StoredDataset, keep: np.ndarray, columns: Sequence[str]) -> Iterator[pa.Table]:
    """These columns, with ``shard``, ``row`` and a ``key`` that is the same only for the very same stored values."""
    for number, (shard, place) in enumerate(with_places(dataset.info.shards)):
        rows = np.flatnonzero(keep[place]).astype(np.int32)
        if len(rows):
            table = dataset.read_shard(shard, columns).take(rows)
            key = pc.binary_join_element_wise(f"{VERSION}:{shard.sha256[:16]}", pa.array(rows).cast(pa.string()), ":")
            table = table.append_column("shard", pa.array(np.full(len(rows), number, np.int32)))
            yield table.append_column("row", pa.array(rows)).append_column("key", key)


def load_named_rows(request: ExportRequest, table: str, columns: Sequence[str] = ()) -> int:
    """Make a table of ``read_selected``, with the ``name`` of each row's ``.pt`` file. Returns its number of rows."""
    stored = request.dataset.schema()
    schema = pa.schema([*pt.NAMING, *PLACE, ("key", pa.string()), *map(stored.field, columns)])

    def named() -> Iterator[pa.Table]:
        for rows in read_selected(request.dataset, request.selected.keep, ["id", *columns]):
            yield pa.table({name: rows[name] for name in rows.column_names} | pt.naming(rows["id"]))

    count = request.database.load(table, schema, named())
    pt.settle_clashes(request.database, table)
    return count


def with_stored(
    dataset: StoredDataset, places: pa.Table, columns: Sequence[str], rows_at_once: int = 256
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """A few rows of a table that is ordered by ``shard`` and ``row``, and beside them these stored columns of each."""
    shards, rows = places["shard"].to_numpy(), places["row"].to_numpy()
    for number in np.unique(shards).tolist():
        first, last = np.searchsorted(shards, [number, number + 1])
        part_start = 0
        for part in dataset.read_in_parts(dataset.info.shards[number], columns):
            part_end = part_start + len(part)
            begin, end = first + np.searchsorted(rows[first:last], [part_start, part_end])
            for start in range(begin, end, rows_at_once):
                stop = min(start + rows_at_once, end)
                yield places.slice(start, stop - start), part.take(rows[start:stop] - part_start)
            if end == last:
                break
            part_start = part_end
