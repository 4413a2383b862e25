"""Listings to blocks: by the driver while the rows are few, and else in tasks, by file or by part of a file."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.batching import runs
from ttsray.core.errors import UsageError
from ttsray.core.scratch import Scratch
from ttsray.core.tables import in_slices
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.sources.blocks import BLOCK_BYTES, Share, SourceBlock, filled_columns, names_a_file, plain_spelling
from ttsray.sources.listing import Listing
from ttsray.sources.options import SourceOptions
from ttsray.sources.row_tables import CarriedTypes, settle_types, tables
from ttsray.sources.tables.lines import ByteSpan
from ttsray.sources.tables.spans import Boundary, can_split, count_lines, spans

_ROW_BYTES = 256  # of a manifest, as a guess at the work in a file that is not read yet
_FILES_PER_TASK = 256


class _Piece(NamedTuple):
    number: int
    listing: Listing
    part: Any
    """None for all of the listing."""

    rows: float
    """A guess."""


@dataclass
class _Observed:
    """In one listing, or in a piece of it."""

    seen: CarriedTypes = field(default_factory=CarriedTypes)
    notes: list[str] = field(default_factory=list)


class _Result(NamedTuple):
    """Of one task."""

    pieces: list[_Piece]
    blocks: list[SourceBlock]
    observed: list[_Observed]
    """For each piece."""

    @property
    def listing(self) -> int:
        """The first that it read."""
        return self.pieces[0].number


class _TooMany(Exception):
    pass


def read_listings(
    tasks: Tasks, listings: Sequence[Listing], options: SourceOptions, need_text: bool
) -> tuple[list[SourceBlock], list[dict[str, pa.DataType]]]:
    """The blocks in order, and each listing's carried columns. The listings get the notes that their rows gave."""
    blocks, found = _read_all(tasks, listings, options, need_text)
    types = []
    for listing, own in zip(listings, found, strict=True):
        if not own.seen.rows:
            raise UsageError(f"{listing.source} lists no clips.")
        for note in own.notes:
            listing.note(note)
        types.append(settle_types(own.seen.filled(), listing))
    start = 0
    for number, block in enumerate(blocks):
        block.number, block.start = number, start
        start += block.rows
        for share in block.shares:
            seen = found[share.listing].seen.types
            share.types = {name: type for name, type in types[share.listing].items() if len(seen[name]) > 1}
    return blocks, types


def _read_all(
    tasks: Tasks, listings: Sequence[Listing], options: SourceOptions, need_text: bool
) -> tuple[list[SourceBlock], list[_Observed]]:
    read = functools.partial(_read, tasks.scratch, options, need_text, tasks.block_rows)
    whole = []
    for number, listing in enumerate(listings):
        whole.append(_Piece(number, listing, None, max(listing.size / _ROW_BYTES, listing.least_rows)))
    if not tasks.is_large and sum(each.size for each in listings) > tasks.driver_rows * _ROW_BYTES:
        # What the driver reads of a large corpus is thrown away, so a count is cheaper.
        records = itertools.chain.from_iterable(each.records() for each in listings if each.records)
        tasks.expect(sum(1 for _ in itertools.islice(records, tasks.driver_rows + 1)))
    if not tasks.is_large:
        try:
            return read(whole, tasks.driver_rows)
        except _TooMany:
            tasks.expect(tasks.driver_rows + 1)

    def read_in_tasks(batches: list[list[_Piece]]) -> list[_Result]:
        outputs = zip(batches, tasks.map(read, batches), strict=True)
        return [_Result(batch, blocks, observed) for batch, (blocks, observed) in outputs]

    pieces = [part for piece in whole for part in _split(piece, tasks.block_rows, options)]
    results = read_in_tasks(_batches(pieces, tasks.block_rows))
    found = _by_listing(results, len(listings))
    were_cut = {piece.number for piece in pieces if piece.part is not None}
    again = {number for number in were_cut if found[number].seen.depends_on_batches()}
    if again:
        # Values must not depend on where a file was cut.
        tasks.scratch.drop(block.name for result in results if result.listing in again for block in result.blocks)
        results = [result for result in results if result.listing not in again]
        results += read_in_tasks([[whole[number]] for number in sorted(again)])
        results.sort(key=lambda result: result.listing)
        found = _by_listing(results, len(listings))
    return [block for result in results for block in result.blocks], found


def _by_listing(results: list[_Result], count: int) -> list[_Observed]:
    found = [_Observed() for _ in range(count)]
    for result in results:
        for piece, own in zip(result.pieces, result.observed, strict=True):
            found[piece.number].seen.extend(own.seen)
            found[piece.number].notes += own.notes
    return found


def _batches(pieces: list[_Piece], block_rows: int) -> list[list[_Piece]]:
    """The parts of a listing share a task with no other listing."""
    batches: list[list[_Piece]] = []
    for _, alike in itertools.groupby(pieces, lambda piece: -1 if piece.part is None else piece.number):
        batches += runs(alike, lambda piece: max(piece.rows, block_rows / _FILES_PER_TASK), block_rows)
    return batches


def _split(whole: _Piece, block_rows: int, options: SourceOptions) -> list[_Piece]:
    listing, length = whole.listing, block_rows * _ROW_BYTES
    if listing.boundary and listing.size > length and can_split(listing.source, options):
        parts = [(span, block_rows) for span in _spans(listing.source, listing.size, listing.boundary, length)]
    else:
        parts = listing.parts(block_rows) if listing.parts else []
    return [whole._replace(part=part, rows=rows) for part, rows in parts] if len(parts) > 1 else [whole]


def _spans(location: str, size: int, boundary: Boundary, length: int) -> list[ByteSpan]:
    """The driver counts the line feeds, which takes less time than tasks do to start."""
    look = functools.partial(count_lines, location, boundary, length=length)
    return spans(in_threads(look, range(0, size, length), location), size)


def _read(
    scratch: Scratch,
    options: SourceOptions,
    need_text: bool,
    block_rows: int,
    pieces: list[_Piece],
    most_rows: float = math.inf,
) -> tuple[list[SourceBlock], list[_Observed]]:
    packer, found = _Packer(scratch, options, block_rows), []
    counts: Counter[bool] = Counter()  # a folder's files and its manifests may be the same clips
    for number, listing, part, _ in pieces:
        seen, earlier = CarriedTypes(), len(listing.notes)
        try:
            for table in tables(listing, options, need_text, seen, part):
                counts[listing.found_on_disk] += len(table)
                if max(counts.values()) > most_rows:
                    scratch.drop(block.name for block in packer.blocks)
                    raise _TooMany
                packer.add(number, listing.source, table)
            found.append(_Observed(seen, listing.notes[earlier:]))
        finally:
            del listing.notes[earlier:]  # as if a worker had read its own copy
    packer.flush()
    return packer.blocks, found


class _Packer:
    """Joins small tables whose columns agree in type, and cuts large ones."""

    def __init__(self, scratch: Scratch, options: SourceOptions, block_rows: int) -> None:
        self.blocks: list[SourceBlock] = []
        self._scratch, self._options, self._block_rows = scratch, options, block_rows
        self._start()

    def _start(self) -> None:
        self._tables: list[pa.Table] = []
        self._shares: list[Share] = []
        self._types: dict[str, pa.DataType] = {}
        self._rows = self._nbytes = 0

    def add(self, listing: int, source: str, table: pa.Table) -> None:
        types = dict(zip(table.schema.names, table.schema.types, strict=True))
        for rows in in_slices(table, self._block_rows):
            nbytes = rows.nbytes
            is_full = self._rows + len(rows) > self._block_rows or self._nbytes + nbytes > BLOCK_BYTES
            if is_full or any(self._types.get(name, type) != type for name, type in types.items()):
                self.flush()
            if not self._shares or self._shares[-1].listing != listing:
                self._shares.append(Share(listing, source, 0, 0))
            share = self._shares[-1]
            paths = rows["audio"].filter(names_a_file(rows))
            share.rows += len(rows)
            share.paths += len(paths)
            share.has_variants = share.has_variants or not plain_spelling(paths).equals(paths)
            self._tables.append(rows)
            self._types |= types
            self._rows += len(rows)
            self._nbytes += nbytes

    def flush(self) -> None:
        if self._tables:
            rows = pa.concat_tables(self._tables, promote_options="default").combine_chunks()
            names_s3 = bool(pc.any(pc.starts_with(rows["audio"], "s3://")).as_py())
            filled = filled_columns(rows, self._options)
            self.blocks.append(SourceBlock(self._scratch.put(rows), self._shares, self._nbytes, names_s3, filled))
        self._start()
