"""What a run changes in a dataset's rows, by their ids."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.store.dataset import Shard, StoredDataset

_SCHEMA = pa.schema({"id": pa.string(), "speaker": pa.string(), "text": pa.string()})
_COUNTS = """
    SELECT count(*) FILTER (before.id IS NULL), count(*) FILTER (after.id IS NULL),
        count(*) FILTER (before.id = after.id AND before.speaker IS DISTINCT FROM after.speaker),
        count(*) FILTER (before.id = after.id AND before.text IS DISTINCT FROM after.text)
    FROM before FULL JOIN after ON before.id = after.id
"""


class RowChanges(NamedTuple):
    added: int
    removed: int
    relabelled: int
    new_text: int


def count_changes(before: StoredDataset, after: StoredDataset, database: Database) -> RowChanges:
    """Shards are immutable, so only those that one of the two lacks are read."""
    shared = {shard.sha256 for shard in before.info.shards} & {shard.sha256 for shard in after.info.shards}
    for name, dataset in (("before", before), ("after", after)):
        own = [shard for shard in dataset.info.shards if shard.sha256 not in shared]
        database.load(name, _SCHEMA, _labels(dataset, own))
    return RowChanges(*database.rows(_COUNTS)[0])


def _labels(dataset: StoredDataset, shards: Sequence[Shard]) -> Iterator[pa.Table]:
    for shard in shards:
        yield from dataset.read_in_parts(shard, _SCHEMA.names)
