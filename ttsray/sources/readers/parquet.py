"""Parquet, with paths to the audio, or with audio files or their samples inside it."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.audio.cells import storage_schema, storage_table
from ttsray.core import storage
from ttsray.core.batching import runs
from ttsray.core.errors import UsageError
from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.readers.typed_columns import TypedColumns

MAX_ROW_GROUP_BYTES = 2 << 30
"""A worker holds the audio of one row group."""


def open_parquet(request: Request) -> Listing:
    location = request.location
    try:
        with storage.open_file(location) as file:
            metadata = pq.read_metadata(file)
    except pa.ArrowInvalid as error:
        raise UsageError(f"{location} is not a whole Parquet file. Copy it again. ({error})") from error
    if not metadata.num_rows:
        raise NotAManifest(f"{location} has no rows.")
    columns = TypedColumns(storage_schema(metadata.schema.to_arrow_schema()), request)
    if columns.embedded:
        _check_row_groups(metadata, location)

    counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]

    def parts(rows: int) -> list[tuple[list[int], int]]:
        neighbours = runs(range(len(counts)), counts.__getitem__, rows)
        return [(groups, sum(counts[group] for group in groups)) for groups in neighbours]

    def rows(groups: Sequence[int] = range(len(counts))) -> Iterator[Row]:
        try:
            yield from _rows(location, columns, groups, sum(counts[: groups[0]]))
        except pa.ArrowInvalid as error:
            raise UsageError(f"{location} is a damaged Parquet file. Copy it again. ({error})") from error

    kind = "parquet (audio inside)" if columns.embedded else "parquet"
    return Listing(location, kind, columns.describe(), rows, columns.notes, least_rows=sum(counts), parts=parts)


def _check_row_groups(metadata: pq.FileMetaData, location: str) -> None:
    largest = max(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    if largest > MAX_ROW_GROUP_BYTES:
        raise UsageError(
            f"{location} has a row group of {largest / 2**30:.1f} GiB, and the limit is 2 GiB. "
            "Write it again with row_group_size=100."
        )


def _rows(location: str, columns: TypedColumns, groups: Sequence[int], first: int) -> Iterator[Row]:
    audio = columns.embedded
    with storage.open_file(location) as file:
        reader = pq.ParquetFile(file)
        for group in groups:
            read_audio = audio is not None and not _all_embedded(reader.metadata.row_group(group), audio)
            wanted = [name if name != audio or read_audio else f"{name}.path" for name in columns.names]
            for batch in reader.iter_batches(64 if read_audio else 4096, [group], wanted, use_threads=False):
                yield from columns.rows(storage_table(batch), first)
                first += len(batch)


def _all_embedded(group: pq.RowGroupMetaData, column: str) -> bool:
    """Whether the statistics show audio in every cell, which spares reading it."""
    for chunk in map(group.column, range(group.num_columns)):
        path = chunk.path_in_schema
        if path in (column, f"{column}.bytes") or path.startswith((f"{column}.array.", f"{column}.list.")):
            return bool(chunk.statistics and chunk.statistics.has_null_count and chunk.statistics.null_count == 0)
    return False
