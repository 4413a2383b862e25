"""Let quick parcels wait for one another, so that they are written once, as one full shard.

Ray Data gathers blocks for a task until they have a number of rows. So a parcel travels to its writer as one row, and
as many empty ones as its share of a full bundle.
"""

import math
import pickle

import pyarrow as pa

from ttsray.plan.parcels import Parcel
from ttsray.store.files import parquet_bytes

FULL = 1024
"""The rows of a full bundle."""

_WORK_AT_RISK_S = 60
_SAMPLE_BYTES = 500_000


def to_bundle(parcel: Parcel, shard_bytes: int, all_clips: int) -> pa.Table:
    """It does not wait if it cost much, or if the whole run is too small to fill a shard."""
    ticket, rows, share = parcel.ticket, parcel.rows, 1.0
    if not parcel.failure and ticket.may_wait and parcel.work_s < _WORK_AT_RISK_S:
        sample = rows.slice(0, math.ceil(len(rows) * _SAMPLE_BYTES / max(rows.nbytes, 1)))
        size = ticket.held_bytes + (len(parquet_bytes(sample)) * len(rows) / len(sample) if len(sample) else 0)
        if size / ticket.clips * all_clips >= shard_bytes:
            share = min(max(size / shard_bytes, parcel.work_s / _WORK_AT_RISK_S), 1)
    cells = [pickle.dumps(parcel), *[None] * (math.ceil(share * FULL) - 1)]
    return pa.table({"parcel": pa.array(cells, pa.large_binary())})


def from_bundle(block: pa.Table) -> list[Parcel]:
    return [pickle.loads(cell.as_buffer()) for cell in block["parcel"].drop_null()]
