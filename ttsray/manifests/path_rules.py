"""Each manifest's path rule, chosen from a sample of its rows and vetted against all of them."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tables import Cells
from ttsray.core.tasks import Tasks
from ttsray.manifests.blocks import (
    ADDRESS,
    LISTING,
    Block,
    Blocks,
    answer,
    codes,
    firsts,
    names_a_file,
    per_partition,
    plain_spelling,
    send_keys,
)
from ttsray.manifests.finding.paths import PathFinder, PathRule
from ttsray.manifests.listing import Listing
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.sharing import runs

_SAMPLE_ROWS = 48
_COLUMNS = ("audio", "audio_member", "reason")
_PAIRS = pa.schema({ADDRESS: pa.int64(), LISTING: pa.int32(), "key": pa.string(), "path": pa.string()})
_T = TypeVar("_T")


class _Question(NamedTuple):
    source: str
    places: list[tuple[str, int, int]]
    """For each of the listing's blocks: its name, and the start and number of the listing's paths in it."""

    refused: set[int]
    """The numbers of leading folders that cannot be dropped."""


def choose_rules(tasks: Tasks, blocks: list[Block], listings: Sequence[Listing], options: SourceOptions) -> None:
    """Set the ``rule`` of every share that needs one."""
    questions = {at: _Question(each.source, [], set()) for at, each in enumerate(listings) if not each.found_on_disk}
    for block in blocks:
        start = 0
        for share in block.shares:
            if share.listing in questions and share.paths:
                questions[share.listing].places.append((block.name, start, share.paths))
            start += share.paths
    while questions:
        weights = [min(len(question.places), _SAMPLE_ROWS) + 1 for question in questions.values()]
        chosen = tasks.map(functools.partial(_choose, tasks.scratch, options), runs(questions.values(), weights, 256))
        rules = dict(zip(questions, [rule for some in chosen for rule in some], strict=True))
        for share in (share for block in blocks for share in block.shares if share.listing in rules):
            share.rule = rules[share.listing]
        # Dropping folders must not send anna/001.wav and ben/001.wav to one file.
        dropping = {listing for listing, rule in rules.items() if rule.dropped}
        refused = _clashes(tasks, blocks, dropping, _tails, _listings_of)
        questions = {listing: questions[listing] for listing in sorted(set().union(*refused))}
        for listing, question in questions.items():
            question.refused.add(rules[listing].dropped)


def exact_spellings(tasks: Tasks, blocks: list[Block]) -> list[Parts]:
    """Mark the paths that their manifest also has in another case or form.

    If ``aB.wav`` is missing, the file of the row ``Ab.wav`` must not stand in for it.
    """
    listings = {share.listing for block in blocks for share in block.shares if share.rule and share.has_variants}
    return _clashes(tasks, blocks, listings, _spellings, functools.partial(_marks, tasks.scratch))


def _choose(scratch: Scratch, options: SourceOptions, questions: list[_Question]) -> list[PathRule]:
    @functools.lru_cache(maxsize=1)
    def paths(name: str) -> pa.ChunkedArray:
        rows = scratch.get(name, _COLUMNS)
        return rows["audio"].filter(names_a_file(rows))

    def choose(question: _Question) -> PathRule:
        total, before, sample = sum(count for *_, count in question.places), 0, []
        spread = np.unique(np.linspace(0, total - 1, min(total, _SAMPLE_ROWS)).astype(int))
        for name, start, count in question.places:
            if len(own := spread[(before <= spread) & (spread < before + count)]):
                sample += paths(name).take(own - before + start).to_pylist()
            before += count
        return finder.choose(question.source, sample, lambda rule: rule.dropped not in question.refused)[0]

    finder = PathFinder(options)
    return list(map(choose, questions))


def _clashes(
    tasks: Tasks,
    blocks: list[Block],
    listings: set[int],
    pairs: Callable[[Block, pa.Table], tuple[Cells, Cells]],
    report: Callable[[pa.Table], _T],
) -> list[_T]:
    """Report the rows of these listings whose key belongs to more than one path. ``pairs`` gives the two."""
    blocks = [block for block in blocks if any(share.listing in listings for share in block.shares)]
    keys = functools.partial(_pairs, Blocks(tasks.scratch), np.array(list(listings)), pairs)
    sent = send_keys(tasks, blocks, keys, "key", tasks.partitions(sum(block.rows for block in blocks)))
    return per_partition(tasks, sent, _PAIRS, functools.partial(_report_clashes, report))


def _pairs(
    store: Blocks, listings: np.ndarray, pairs: Callable[[Block, pa.Table], tuple[Cells, Cells]], block: Block
) -> pa.Table:
    rows = store.load(block, _COLUMNS)
    rows = rows.filter(pc.and_(names_a_file(rows), np.isin(rows[LISTING].to_numpy(), listings)))
    return pa.table([rows[ADDRESS], rows[LISTING], *pairs(block, rows)], schema=_PAIRS)


def _report_clashes(report: Callable[[pa.Table], _T], rows: pa.Table) -> _T:
    first = firsts(codes(rows["key"]), rows[LISTING].to_numpy())
    differs = pc.not_equal(rows["path"], rows["path"].take(first)).to_numpy()
    return report(rows.filter(np.isin(first, first[differs])))


def _tails(block: Block, rows: pa.Table) -> tuple[Cells, Cells]:
    rules = {share.listing: share.rule for share in block.shares if share.rule}
    paths = list(zip(map(rules.__getitem__, rows[LISTING].to_pylist()), rows["audio"].to_pylist(), strict=True))
    tails, whole = [rule.tail(path) for rule, path in paths], [rule.rewrite(path) for rule, path in paths]
    return pa.array(tails, pa.string()), pa.array(whole, pa.string())


def _spellings(block: Block, rows: pa.Table) -> tuple[Cells, Cells]:
    return plain_spelling(rows["audio"]), rows["audio"]


def _listings_of(rows: pa.Table) -> list[int]:
    return list(pc.unique(rows[LISTING]).to_pylist())


def _marks(scratch: Scratch, rows: pa.Table) -> Parts:
    return answer(scratch, rows.select([ADDRESS]))
