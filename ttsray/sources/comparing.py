"""The order of the queries that need all the sources' rows. They share one database, and so one task."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttsray.core.database import Database
from ttsray.core.rows import ROW_SCHEMA
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.sources.blocks import SourceBlock, filled_columns
from ttsray.sources.duplicates import drop_overlap, settle_ids
from ttsray.sources.opening import Group
from ttsray.sources.options import SourceOptions
from ttsray.sources.path_rules import mark_exact_spellings
from ttsray.sources.unlisted import unlisted_notes


class _ListingFacts(NamedTuple):
    """All that the queries need of a listing."""

    source: str
    shared_folder: int
    """The number of the group that it shares with other listings, or -1."""

    is_loose: bool
    """It lists loose files, after a manifest."""

    searched_folder: int
    """The number of its folder among those that may hold unlisted audio, or -1."""


def compare_rows(
    tasks: Tasks, blocks: list[SourceBlock], groups: Sequence[Group], options: SourceOptions
) -> list[SourceBlock]:
    """The blocks, with what was decided about their rows. A folder's first listing gets the note on unlisted audio."""
    searched: list[Group] = []
    facts = []
    for number, group in enumerate(groups):
        shared_folder = number if len(group.listings) > 1 else -1
        searched_folder = len(searched) if group.folder else -1
        if group.folder:
            searched.append(group)
        for place, listing in enumerate(group.listings):
            is_loose = listing.found_on_disk and place > 0
            facts.append(_ListingFacts(listing.source, shared_folder, is_loose, searched_folder))
    folders = [group.folder for group in groups if group.folder]
    blocks, notes = tasks.compare(functools.partial(_compare, tasks.scratch, options, blocks, facts, folders))
    for number, note in notes.items():
        searched[number].listings[0].notes.insert(0, note)
    return blocks


def _compare(
    scratch: Scratch,
    options: SourceOptions,
    blocks: list[SourceBlock],
    facts: list[_ListingFacts],
    folders: list[str],
    database: Database,
) -> tuple[list[SourceBlock], dict[int, str]]:
    sources, shared_folders, is_loose, searched_folders = zip(*facts, strict=True)
    mark_exact_spellings(database, scratch, blocks)
    drop_overlap(database, scratch, blocks, np.array(shared_folders), np.array(is_loose))
    for block in blocks:
        if block.dropped:
            block.filled = filled_columns(block.load(scratch, ROW_SCHEMA.names), options)
    notes = unlisted_notes(database, scratch, blocks, folders, np.array(searched_folders))
    settle_ids(database, scratch, blocks, sources)
    return blocks, notes
