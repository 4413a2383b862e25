"""Sources to rows."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.batching import runs
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.rows import ROW_SCHEMA
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.sources.blocks import BLOCK_BYTES, LISTING, SourceBlock
from ttsray.sources.carried import with_typed_lists
from ttsray.sources.comparing import compare_rows
from ttsray.sources.listing import Listing
from ttsray.sources.opening import Sources, as_list, open_sources
from ttsray.sources.options import SourceOptions
from ttsray.sources.path_rules import choose_rules
from ttsray.sources.prefixes import find_by_listing
from ttsray.sources.readers.dataset import DATASET_FORMAT
from ttsray.sources.reading import read_listings
from ttsray.sources.recordings import COLUMNS, remarks_on_texts, transcribe_advice, with_stamps
from ttsray.sources.row_tables import STATED_ID, CarriedTypes, settle_types, tables
from ttsray.sources.sharing import alone

ChangeRows = Callable[[pa.Table], pa.Table]
_ROWS_WITH_REMARKS = 1000


class Reading(NamedTuple):
    """How one manifest, archive or folder was understood."""

    source: str
    format: str
    columns: str
    notes: list[str]
    rows: range
    """Its place among the corpus's rows."""


@dataclass(frozen=True)
class SourceRows:
    """The sources' rows in the scratch space: all of a ``Corpus`` that a task needs."""

    scratch: Scratch
    schema: pa.Schema
    options: SourceOptions
    paired: list[int]
    """The listings whose readers have looked beside the audio."""

    blocks: dict[str, list[SourceBlock]]
    """Small neighbours are joined, under the name of the first."""

    def each_block(self) -> Iterator[SourceBlock]:
        return itertools.chain.from_iterable(self.blocks.values())


@dataclass(frozen=True)
class LocateBlock:
    """A stage from a block's name to its final rows, with ``audio`` absolute and ``file_stamp``. It can be pickled."""

    _rows: SourceRows
    _before: ChangeRows | None
    _listed: dict[int, str]
    """What listings of S3 prefixes have found, by block number."""

    def __call__(self, name: str) -> pa.Table:
        return pa.concat_tables(map(self._locate, self._rows.blocks[name]))

    def release(self) -> None:
        """Free the scratch space of the corpus. Neither it nor this stage gives any rows afterwards."""
        tables = [name for block in self._rows.each_block() for name in block.tables]
        self._rows.scratch.drop([*tables, *self._listed.values()])

    def _locate(self, block: SourceBlock) -> pa.Table:
        scratch, schema, options = self._rows.scratch, self._rows.schema, self._rows.options
        rows = block.load_as(scratch, schema)
        read = rows.column_names
        if self._before:
            rows = self._before(rows)
        added = rows.column_names[len(read) :]
        listed = self._listed.get(block.number)
        known = block.aligned(scratch.get(listed), rows) if listed else None
        rows = block.locator(block.with_exact(scratch, rows), known)
        if options.recordings:
            is_paired = pc.is_in(rows[LISTING], pa.array(self._rows.paired, pa.int32()))
            rows = with_stamps(rows, options, pc.invert(is_paired))
        return rows.select([*schema.names, "file_stamp", *added])


@dataclass(frozen=True)
class Corpus:
    """The rows lie in the scratch space of the tasks that read them. The usable rows' ids are unique."""

    readings: list[Reading]
    transcribe_advice: str
    """A sentence with the command that would cut these sources into clips."""

    places: dict[str, str]
    """By source, the folder in which its relative paths were found."""

    _rows: SourceRows

    @property
    def schema(self) -> pa.Schema:
        """``ROW_SCHEMA`` and the carried columns."""
        return self._rows.schema

    @property
    def count(self) -> int:
        return self.readings[-1].rows.stop

    @property
    def blocks(self) -> list[str]:
        """In the rows' order, for the stage that ``locator`` gives. None is empty."""
        return list(self._rows.blocks)

    def has_values(self, column: str) -> bool:
        """Whether the sources give any row a value in this column of ``ROW_SCHEMA``."""
        return any(column in block.filled for block in self._rows.each_block())

    def take(self, rows: range) -> pa.Table:
        """Some neighbouring rows, with their paths as the sources wrote them."""
        found, start = [self.schema.empty_table()], 0
        for block in self._rows.each_block():
            end = start + block.kept_rows
            if start < rows.stop and rows.start < end:
                table = block.load_as(self._rows.scratch, self.schema).select(self.schema.names)
                found.append(table[max(rows.start - start, 0) : rows.stop - start])
            start = end
        return pa.concat_tables(found)

    def locator(self, tasks: Tasks, before: ChangeRows | None = None) -> LocateBlock:
        """The stage that finds the rows' audio. Where that is on S3, its full prefixes are listed now.

        ``before`` may change cells and append columns before the audio is looked for. It keeps all rows in order.
        """
        return LocateBlock(self._rows, before, find_by_listing(tasks, list(self._rows.each_block())))


def iter_rows(sources: Sources, options: SourceOptions, *, need_text: bool = True) -> Iterator[pa.Table]:
    """The rows, a table at a time, without looking for their audio or for repeats. Carried columns may vary."""
    with _file_errors():
        for group in open_sources(sources, options, need_text, alone(Tasks())):
            for listing in group.listings:
                found = tables(listing, options, need_text, CarriedTypes())
                yield from (table.drop_columns(STATED_ID) for table in found)


def with_transcripts(rows: pa.Table) -> pa.Table:
    """The rows whose text is sound, even if their audio is out of reach."""
    reason = pc.field("reason")
    elsewhere = reason.isin(["audio_missing", "audio_command", "unsupported_audio"])
    return rows.filter((reason.is_null() | elsewhere) & (pc.field("text") != ""))


def read_sources(
    sources: Sources,
    options: SourceOptions,
    *,
    need_text: bool = True,
    recordings: bool = False,
    language: str | None = None,
    out: str | None = None,
    tasks: Tasks | None = None,
) -> Corpus:
    """Read all the rows. Only a sample of the audio is looked for: ``Corpus.locator`` does the rest.

    With ``recordings`` a row needs no text, and names its book or subtitles: those in ``language``, if there are
    several. ``out`` is the dataset that the rows are for.
    """
    options = replace(options, recordings=recordings, language=language)
    need_text = need_text and not recordings
    tasks = tasks or Tasks()
    with _file_errors():
        groups = open_sources(sources, options, need_text, tasks)
        listings = [listing for group in groups for listing in group.listings]
        _refuse_own_rows(listings, out)
        blocks, types = read_listings(tasks, listings, options, need_text)
        choose_rules(tasks, blocks, listings, options)
        blocks = compare_rows(tasks, blocks, groups, options)
    if recordings:
        types.append(dict.fromkeys(COLUMNS.names, pa.string()))
    schema = _schema(types, listings[0])
    if recordings:
        _note_unused_texts(listings, blocks[:1], schema, tasks.scratch, language)
    paired = [number for number, listing in enumerate(listings) if listing.found_on_disk]
    rows = SourceRows(tasks.scratch, schema, options, paired, _joined(blocks, tasks.block_rows))
    tasks.scratch.drop(name for block in blocks if not block.kept_rows for name in block.tables)
    return Corpus(_readings(listings, blocks), transcribe_advice(as_list(sources), options), _places(blocks), rows)


def _note_unused_texts(
    listings: list[Listing], blocks: list[SourceBlock], schema: pa.Schema, scratch: Scratch, language: str | None
) -> None:
    """A manifest's recordings get their texts when they are located, which is too late for a note. So take a sample."""
    manifests = {listing.source: listing for listing in listings if not listing.found_on_disk}
    if not manifests:
        return
    for block in blocks:
        sample = block.with_exact(scratch, block.load_as(scratch, schema))[:_ROWS_WITH_REMARKS]
        for source, remark in remarks_on_texts(block.locator(sample), language):
            if source in manifests and not remark.startswith(source):
                manifests[source].note(remark)


def _joined(blocks: list[SourceBlock], block_rows: int) -> dict[str, list[SourceBlock]]:
    def weight(block: SourceBlock) -> float:
        return max(block.rows, block.nbytes / BLOCK_BYTES * block_rows)

    filled = [block for block in blocks if block.kept_rows]
    return {neighbours[0].name: neighbours for neighbours in runs(filled, weight, block_rows)}


def _readings(listings: list[Listing], blocks: list[SourceBlock]) -> list[Reading]:
    counts = [0] * len(listings)
    for block in blocks:
        for share in block.shares:
            counts[share.listing] += share.rows - share.dropped
    readings, start = [], 0
    for listing, count in zip(listings, counts, strict=True):
        rows = range(start, start + count)
        readings.append(Reading(listing.source, listing.format, listing.columns, listing.notes, rows))
        start += count
    return readings


def _places(blocks: list[SourceBlock]) -> dict[str, str]:
    places = {}
    for block in blocks:
        for source, rule in block.locator.rules.items():
            subfolder = rule.subfolders[0].partition("{")[0]
            places[source] = f"{rule.root}/{subfolder}".rstrip("/")
    return places


def _refuse_own_rows(listings: list[Listing], out: str | None) -> None:
    own = out and storage.real_location(storage.absolute(out))
    if any(each.format.startswith(DATASET_FORMAT) and storage.real_location(each.source) == own for each in listings):
        raise UsageError(f"{out} cannot be made from itself. Give another --out.")


def _schema(types: list[dict[str, pa.DataType]], first: Listing) -> pa.Schema:
    found: dict[str, set[pa.DataType]] = {}
    for own in types:
        for name, type in own.items():
            found.setdefault(name, set()).add(type)
    carried = [(name, with_typed_lists(type)) for name, type in settle_types(found, first).items()]
    return pa.schema([*ROW_SCHEMA, *carried])


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TtsrayError(f"A source could not be read: {error}") from error
