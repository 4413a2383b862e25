"""Write and check the immutable files of a dataset."""

import contextlib
import hashlib
import io
import json
import uuid
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.errors import TtsrayError
from ttsray.core.tables import take_rows
from ttsray.store.dataset import Shard, StoredFile, read_parquet
from ttsray.store.suspects import report_damage

_DICTIONARY_COLUMNS = ["speaker", "language", "recording", "source", "reason"]
_FINGERPRINTS = b"ttsray.fingerprints"
_ROW_GROUP_BYTES = 4 << 20  # small, so that a rerun can fetch a few rows without reading their whole shard


def parquet_writer(sink: pa.NativeFile | io.BytesIO, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=_DICTIONARY_COLUMNS,
        write_statistics=[field.name for field in schema if not pa.types.is_nested(field.type)],
        write_page_checksum=True,
    )


def parquet_bytes(table: pa.Table, fingerprints: Mapping[str, str] | None = None) -> bytes:
    """With ``fingerprints`` the file says what made it, so that its values can be used with nothing else known."""
    sink = io.BytesIO()  # it grows in place, where Arrow's buffer is copied to one of twice the size
    with parquet_writer(sink, table.schema.remove_metadata()) as writer:
        writer.write_table(table, row_group_size=max(1, len(table) * _ROW_GROUP_BYTES // max(table.nbytes, 1)))
        if fingerprints:
            writer.add_key_value_metadata({_FINGERPRINTS: json.dumps(fingerprints, sort_keys=True)})
    return sink.getvalue()


def read_footer(location: str) -> tuple[int, dict[str, str]]:
    """The number of rows and the fingerprints. A file that is damaged, or of the first release, has none of those."""
    with storage.open_file(location) as file, contextlib.suppress(ValueError, OSError):
        return _footer(file)
    data = storage.read_bytes(location)  # Arrow reports damage as a failed read too. Only a real one fails here
    with contextlib.suppress(ValueError, OSError):
        return _footer(pa.BufferReader(data))
    return 0, {}


def _footer(file: pa.NativeFile) -> tuple[int, dict[str, str]]:
    footer = pq.read_metadata(file)
    return footer.num_rows, json.loads((footer.metadata or {}).get(_FINGERPRINTS, "{}"))


def read_table(location: str, columns: list[str] | None = None) -> pa.Table:
    with storage.open_file(location) as file:
        return read_parquet(file, columns)


def read_rows(location: str, rows: np.ndarray, columns: list[str] | None) -> pa.Table:
    """Some rows of a Parquet file, in the order given, from only the row groups that hold them."""
    with storage.open_file(location) as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        sizes = np.array([parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)])
        starts = np.cumsum(sizes) - sizes
        groups, group_of_row = np.unique(np.searchsorted(starts, rows, side="right") - 1, return_inverse=True)
        table = parquet.read_row_groups(groups.tolist(), columns)
    starts_read = np.cumsum(sizes[groups]) - sizes[groups]
    return take_rows(table, rows + (starts_read - starts[groups])[group_of_row])


def read_stored(out: str, name: str, rows: np.ndarray | None = None, columns: list[str] | None = None) -> pa.Table:
    """For a run, which trusts large datasets' old shards. If one turns out damaged, the next run checks it."""
    try:
        return read_table(f"{out}/{name}", columns) if rows is None else read_rows(f"{out}/{name}", rows, columns)
    except (pa.ArrowInvalid, OSError) as error:
        raise TtsrayError(f"{out}/{name} could not be read ({error}). {report_damage(out, [name])}") from error


def write_file(out: str, name: str, data: bytes | pa.Buffer) -> StoredFile:
    storage.write_bytes(f"{out}/{name}", data)
    return StoredFile(name=name, bytes=len(data), sha256=hashlib.sha256(data).hexdigest())


def write_shard(out: str, folder: str, table: pa.Table, fingerprints: Mapping[str, str] | None = None) -> Shard:
    file = write_file(out, f"{folder}/part-{uuid.uuid4().hex[:20]}.parquet", parquet_bytes(table, fingerprints))
    return Shard(**file.model_dump(), rows=len(table), audio_s=pc.sum(table["duration_s"]).as_py())
