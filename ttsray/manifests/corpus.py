"""Sources to rows."""

import bisect
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.rows import ROW_SCHEMA
from ttsray.core.scratch import Parts
from ttsray.core.tasks import Tasks
from ttsray.manifests.batches import STATED_ID, CarriedTypes, settle_types, tables
from ttsray.manifests.blocks import BLOCK_BYTES, LISTING, Block, Blocks
from ttsray.manifests.carried import with_typed_lists
from ttsray.manifests.duplicates import drop_overlap, settle_ids
from ttsray.manifests.finding.locator import ASKED, EXACT
from ttsray.manifests.listing import Listing
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.path_rules import choose_rules, exact_spellings
from ttsray.manifests.prefixes import ANSWERS, find_by_listing
from ttsray.manifests.readers.dataset import DATASET_FORMAT
from ttsray.manifests.reading import read_listings
from ttsray.manifests.recordings import COLUMNS, transcribe_advice, with_stamps
from ttsray.manifests.sharing import alone, runs
from ttsray.manifests.sources import Sources, as_list, open_sources
from ttsray.manifests.unlisted import note_unlisted

_T = TypeVar("_T")
Edit = Callable[[pa.Table], pa.Table]


class Reading(NamedTuple):
    """How one manifest, archive or folder was understood."""

    source: str
    format: str
    columns: str
    notes: list[str]
    rows: range
    """Its place among the corpus's rows."""


@dataclass(frozen=True)
class Corpus:
    """The rows lie in the scratch space of the tasks that read them. The usable rows' ids are unique."""

    schema: pa.Schema
    """``ROW_SCHEMA`` and the carried columns."""

    readings: list[Reading]
    transcribe_advice: str
    """A sentence with the command that would cut these sources into clips."""

    _options: SourceOptions
    _paired: list[int]
    """The listings whose readers have looked beside the audio."""

    _store: Blocks
    _blocks: list[Block]
    _starts: list[int]
    """The number of each block's first row, and then that of all rows."""

    _exact: list[Parts]

    @property
    def count(self) -> int:
        return self._starts[-1]

    @property
    def places(self) -> dict[str, str]:
        """By source, the folder in which its relative paths were found."""
        rules = (pair for block in self._blocks for pair in block.locator.rules.items())
        return {source: f"{rule.root}/{rule.subfolders[0].partition('{')[0]}".rstrip("/") for source, rule in rules}

    def take(self, rows: range) -> pa.Table:
        """Some neighbouring rows, with their paths as the sources wrote them."""
        first, end = bisect.bisect_right(self._starts, rows.start) - 1, bisect.bisect_left(self._starts, rows.stop)
        found = [self._store.load_as(block, self.schema).select(self.schema.names) for block in self._blocks[first:end]]
        return pa.concat_tables(found or [self.schema.empty_table()]).slice(rows.start - self._starts[first], len(rows))

    def map_ids(self, tasks: Tasks, function: Callable[[pa.ChunkedArray], _T]) -> Iterator[_T]:
        """Call a function on each block's ids, the rejected rows' too, without looking for any audio."""
        return tasks.map(functools.partial(_on_ids, self._store, function), self._blocks)

    def map_located(self, tasks: Tasks, function: Callable[[pa.Table], _T], before: Edit | None = None) -> Iterator[_T]:
        """Call a function on the rows, a block at a time and in order, with ``audio`` absolute and ``file_stamp``.

        ``before`` may change cells before the audio is looked for. It keeps all rows and columns, and their order.
        """
        known = find_by_listing(tasks, self._blocks, functools.partial(_asked, self._store, self._exact))
        blocks = [block for block in self._blocks if self._starts[block.number] < self._starts[block.number + 1]]
        weights = [max(block.rows, block.nbytes / BLOCK_BYTES * tasks.block_rows) for block in blocks]
        finish = functools.partial(_with_stamps, self._options, self._paired) if self._options.recordings else None
        locate = functools.partial(_locate, self._store, self.schema, self._exact, known, (before, finish), function)
        yield from tasks.map(locate, runs(blocks, weights, tasks.block_rows))
        tasks.scratch.drop(known)

    def located(self, tasks: Tasks, before: Edit | None = None) -> list[str]:
        """The located rows as tables in ``tasks.scratch``. The corpus gives up its own, so call this once and last."""
        names = list(self.map_located(tasks, tasks.scratch.put, before))
        answers = itertools.chain(self._exact, self._store.dropped, *self._store.verdicts)
        self._store.scratch.drop([*answers, *(block.name for block in self._blocks)])
        return names


def _on_ids(store: Blocks, function: Callable[[pa.ChunkedArray], _T], block: Block) -> _T:
    return function(store.load(block, ["id"])["id"])


def _asked(store: Blocks, exact: list[Parts], block: Block) -> pa.Table:
    rows = store.load(block, [*ASKED[:3], "reason"])
    return rows.append_column(EXACT, pa.array(store.marked(exact, block, rows)))


def _with_stamps(options: SourceOptions, paired: list[int], rows: pa.Table) -> pa.Table:
    return with_stamps(rows, options, pc.invert(pc.is_in(rows[LISTING], pa.array(paired, pa.int32()))))


def _locate(
    store: Blocks,
    schema: pa.Schema,
    exact: list[Parts],
    known: list[Parts],
    edits: tuple[Edit | None, Edit | None],
    function: Callable[[pa.Table], _T],
    blocks: list[Block],
) -> _T:
    before, finish = edits

    def locate(block: Block) -> pa.Table:
        rows = store.load_as(block, schema)
        rows = before(rows) if before else rows
        rows = rows.append_column(EXACT, pa.array(store.marked(exact, block, rows)))
        rows = block.locator(rows, store.answers(known, ANSWERS, block, rows))
        return (finish(rows) if finish else rows).select([*schema.names, "file_stamp"])

    return function(pa.concat_tables(map(locate, blocks)))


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
    """Read all the rows. Only a sample of the audio is looked for: ``Corpus.located`` does the rest.

    With ``recordings`` a row needs no text, and names its book or subtitles: those in ``language``, if there are
    several. ``out`` is the dataset that the rows are for.
    """
    options, need_text = replace(options, recordings=recordings, language=language), need_text and not recordings
    tasks = tasks or Tasks()
    store = Blocks(tasks.scratch)
    with _file_errors():
        groups = open_sources(sources, options, need_text, tasks)
        listings = [listing for group in groups for listing in group.listings]
        _refuse_own_rows(listings, out)
        blocks, types = read_listings(tasks, listings, options, need_text)
        choose_rules(tasks, blocks, listings, options)
        exact = exact_spellings(tasks, blocks)
        dropped = drop_overlap(tasks, store, blocks, groups)
        note_unlisted(tasks, store, blocks, groups)
    schema = _schema([*types, dict.fromkeys(COLUMNS.names, pa.string())] if recordings else types, listings[0])
    settle_ids(tasks, store, blocks, [listing.source for listing in listings])

    in_block, in_listing = [0] * len(blocks), [0] * len(listings)
    for block in blocks:
        for share in block.shares:
            kept = share.rows - dropped[block.number, share.listing]
            in_block[block.number] += kept
            in_listing[share.listing] += kept
    places = itertools.starmap(range, itertools.pairwise(itertools.accumulate(in_listing, initial=0)))
    readings = [
        Reading(each.source, each.format, each.columns, each.notes, place)
        for each, place in zip(listings, places, strict=True)
    ]
    advice, starts = transcribe_advice(as_list(sources), options), list(itertools.accumulate(in_block, initial=0))
    paired = [number for number, listing in enumerate(listings) if listing.found_on_disk]
    return Corpus(schema, readings, advice, options, paired, store, blocks, starts, exact)


def _refuse_own_rows(listings: list[Listing], out: str | None) -> None:
    def real(location: str) -> str:
        return location if storage.is_remote(location) else os.path.realpath(location)

    own = out and real(storage.absolute(out))
    if any(each.format.startswith(DATASET_FORMAT) and real(each.source) == own for each in listings):
        raise UsageError(f"{out} cannot be made from itself. Give another --out.")


def _schema(types: list[dict[str, pa.DataType]], first: Listing) -> pa.Schema:
    found: dict[str, set[pa.DataType]] = {}
    for name, type in (pair for own in types for pair in own.items()):
        found.setdefault(name, set()).add(type)
    return pa.schema([*ROW_SCHEMA, *((name, with_typed_lists(t)) for name, t in settle_types(found, first).items())])


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TtsrayError(f"A source could not be read: {error}") from error
