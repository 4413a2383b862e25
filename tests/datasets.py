"""Write a dataset straight from a table, for tests of the code that reads datasets."""

import pyarrow as pa

from ttsray.store.dataset import Counts, DatasetInfo, open_dataset
from ttsray.store.files import parquet_bytes, write_file, write_shard
from ttsray.store.select import select_rows


def write_dataset(out, table, *, shard_rows=1000, rejected=(), **info):
    """`rejected` is a list of dicts; `info` holds any other fields of `DatasetInfo`."""
    out = str(out)
    shards = [write_shard(out, "data", table.slice(i, shard_rows)) for i in range(0, len(table), shard_rows)]
    schema = pa.schema({"id": "string", "source": "string", "line": "int64", "reason": "string", "detail": "string"})
    reasons = [row["reason"] for row in rejected]
    kept, lost = len(table), len(rejected)
    counts = Counts(
        rows_in=kept + lost,
        rows_kept=kept,
        rows_rejected=lost,
        recordings_in=kept + lost,
        recordings_kept=kept,
        recordings_rejected=lost,
        audio_s=sum(shard.audio_s for shard in shards),
        rejected_by_reason={reason: reasons.count(reason) for reason in reasons},
    )
    file = write_file(out, "rejected.parquet", parquet_bytes(pa.Table.from_pylist(list(rejected), schema)))
    fields = {"recipe": {"name": "test"}, "parts": {}, "counts": counts, "rejected": file, "shards": shards} | info
    write_file(out, "dataset.json", DatasetInfo(**fields).model_dump_json().encode())
    return open_dataset(out)


def selected_ids(dataset, selection):
    """In stored order."""
    return dataset.read(["id"])["id"].filter(select_rows(dataset, selection).keep)
