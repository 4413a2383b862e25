"""What Parquet and Arrow files share: which column is the audio, which are carried, and batches to rows."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.audio.cells import RATE_COLUMNS
from ttsray.audio.containers import parquet_member
from ttsray.core.errors import UsageError
from ttsray.core.tables import is_numeric
from ttsray.sources.carried import rank_and_item
from ttsray.sources.listing import Request, Row
from ttsray.sources.names import stem
from ttsray.sources.tables.fields import Fields, choices_by_name, plain_name

_SOUND = re.compile("audio|wav|flac|mp3|ogg|opus|speech|file|bytes|data", re.IGNORECASE)
_SAMPLES = re.compile(r"(audio|wav|waveform|speech|samples|array)(_(array|samples|data|values))?")


class TypedColumns:
    def __init__(self, schema: pa.Schema, request: Request) -> None:
        self._location = request.location
        choices = choices_by_name(request)
        plain = [field.name for field in schema if _is_plain(field.type)]
        paths = Fields(plain, {}).at.get("audio")
        self.embedded = _embedded_column(schema, choices.get("audio"), paths is not None)
        """The column that holds the audio itself."""

        self.holds_samples = self.embedded is not None and not _holds_files(schema.field(self.embedded).type)
        self._named_by = plain[paths] if self.holds_samples and paths is not None else None
        if self.embedded:
            # Beside a clip, times tell where it was cut from.
            choices = {"start": "", "end": "", "audio": self.embedded} | choices
        if self.holds_samples:
            _check_samples(schema, schema.field(self.embedded), request.location)
        self._names = [name for name in schema.names if name == self.embedded or name in plain]
        self._fields = Fields(self._names, choices)
        self._fields.require(request)
        others = [field for field in schema if field.name not in self._names]
        self._lists = [field.name for field in others if _is_carried_list(field.type)]
        self.names = self._names + self._lists
        """The columns that ``rows`` wants."""

        dropped = ", ".join(f"{field.name} ({field.type})" for field in others if field.name not in self._lists)
        self.notes = [f"left out, as neither plain values nor lists of them: {dropped}"] if dropped else []

    def describe(self) -> str:
        return ", ".join([self._fields.describe(), *map(plain_name, self._lists)])

    def rows(self, batch: pa.RecordBatch, first: int) -> Iterator[Row]:
        """``first`` counts from 0. Where the batch lacks the audio itself, every cell is taken to hold some."""
        data = dict(zip(batch.schema.names, batch.columns, strict=True))
        hints, inside = _hints(data[self.embedded]) if self.embedded in data else (None, None)
        columns = [hints if name == self.embedded else data[name] for name in self._names]
        cells = zip(*([None] * len(batch) if c is None else c.to_pylist() for c in columns), strict=True)
        lists = {plain_name(name): _list_values(data[name]) for name in self._lists}
        for index, values in enumerate(cells):
            row = self._fields.row(first + index + 1, values)
            if lists:
                row.carried = {name: column[index] for name, column in lists.items()} | (row.carried or {})
            if self.embedded and (inside is None or inside[index]):
                # The cell's own path is only a hint: it may be missing or repeated.
                path = values[self._names.index(self._named_by)] if self._named_by else None
                hint = path if isinstance(path, str) else row.audio and stem(posixpath.basename(row.audio))
                file = posixpath.basename(self._location).removesuffix(".parquet").removesuffix(".arrow")
                row.name = hint or f"{file}_{first + index}"
                row.audio, row.audio_member = self._location, parquet_member(self.embedded, first + index)
            yield row


def _hints(column: pa.Array) -> tuple[pa.Array | None, list[bool] | None]:
    """The cells' paths, and which cells hold audio."""
    if not pa.types.is_struct(column.type):
        return None, column.is_valid().to_pylist()
    parts = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    audio = parts.get("bytes", parts.get("array"))
    return parts.get("path"), None if audio is None else audio.is_valid().to_pylist()


def _list_values(column: pa.Array) -> list[Any]:
    """Numbers stay in NumPy where they can: a row of codes has thousands."""
    item = rank_and_item(column.type)[1]
    if not is_numeric(item):
        return list(column.to_pylist())
    return [_list_value(cell) if cell.is_valid else None for cell in column]


def _list_value(cell: pa.ListScalar) -> Any:
    values = cell.values
    shape = [len(values)]
    while pa.types.is_nested(values.type) and not values.null_count:
        lengths = pc.list_value_length(values).to_numpy()
        if (lengths != lengths[:1]).any():
            return cell.as_py()
        shape.append(lengths[0] if len(lengths) else 0)
        values = values.flatten()
    if values.null_count or values.type == pa.uint64():
        return cell.as_py()
    floats = np.float64 if values.type == pa.float64() else np.float32
    wide = np.int64 if pa.types.is_integer(values.type) else floats
    return values.to_numpy().astype(wide, copy=False).reshape(shape)


def _embedded_column(schema: pa.Schema, chosen: str | None, has_paths: bool) -> str | None:
    """Beside a column of paths, bytes or numbers under a name that says nothing of sound are something else."""
    files = {plain_name(field.name): field.name for field in schema if _holds_files(field.type)}
    arrays = {plain_name(field.name): field for field in schema if _sample_type(field.type)}
    if chosen is not None:
        name = plain_name(chosen)
        return arrays[name].name if name in arrays else files.get(name)
    has_rate = any(name in schema.names for name in RATE_COLUMNS)
    sounding = [name for name in files.values() if _SOUND.search(name) or pa.types.is_struct(schema.field(name).type)]
    for name, field in arrays.items():
        is_named_so = _SAMPLES.fullmatch(name) and (has_rate or not has_paths)
        if is_named_so or pa.types.is_struct(field.type):
            sounding.append(field.name)
    sounding.sort(key=lambda name: plain_name(name) != "audio")
    if not has_paths:
        sounding += files.values()
    return files.get("audio") or next(iter(sounding), None)


def _check_samples(schema: pa.Schema, field: pa.Field, location: str) -> None:
    beside = [part.name for part in field.type] if pa.types.is_struct(field.type) else []
    if not any(name in (*beside, *schema.names) for name in RATE_COLUMNS):
        raise UsageError(f"{location} has samples in {field.name}, but no rate. Add a column called sampling_rate.")
    item = _sample_type(field.type)
    if item != pa.int16() and not pa.types.is_floating(item):
        raise UsageError(
            f"{location} has {item} values in {field.name}, which as samples have no known scale. Store them as "
            "floats or int16, or name the audio with --columns audio=NAME."
        )


def _sample_type(type: pa.DataType) -> pa.DataType | None:
    if pa.types.is_struct(type) and type.get_field_index("array") >= 0 and not _holds_files(type):
        type = type.field("array").type
    rank, item = rank_and_item(type)
    return item if rank in (1, 2) and is_numeric(item) else None


def _is_binary(type: pa.DataType) -> bool:
    return bool(pa.types.is_binary(type) or pa.types.is_large_binary(type))


def _holds_files(type: pa.DataType) -> bool:
    return _is_binary(type) or (pa.types.is_struct(type) and type.get_field_index("bytes") >= 0)


def _is_plain(type: pa.DataType) -> bool:
    if pa.types.is_struct(type):
        return [field.name for field in type] == ["path"]
    return not (pa.types.is_nested(type) or _is_binary(type) or pa.types.is_fixed_size_binary(type))


def _is_carried_list(type: pa.DataType) -> bool:
    rank, item = rank_and_item(type)
    return rank > 0 and _is_plain(item)
