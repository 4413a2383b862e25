"""Run every check that a dataset's columns allow, a block of rows or a partition of keys at a time.

It lies beside the store because a reader that finds no current flags audits the state that it opened.
"""

import contextlib
import functools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tasks import Tasks
from ttsray.store.audit import checks, duplicates, medians, rates, speakers, voices
from ttsray.store.audit.findings import FLAGS, Run, record, unchecked
from ttsray.store.audit.rows import Notes, scan
from ttsray.store.audit.stages import call_all, unzipped
from ttsray.store.blocks import Block, count_rows, in_blocks
from ttsray.store.dataset import StoredDataset


@dataclass(frozen=True)
class Audit:
    """Summaries, and names in the scratch space."""

    notes: list[Notes]
    census: speakers.Census
    runs: list[Run]

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows with each flag."""
        return {flag: sum(run.counts.get(flag, 0) for run in self.runs) for flag in FLAGS}

    @property
    def skipped(self) -> dict[str, dict[str, int]]:
        """For each flag, the rows that its check could not judge, by the reason, the commonest first."""
        total = sorted(sum((run.skipped for run in self.runs), Counter()).items(), key=lambda one: (-one[1], one[0]))
        return {flag: {why: rows for (of, why), rows in total if of == flag} for flag in FLAGS}


@contextlib.contextmanager
def in_this_process(dataset: StoredDataset) -> Iterator[Tasks]:
    """Tasks without Ray. Those of a large dataset keep their tables on disk."""
    with tempfile.TemporaryDirectory(prefix="ttsray-") as folder:
        tasks = Tasks(Scratch(folder))
        tasks.expect(count_rows(dataset.info.shards))
        if tasks.is_large:
            tasks.scratch.share()
        yield tasks


@contextlib.contextmanager
def audit(dataset: StoredDataset, tasks: Tasks) -> Iterator[Audit]:
    """On leaving, the tables that the result names are dropped."""
    scratch, blocks = tasks.scratch, in_blocks(dataset, tasks)
    partitions = tasks.partitions(count_rows(dataset.info.shards))
    notes, by_speaker, by_language, by_pair = unzipped(
        tasks, functools.partial(_scan, dataset, scratch, partitions), blocks
    )
    reducers: list[Callable[[int], object]] = [
        functools.partial(speakers.tally, scratch, by_speaker, voices.speakers_checked(dataset)),
        *(functools.partial(medians.answer, scratch, sent, tasks.partition_rows) for sent in (by_language, by_pair)),
    ]
    tallies, of_language, of_pair = unzipped(tasks, functools.partial(call_all, reducers), list(range(partitions)))
    scratch.drop([*by_speaker, *by_language, *by_pair])

    notes, spreads = rates.compare(tasks, notes, of_language, of_pair)
    notes, heard = voices.compare(dataset, tasks, notes, [tally.ranking for tally in tallies if tally.ranking])
    notes, runs, by_audio = unzipped(
        tasks, functools.partial(_flag, dataset, scratch, partitions, tasks.block_rows, spreads, heard), notes
    )
    scratch.drop([*of_language, *of_pair, *spreads, *(heard.tables if heard else [])])
    notes, more = duplicates.flag(tasks, notes, [sent for sent in by_audio if sent])
    runs += more
    try:
        yield Audit(notes, speakers.census(tallies), runs)
    finally:
        scratch.drop(table for holder in (*notes, *runs) for table in holder.tables)


def _scan(dataset: StoredDataset, scratch: Scratch, partitions: int, block: Block) -> tuple[Notes, Parts, Parts, Parts]:
    notes = scan(dataset, scratch, block)
    return notes, speakers.send(scratch, partitions, notes), *rates.ask_usual(scratch, partitions, notes)


def _flag(
    dataset: StoredDataset,
    scratch: Scratch,
    partitions: int,
    block_rows: int,
    spreads: list[Parts],
    heard: voices.Heard | None,
    notes: Notes,
) -> tuple[Notes, Run, Parts | None]:
    """All but the duplicates, where the choice of the copy that stays goes by the other flags."""
    rows = notes.read(scratch)
    found = [rates.speaking_rate(scratch, rows, spreads), *checks.check_rows(dataset, rows)]
    found += voices.check_voices(dataset, scratch, rows, heard)
    found += [] if "audio_hash" in rows else [unchecked("duplicate_audio", rows, checks.UNMEASURED)]
    notes, run = record(scratch, notes, found, block_rows)
    return notes, run, duplicates.send(scratch, partitions, notes)
