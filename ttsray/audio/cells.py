"""Audio in a cell of a Parquet or Arrow file: a file's bytes, or an array of samples."""

import functools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.audio.streams import wav
from ttsray.core import storage
from ttsray.core.errors import Rejection

RATE_COLUMNS = ("sampling_rate", "sample_rate", "sr")
"""Where an array of samples has its rate: in its own struct, or in a column beside it."""

_MAX_CHANNELS = 32


def arrow_batches(location: str) -> Iterator[pa.RecordBatch]:
    """Of Arrow's stream or file form. A file on a disk is mapped, so only the columns that are used get read."""
    with storage.open_file(location) if storage.is_remote(location) else pa.memory_map(location) as file:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        try:
            reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
            batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
            yield from map(storage_table, batches)
        except OSError as error:
            # Arrow reports damage as a failed read too. Only an object store's reads can really fail.
            if storage.is_remote(location) and "Expected to be able to read" not in str(error):
                raise
            raise pa.ArrowInvalid(str(error)) from error


def storage_schema(schema: pa.Schema) -> pa.Schema:
    """Extension types, such as Hugging Face's ``Array2D``, exist only in a process that has imported their maker."""
    return pa.schema([(field.name, getattr(field.type, "storage_type", field.type)) for field in schema])


def storage_table(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([getattr(column, "storage", column) for column in batch.columns], batch.schema.names)


def read_cell(location: str, column: str, row: int) -> pa.Buffer:
    """As an audio file. Raises ``OSError`` or ``Rejection``."""
    stamp = storage.stat(location)
    try:
        if (metadata := _parquet_metadata(location, stamp)) is None:
            counts = [len(_part(location, stamp, column, 0))]
        else:
            counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        for part, count in enumerate(counts):
            if row < count:
                return _audio_file(_part(location, stamp, column, part), column, row)
            row -= count
    except (pa.ArrowInvalid, KeyError) as error:
        raise Rejection("audio_unreadable", f"{location} is damaged: {error}") from error
    raise Rejection("audio_unreadable", f"{location} has fewer rows than it had")


@functools.lru_cache(maxsize=16)
def _parquet_metadata(location: str, stamp: storage.FileStat | None) -> pq.FileMetaData | None:
    """None for an Arrow file."""
    with storage.open_file(location) as file:
        return pq.read_metadata(file) if file.read(4) == b"PAR1" else None


@functools.lru_cache(maxsize=1)
def _part(location: str, stamp: storage.FileStat | None, column: str, group: int) -> pa.Table:
    """Parquet gives no less than a row group and Arrow has no index, so the last is kept for the rows that follow."""
    wanted = list(dict.fromkeys([column, *RATE_COLUMNS]))
    if (metadata := _parquet_metadata(location, stamp)) is None:
        batches = []
        for batch in arrow_batches(location):
            batches.append(batch.select([name for name in wanted if name in batch.schema.names]))
    else:
        with storage.open_file(location) as file:
            reader = pq.ParquetFile(file, metadata=metadata)
            batches = list(map(storage_table, reader.iter_batches(64, [group], wanted, use_threads=False)))
    return pa.Table.from_batches(batches) if batches else pa.table({})


def _audio_file(table: pa.Table, column: str, row: int) -> pa.Buffer:
    parts = {name: table[name][row] for name in table.column_names}
    audio = parts[column]
    if isinstance(audio, pa.StructScalar) and audio.is_valid:
        parts |= dict(audio.items())
        audio = parts["bytes" if "bytes" in parts else "array"]
    if not audio.is_valid:
        return pa.py_buffer(b"")
    if isinstance(audio, pa.BinaryScalar):
        return audio.as_buffer()
    rate = next((parts[name].as_py() for name in RATE_COLUMNS if name in parts and parts[name].is_valid), None)
    if not isinstance(rate, int | float) or not 1 <= rate < 1 << 20:
        raise Rejection("audio_unreadable", f"the samples in {column} have a sample rate of {rate!r}")
    return pa.py_buffer(_wav(_frames(audio.values, column), round(rate)))


def _frames(values: pa.Array, column: str) -> np.ndarray:
    """Samples by channels. Libraries differ on which axis comes first, but the channels' is the shorter."""
    count = len(values)
    if pa.types.is_nested(values.type):
        lengths, values = values.value_lengths().unique(), values.flatten()
        if len(lengths) > 1:
            raise Rejection("audio_unreadable", f"the channels in {column} differ in length")
    if values.null_count:
        raise Rejection("audio_unreadable", f"some samples in {column} are null")
    samples = values.to_numpy().reshape(count, -1) if len(values) else np.empty((0, 1), np.float32)
    samples = samples.T if 0 < samples.shape[0] < samples.shape[1] else samples
    if samples.shape[1] > _MAX_CHANNELS:
        raise Rejection("audio_unreadable", f"{column} holds an array of shape {samples.shape}, which is no waveform")
    return samples


def _wav(frames: np.ndarray, rate: int) -> bytes:
    """libsndfile would write the time of day into a file of floats."""
    codec, dtype = (wav.PCM, np.dtype("<i2")) if frames.dtype == np.int16 else (wav.FLOATS, np.dtype("<f4"))
    channels = frames.shape[1]
    block = channels * dtype.itemsize
    format = wav.FORMAT.pack(codec, channels, rate, rate * block, block, 8 * dtype.itemsize)
    data = frames.astype(dtype).tobytes()
    return wav.new_header(format, len(data)) + data
