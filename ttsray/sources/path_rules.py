"""Each manifest's path rule, chosen from a sample of its rows and vetted against all of them."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.batching import runs
from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells
from ttsray.core.tasks import Tasks
from ttsray.sources.blocks import LISTING, ROW_KEY, SourceBlock, names_a_file, plain_spelling, save_by_block
from ttsray.sources.finding.paths import PathFinder, PathRule
from ttsray.sources.listing import Listing
from ttsray.sources.options import SourceOptions

_SAMPLE_ROWS = 48
_READS_PER_TASK = 256
_DRIVER_BATCHES = 4
_COLUMNS = ("audio", "audio_member", "reason")
_PATHS = pa.schema([*ROW_KEY, ("listing", pa.int32()), ("key", pa.string()), ("path", pa.string())])


class _Manifest(NamedTuple):
    source: str
    places: list[tuple[str, int, int]]
    """For each of the listing's blocks: its name, and the start and number of the listing's paths in it."""

    refused: set[int]
    """The numbers of leading folders that cannot be dropped."""

    @property
    def reads(self) -> int:
        """About how many blocks and folders it takes to choose its rule."""
        return min(len(self.places), _SAMPLE_ROWS) + 1


def choose_rules(tasks: Tasks, blocks: list[SourceBlock], listings: Sequence[Listing], options: SourceOptions) -> None:
    """Set the ``rule`` of every share that needs one."""
    manifests = {}
    for number, listing in enumerate(listings):
        if not listing.found_on_disk:
            manifests[number] = _Manifest(listing.source, [], set())
    for block in blocks:
        start = 0
        for share in block.shares:
            if share.listing in manifests and share.paths:
                manifests[share.listing].places.append((block.name, start, share.paths))
            start += share.paths
    while manifests:
        rules = dict(zip(manifests, _choose_all(tasks, options, list(manifests.values())), strict=True))
        for block in blocks:
            for share in block.shares:
                share.rule = rules.get(share.listing, share.rule)
        # Dropping folders must not send anna/001.wav and ben/001.wav to one file.
        dropping = {number for number, rule in rules.items() if rule.dropped}
        if not dropping:
            return
        refused = tasks.compare(functools.partial(_with_clashing_tails, tasks.scratch, blocks, dropping))
        manifests = {number: manifests[number] for number in refused}
        for number, manifest in manifests.items():
            manifest.refused.add(rules[number].dropped)


def mark_exact_spellings(database: Database, scratch: Scratch, blocks: list[SourceBlock]) -> None:
    """Mark the paths that their manifest also has in another case or form.

    If ``aB.wav`` is missing, the file of the row ``Ab.wav`` must not stand in for it.
    """
    listings = {share.listing for block in blocks for share in block.shares if share.rule and share.has_variants}
    if listings and _find_clashes(database, scratch, blocks, listings, _spellings):
        database.create("exact", "SELECT block, ordinal FROM paths SEMI JOIN clashes USING (listing, key)")
        for number, name in save_by_block(database, scratch, "FROM exact").items():
            blocks[number].exact = name


def _choose_all(tasks: Tasks, options: SourceOptions, manifests: list[_Manifest]) -> list[PathRule]:
    """On the driver, unless the manifests are many."""
    batches = list(runs(manifests, lambda manifest: manifest.reads, _READS_PER_TASK))
    choose = functools.partial(_choose, tasks.scratch, options)
    chosen = tasks.map(choose, batches) if len(batches) > _DRIVER_BATCHES else map(choose, batches)
    return [rule for rules in chosen for rule in rules]


def _choose(scratch: Scratch, options: SourceOptions, manifests: list[_Manifest]) -> list[PathRule]:
    @functools.lru_cache(maxsize=1)
    def paths(name: str) -> pa.ChunkedArray:
        rows = scratch.get(name, _COLUMNS)
        return rows["audio"].filter(names_a_file(rows))

    def choose(manifest: _Manifest) -> PathRule:
        total = sum(count for *_, count in manifest.places)
        before, sample = 0, []
        spread = np.unique(np.linspace(0, total - 1, min(total, _SAMPLE_ROWS)).astype(int))
        for name, start, count in manifest.places:
            own = spread[(before <= spread) & (spread < before + count)]
            if len(own):
                sample += paths(name).take(own - before + start).to_pylist()
            before += count
        return finder.choose(manifest.source, sample, lambda rule: rule.dropped not in manifest.refused)[0]

    finder = PathFinder(options)
    return list(map(choose, manifests))


def _with_clashing_tails(
    scratch: Scratch, blocks: list[SourceBlock], listings: set[int], database: Database
) -> list[int]:
    if not _find_clashes(database, scratch, blocks, listings, _tails):
        return []
    return [listing for (listing,) in database.rows("SELECT DISTINCT listing FROM clashes ORDER BY listing")]


def _find_clashes(
    database: Database,
    scratch: Scratch,
    blocks: list[SourceBlock],
    listings: set[int],
    keys_and_paths: Callable[[SourceBlock, pa.Table], tuple[Cells, Cells]],
) -> bool:
    """Whether, in one of these listings, a key belongs to several paths. The table ``clashes`` then has such keys."""
    numbers = np.array(list(listings))

    def paths(block: SourceBlock) -> pa.Table:
        rows = block.load(scratch, _COLUMNS)
        rows = rows.filter(pc.and_(names_a_file(rows), np.isin(rows[LISTING].to_numpy(), numbers)))
        key, path = keys_and_paths(block, rows)
        return block.keyed(rows, listing=rows[LISTING], key=key, path=path)

    wanted = [block for block in blocks if any(share.listing in listings for share in block.shares)]
    database.load("paths", _PATHS, map(paths, wanted))
    if not database.create("repeated", "SELECT listing, key FROM paths GROUP BY listing, key HAVING count(*) > 1"):
        return False
    database.create("paths", "FROM paths SEMI JOIN repeated USING (listing, key)")
    database.create("variants", "SELECT DISTINCT listing, key, path FROM paths")
    return database.create("clashes", "SELECT listing, key FROM variants GROUP BY listing, key HAVING count(*) > 1") > 0


def _tails(block: SourceBlock, rows: pa.Table) -> tuple[Cells, Cells]:
    rules = {share.listing: share.rule for share in block.shares if share.rule}
    tails, whole = [], []
    for listing, path in zip(rows[LISTING].to_pylist(), rows["audio"].to_pylist(), strict=True):
        tails.append(rules[listing].tail(path))
        whole.append(rules[listing].rewrite(path))
    return pa.array(tails, pa.string()), pa.array(whole, pa.string())


def _spellings(block: SourceBlock, rows: pa.Table) -> tuple[Cells, Cells]:
    return plain_spelling(rows["audio"]), rows["audio"]
