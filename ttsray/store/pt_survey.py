"""What a dataset's ``pt/`` should hold, what it holds and what the memo says, as one table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.batching import batched
from ttsray.core.database import Database
from ttsray.core.threads import in_threads
from ttsray.store import pt, pt_memo
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.file_diff import FOUND, diff_files
from ttsray.store.row_order import with_places

_ROWS = pa.schema([*pt.NAMING, ("shard", pa.int32()), ("row", pa.int32()), ("key", pa.string())])
_ENTRIES = pa.schema([*pt_memo.SCHEMA, ("memo_shard", pa.int32()), ("memo_row", pa.int32())])
_READ_TOGETHER = 16


def survey_pt(
    database: Database, dataset: StoredDataset, shards: Sequence[Shard], keep: np.ndarray, made_by: str = ""
) -> bool:
    """Make the table ``files`` of ``diff_files``. Returns whether the memo is there and sound.

    ``shard`` and ``row`` give a wanted file's row, and ``memo_shard`` and ``memo_row`` its entry, if that is in a
    current shard's memo. Shards are numbered as in ``shards``: the dataset's, or those of them that can be read.
    A row that ``keep`` leaves out has its ``shard`` and ``row``, since a memo follows its shard, and is not wanted.
    """
    database.load("wanted", _ROWS, _rows(dataset, shards, keep, made_by))
    pt.settle_clashes(database, "wanted")
    database.create("wanted", "SELECT name, key, shard, row FROM wanted")
    memo_is_whole = _load_memo(database, dataset.location, shards)
    database.load("found", FOUND, pt_memo.listing(f"{dataset.location}/{pt.FOLDERS['clips']}"))
    diff_files(database)
    database.create("files", "SELECT * REPLACE (key IS NOT NULL AS is_wanted) FROM files")
    return memo_is_whole


def read_shards(dataset: StoredDataset, shards: Sequence[Shard], columns: list[str]) -> Iterator[pa.Table]:
    """Some light columns, a table for each shard. The waits for an object store overlap."""
    for some in batched(shards, _READ_TOGETHER):
        yield from in_threads(lambda shard: dataset.read_shard(shard, columns), some, dataset.location)


def _rows(dataset: StoredDataset, shards: Sequence[Shard], keep: np.ndarray, made_by: str) -> Iterator[pa.Table]:
    kept = [keep[place] for _, place in with_places(shards)]
    for number, table in enumerate(read_shards(dataset, shards, ["id", "row_stamp"])):
        key = pc.if_else(kept[number], pc.binary_join_element_wise(table["row_stamp"], made_by, ""), None)
        place = {"shard": np.full(len(table), number), "row": np.arange(len(table))}
        yield pa.table(pt.naming(table["id"]) | place | {"key": key})


def _load_memo(database: Database, out: str, shards: Sequence[Shard]) -> bool:
    numbers = {pt_memo.memo_name(shard): number for number, shard in enumerate(shards)}
    names = sorted(storage.list_names(f"{out}/{pt_memo.CLIPS}"))
    names = [name for name in names if not name.endswith(storage.TEMPORARY_SUFFIX)]
    damaged: list[str] = []

    def entries() -> Iterator[pa.Table]:
        for some in batched(names, _READ_TOGETHER):
            tables = in_threads(pt_memo.read, [f"{out}/{pt_memo.CLIPS}/{name}" for name in some], out)
            for name, table in zip(some, tables, strict=True):
                number = numbers.get(name)
                if table is None or (number is not None and shards[number].rows != len(table)):
                    damaged.append(name)
                    continue
                table = table.append_column("memo_shard", pa.repeat(pa.scalar(number, pa.int32()), len(table)))
                yield table.append_column("memo_row", pa.array(np.arange(len(table))))

    database.load("entries", _ENTRIES, entries())
    # After a crash a name has several entries. A current shard's counts, else one that vouches for least.
    database.create("repeated", "SELECT name FROM entries GROUP BY name HAVING count(*) > 1")
    database.create("rivals", "FROM entries SEMI JOIN repeated USING (name)")
    database.create(
        "chosen",
        """FROM rivals QUALIFY 1 = row_number() OVER (
            PARTITION BY name ORDER BY memo_shard IS NULL, stamp NULLS FIRST, memo_shard, memo_row, time)""",
    )
    database.create(
        "recorded",
        """SELECT * RENAME (stamp AS recorded_key)
        FROM (FROM entries ANTI JOIN repeated USING (name) UNION ALL FROM chosen)""",
    )
    return bool(names) and not damaged
