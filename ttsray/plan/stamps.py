"""Short hashes that tell whether a row, or its audio, is what it was."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core.arrays import to_rows

_BATCH_ROWS = 16_384
_HEX_DIGITS = 24


def stamp(table: pa.Table, columns: Sequence[str]) -> pa.ChunkedArray:
    """One hash per row, over the names and values of these columns."""
    seed = xxhash.xxh3_64_intdigest("\x1f".join(columns).encode())
    chunks = []
    for batch in table.select(columns).to_batches(_BATCH_ROWS):
        fields = [_as_text(column) for column in batch.columns]
        joined = pc.binary_join_element_wise(*fields, "\x1f", null_handling="replace", null_replacement="\x00")
        rows = joined.cast(pa.binary()).to_pylist()
        chunks.append(pa.array([xxhash.xxh3_128_hexdigest(row, seed)[:_HEX_DIGITS] for row in rows], pa.string()))
    return pa.chunked_array(chunks, pa.string())


def _as_text(column: pa.Array) -> pa.Array:
    if not pa.types.is_nested(column.type):
        return column.cast(pa.string())
    rows = (row if row is None else f"{row.shape}{xxhash.xxh3_128_hexdigest(row.tobytes())}" for row in to_rows(column))
    return pa.array(rows, pa.string())
