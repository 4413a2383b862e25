"""The rows as they were read, in blocks in the scratch space, and what later stages have decided about some of them.

A block is written once. A stage shuffles only keys, and answers by address; ``Blocks.load`` applies the answers.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.scratch import Parts, Scratch, addresses, partition_of, places_of, row_of, table_of
from ttsray.core.tables import take_or_null, with_columns
from ttsray.core.tasks import Tasks
from ttsray.manifests.carried import converted
from ttsray.manifests.finding.locator import Locator
from ttsray.manifests.finding.paths import PathRule
from ttsray.manifests.sharing import runs

BLOCK_BYTES = 64 << 20
ADDRESS, LISTING = "_address", "_listing"
MARKS = pa.schema({ADDRESS: pa.int64()})
VERDICTS = pa.schema({ADDRESS: pa.int64(), "id": pa.string(), "reason": pa.string(), "detail": pa.string()})

_T = TypeVar("_T")


@dataclass(slots=True)
class Share:
    """The rows that one listing has in a block."""

    listing: int
    source: str
    rows: int
    paths: int
    """How many are usable and name a file of their own."""

    has_variants: bool = False
    """Some path is not in its plain spelling."""

    rule: PathRule | None = None
    types: dict[str, pa.DataType] = field(default_factory=dict)
    """The listing's own type for each carried column that its batches typed in several ways."""


@dataclass(slots=True)
class Block:
    name: str
    shares: list[Share]
    nbytes: int
    names_s3: bool
    number: int = 0

    @property
    def rows(self) -> int:
        """As read."""
        return sum(share.rows for share in self.shares)

    @property
    def locator(self) -> Locator:
        return Locator({share.source: share.rule for share in self.shares if share.rule})


@dataclass
class Blocks:
    scratch: Scratch
    dropped: list[Parts] = field(default_factory=list)
    verdicts: list[list[Parts]] = field(default_factory=list)
    """A round's values replace the earlier ones, where they are not null."""

    def load(self, block: Block, columns: Sequence[str]) -> pa.Table:
        """Columns that every block has, with each row's address and listing."""
        return self._settled(block, self.scratch.get(block.name, columns))

    def load_as(self, block: Block, schema: pa.Schema) -> pa.Table:
        """All the columns, in the types of the whole corpus."""
        rows = self.scratch.get(block.name)
        if not any(share.types for share in block.shares):
            return self._settled(block, _conformed(rows, schema, {}))
        ends = np.cumsum([share.rows for share in block.shares])
        shares = zip(block.shares, ends, strict=True)
        parts = (_conformed(rows.slice(end - own.rows, own.rows), schema, own.types) for own, end in shares)
        return self._settled(block, pa.concat_tables(parts))

    def marked(self, marks: list[Parts], block: Block, rows: pa.Table) -> np.ndarray:
        """Which of a block's loaded rows a stage has marked."""
        mask = np.zeros(block.rows, bool)
        mask[row_of(self.scratch.gather(marks, block.number, MARKS)[ADDRESS].to_numpy())] = True
        return mask[row_of(rows[ADDRESS].to_numpy())]

    def answers(self, sent: list[Parts], schema: pa.Schema, block: Block, rows: pa.Table) -> pa.Table | None:
        """What a stage said of a block's loaded rows, row for row; None if nothing."""
        if not len(found := self.scratch.gather(sent, block.number, schema)):
            return None
        places = places_of(found[ADDRESS], block.rows)[row_of(rows[ADDRESS].to_numpy())]
        return pa.table({name: take_or_null(found[name], places) for name in schema.names})

    def _settled(self, block: Block, rows: pa.Table) -> pa.Table:
        listings = np.array([share.listing for share in block.shares], np.int32)
        rows = rows.append_column(ADDRESS, pa.array(addresses(block.number, np.arange(len(rows)))))
        rows = rows.append_column(LISTING, pa.array(listings.repeat([share.rows for share in block.shares])))
        names = [name for name in VERDICTS.names[1:] if name in rows.column_names]
        for sent in self.verdicts if names else ():
            if (found := self.answers(sent, VERDICTS, block, rows)) is not None:
                rows = with_columns(rows, **{name: pc.coalesce(found[name], rows[name]) for name in names})
        if self.dropped and (dropped := self.marked(self.dropped, block, rows)).any():
            rows = rows.filter(~dropped)
        return rows


def _conformed(rows: pa.Table, schema: pa.Schema, first: dict[str, pa.DataType]) -> pa.Table:
    def column(name: str, type: pa.DataType) -> pa.Array | pa.ChunkedArray:
        if name not in rows.schema.names:
            return pa.nulls(len(rows), type)
        return converted(converted(rows[name], first[name]) if name in first else rows[name], type)

    return pa.table([column(each.name, each.type) for each in schema], schema=schema)


def names_a_file(rows: pa.Table) -> pa.BooleanArray:
    """The usable rows that a path rule applies to."""
    return pc.and_(rows["reason"].is_null(), rows["audio_member"].is_null()).combine_chunks()


def plain_spelling(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Equal for paths that differ only in letter case or Unicode form."""
    if pc.all(pc.string_is_ascii(paths)).as_py():
        return pc.ascii_lower(paths)
    return pc.utf8_lower(pc.utf8_normalize(paths, "NFD"))


def answer(scratch: Scratch, rows: pa.Table) -> Parts:
    """Send each row to the block that its address lies in."""
    return scratch.scatter(rows, table_of(rows[ADDRESS].to_numpy()))


def send(scratch: Scratch, rows: pa.Table, by: str, partitions: int) -> Parts:
    """Send each row to the partition of its key, which is a string or a hash."""
    keys = rows[by]
    to = partition_of(keys, partitions) if keys.type == pa.string() else keys.to_numpy() % np.uint64(partitions)
    return scratch.scatter(rows, to)


def senders(tasks: Tasks, blocks: Sequence[Block]) -> list[list[Block]]:
    """Fewer senders make fewer parts to gather."""
    return runs(blocks, [block.rows for block in blocks], tasks.partition_rows)


def send_keys(
    tasks: Tasks, blocks: Sequence[Block], keys: Callable[[Block], pa.Table], by: str, partitions: int
) -> list[Parts]:
    return list(tasks.map(functools.partial(_send_keys, tasks.scratch, keys, by, partitions), senders(tasks, blocks)))


def _send_keys(
    scratch: Scratch, keys: Callable[[Block], pa.Table], by: str, partitions: int, blocks: list[Block]
) -> Parts:
    return send(scratch, pa.concat_tables(map(keys, blocks)), by, partitions)


def per_partition(tasks: Tasks, sent: list[Parts], schema: pa.Schema, decide: Callable[[pa.Table], _T]) -> list[_T]:
    """Call ``decide`` on each partition that was sent rows, in the senders' order, and free them."""
    results = list(tasks.map(functools.partial(_decide, tasks.scratch, sent, schema, decide), receivers(sent)))
    tasks.scratch.drop(sent)
    return results


def receivers(sent: Iterable[Parts]) -> list[int]:
    return sorted({receiver for parts in sent for receiver in parts.receivers.tolist()})


def _decide(scratch: Scratch, sent: list[Parts], schema: pa.Schema, decide: Callable[[pa.Table], _T], at: int) -> _T:
    return decide(scratch.gather(sent, at, schema))


def codes(strings: pa.ChunkedArray) -> np.ndarray:
    """A number for each distinct string."""
    return strings.combine_chunks().dictionary_encode().indices.to_numpy()


def firsts(*keys: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row with the same keys."""
    order = np.lexsort(keys)
    starts = np.ones(len(order), bool)
    starts[1:] = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    found = np.empty(len(order), np.int64)
    found[order] = order[starts][np.cumsum(starts) - 1]
    return found
