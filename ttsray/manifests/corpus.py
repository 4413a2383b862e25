"""Sources to rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.tables import in_slices
from ttsray.core.tasks import Tasks
from ttsray.manifests.batches import STATED_ID, concatenate, tables
from ttsray.manifests.carried import with_typed_lists
from ttsray.manifests.duplicates import drop_overlap, settle_ids
from ttsray.manifests.finding.locator import Locator
from ttsray.manifests.finding.paths import PathFinder, PathRule
from ttsray.manifests.listing import Listing
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.sources import Sources, open_sources
from ttsray.manifests.unlisted import unlisted_note

_SAMPLE_ROWS = 48


class Reading(NamedTuple):
    """How one manifest, archive or folder was understood."""

    source: str
    format: str
    columns: str
    notes: list[str]
    rows: range
    """Its place in ``Corpus.rows``."""


@dataclass(frozen=True)
class Corpus:
    rows: pa.Table
    """``ROW_SCHEMA`` and the carried columns, in the sources' order. The usable rows' ids are unique."""

    locator: Locator
    readings: list[Reading]

    @property
    def schema(self) -> pa.Schema:
        return self.rows.schema

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def places(self) -> dict[str, str]:
        """By source, the folder in which its relative paths were found."""
        rules = self.locator.rules.items()
        return {source: f"{rule.root}/{rule.subfolders[0].partition('{')[0]}".rstrip("/") for source, rule in rules}

    def located(self, tasks: Tasks) -> list[str]:
        """The rows in order, as tables in ``tasks.scratch``, with ``audio`` absolute and with ``file_stamp``."""
        return [tasks.scratch.put(self.locator(rows)) for rows in in_slices(self.rows, tasks.block_rows)]


def iter_rows(sources: Sources, options: SourceOptions, *, need_text: bool = True) -> Iterator[pa.Table]:
    """The rows, a table at a time, without looking for their audio or for repeats. Carried columns may vary."""
    with _file_errors():
        for group in open_sources(sources, options, need_text):
            for listing in group.listings:
                yield from (table.drop_columns(STATED_ID) for table in tables(listing, options, need_text))


def with_transcripts(rows: pa.Table) -> pa.Table:
    """The rows whose text is sound, even if their audio is out of reach."""
    reason = pc.field("reason")
    elsewhere = reason.isin(["audio_missing", "audio_command", "unsupported_audio"])
    return rows.filter((reason.is_null() | elsewhere) & (pc.field("text") != ""))


def read_sources(
    sources: Sources, options: SourceOptions, *, need_text: bool = True, tasks: Tasks | None = None
) -> Corpus:
    """All the rows. Only a sample of the audio is looked for: ``Corpus.locator`` does the rest."""
    locator, parts, readings, count = Locator({}), [], [], 0
    with _file_errors():
        groups = open_sources(sources, options, need_text)
        finder = PathFinder(options)
        for group, folder in groups:
            read = [_read(listing, options, need_text) for listing in group]
            for listing, rows in zip(group, read, strict=True):
                if not listing.found_on_disk:
                    locator.rules[listing.source] = _path_rule(listing.source, rows, finder)
            if len(group) > 1:
                read = drop_overlap(read, locator, [listing.found_on_disk for listing in group])
            if folder and (note := unlisted_note(folder, read, locator)):
                group[0].notes.insert(0, note)
            for listing, rows in zip(group, read, strict=True):
                place = range(count, count := count + len(rows))
                readings.append(Reading(listing.source, listing.format, listing.columns, listing.notes, place))
            parts += read
    rows = settle_ids(concatenate(parts, groups[0].listings[0]), locator, len(parts) > 1).drop_columns(STATED_ID)
    return Corpus(with_typed_lists(rows), locator, readings)


def _read(listing: Listing, options: SourceOptions, need_text: bool) -> pa.Table:
    if not (parts := list(tables(listing, options, need_text))):
        raise UsageError(f"{listing.source} lists no clips.")
    return concatenate(parts, listing)


def _path_rule(source: str, rows: pa.Table, finder: PathFinder) -> PathRule:
    written = rows["audio"].filter(pc.and_(rows["reason"].is_null(), rows["audio_member"].is_null()))
    spread = np.unique(np.linspace(0, len(written) - 1, min(len(written), _SAMPLE_ROWS)).astype(int))

    def keeps_apart(rule: PathRule) -> bool:
        """Dropping folders must not send anna/001.wav and ben/001.wav to one file."""

        def distinct(paths: PathRule) -> int:
            chunks = [pa.array(map(paths.tail, chunk.to_pylist()), pa.string()) for chunk in written.chunks]
            return int(pc.count_distinct(pa.chunked_array(chunks)).as_py())

        return distinct(rule) == distinct(PathRule(rule.root, rule.prefixes))

    rule = finder.choose(source, [written[int(index)].as_py() for index in spread], keeps_apart)[0]
    return replace(rule, exact=_differing_only_in_spelling(written))


def _differing_only_in_spelling(written: pa.ChunkedArray) -> frozenset[str]:
    """If ``aB.wav`` is missing, the file of the row ``Ab.wav`` must not stand in for it."""
    plain = pc.all(pc.string_is_ascii(written)).as_py()
    keys = pc.ascii_lower(written) if plain else pc.utf8_lower(pc.utf8_normalize(written, "NFD"))
    if keys.equals(written):
        return frozenset()
    order = pc.sort_indices(keys := keys.combine_chunks())  # a hash table of a million paths would take 200 MB
    keys, written = keys.take(order), written.take(order)
    differ = pc.and_(pc.equal(keys[:-1], keys[1:]), pc.not_equal(written[:-1], written[1:]))
    return frozenset(written[:-1].filter(differ).to_pylist() + written[1:].filter(differ).to_pylist())


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TtsrayError(f"A source could not be read: {error}") from error
