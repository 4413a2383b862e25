"""Parquet, with paths to the audio or with the audio files inside it."""

import posixpath
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.audio.containers import parquet_member
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.manifests.listing import Listing, NotAManifest, Request, Row
from ttsray.manifests.names import stem
from ttsray.manifests.tables.fields import Fields, choices_by_name, plain_name

MAX_ROW_GROUP_BYTES = 2 << 30
"""A worker holds the audio of one row group."""

_SOUND = re.compile("audio|wav|flac|mp3|ogg|opus|speech|file|bytes|data", re.IGNORECASE)


def open_parquet(request: Request) -> Listing:
    location, choices = request.location, choices_by_name(request)
    try:
        with storage.open_file(location) as file:
            metadata = pq.read_metadata(file)
    except pa.ArrowInvalid as error:
        raise UsageError(f"{location} is not a whole Parquet file. Copy it again. ({error})") from error
    if not metadata.num_rows:
        raise NotAManifest(f"{location} has no rows.")
    schema = metadata.schema.to_arrow_schema()
    if column := _embedded_column(schema, choices.get("audio")):
        choices = {"start": "", "end": "", "audio": column} | choices  # beside a clip, these tell where it was cut from
        _check_row_groups(metadata, location)
    names = [field.name for field in schema if field.name == column or _is_plain(field.type)]
    fields = Fields(names, choices)
    fields.require(request)

    def rows() -> Iterator[Row]:
        try:
            yield from _rows(location, names, fields, column)
        except pa.ArrowInvalid as error:
            raise UsageError(f"{location} is a damaged Parquet file. Copy it again. ({error})") from error

    return Listing(location, "parquet (audio inside)" if column else "parquet", fields.describe(), rows)


def _embedded_column(schema: pa.Schema, chosen: str | None) -> str | None:
    """The column of audio files. Beside a column of paths, bytes under any other name are something else."""
    embedded = {plain_name(field.name): field.name for field in schema if _holds_files(field.type)}
    if chosen is not None or "audio" in embedded:
        return embedded.get(plain_name("audio" if chosen is None else chosen))
    has_paths = "audio" in Fields([field.name for field in schema if _is_plain(field.type)], {}).at
    sounding = [
        name for name in embedded.values() if _SOUND.search(name) or pa.types.is_struct(schema.field(name).type)
    ]
    return next(iter(sounding or ([] if has_paths else embedded.values())), None)


def _is_binary(type: pa.DataType) -> bool:
    return bool(pa.types.is_binary(type) or pa.types.is_large_binary(type))


def _holds_files(type: pa.DataType) -> bool:
    return _is_binary(type) or (pa.types.is_struct(type) and type.get_field_index("bytes") >= 0)


def _is_plain(type: pa.DataType) -> bool:
    if pa.types.is_struct(type):
        return [field.name for field in type] == ["path"]
    return not (pa.types.is_nested(type) or _is_binary(type) or pa.types.is_fixed_size_binary(type))


def _check_row_groups(metadata: pq.FileMetaData, location: str) -> None:
    largest = max(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    if largest > MAX_ROW_GROUP_BYTES:
        raise UsageError(
            f"{location} has a row group of {largest / 2**30:.1f} GiB, and the limit is 2 GiB. "
            "Write it again with row_group_size=100."
        )


def _rows(location: str, names: list[str], fields: Fields, column: str | None) -> Iterator[Row]:
    with storage.open_file(location) as file:
        reader, number = pq.ParquetFile(file), 0
        for group in range(reader.num_row_groups):
            read_audio = column is not None and not _all_embedded(reader.metadata.row_group(group), column)
            wanted = [name if name != column or read_audio else f"{name}.path" for name in names]
            for batch in reader.iter_batches(64 if read_audio else 4096, [group], wanted, use_threads=False):
                data = batch.to_pydict()
                absent = [None] * batch.num_rows
                for values in zip(*(data.get(name, absent) for name in names), strict=True):
                    number += 1
                    cell = values[names.index(column)] if column else None
                    if isinstance(cell, bytes):
                        values, cell = tuple(None if v is cell else v for v in values), {"bytes": cell}
                    row = fields.row(number, values)
                    if column and (not read_audio or (cell and cell["bytes"] is not None)):
                        _embed(row, location, column, number - 1)
                    yield row


def _all_embedded(group: pq.RowGroupMetaData, column: str) -> bool:
    """Whether the statistics show a file in every cell, which spares reading them."""
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.path_in_schema in (column, f"{column}.bytes"):
            return bool(chunk.statistics and chunk.statistics.has_null_count and chunk.statistics.null_count == 0)
    return False


def _embed(row: Row, location: str, column: str, index: int) -> None:
    """The cell's own path is only a hint: it may be missing or repeated."""
    hint = stem(posixpath.basename(row.audio)) if row.audio else None
    row.name = hint or f"{posixpath.basename(location).removesuffix('.parquet')}_{index}"
    row.audio, row.audio_member = location, parquet_member(column, index)
