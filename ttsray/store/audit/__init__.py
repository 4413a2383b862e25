"""Run every check that a dataset's columns allow. What compares rows is SQL.

It lies beside the store because a reader that finds no current flags audits the state that it opened.

The audit leaves three tables in its database:

- ``clips``, with a few numbers for each row (``rows.py``);
- ``speakers``, with each label's ``first_row``, ``audio_s``, ``clips`` and ``clear_clips``;
- ``findings``, with a row for each flag of each clip (``findings.py``).
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.store.audit.checks import check_rows
from ttsray.store.audit.duplicates import check_duplicates
from ttsray.store.audit.findings import FINDINGS_SCHEMA, FLAGS, Finding
from ttsray.store.audit.rates import check_rates
from ttsray.store.audit.rows import load_clips_table
from ttsray.store.audit.voices import check_voices
from ttsray.store.dataset import StoredDataset

_SPEAKERS = """
    SELECT speaker, min(row_index) AS first_row, sum(duration_s::DOUBLE) AS audio_s,
        count(*) AS clips, count(*) FILTER (is_clear) AS clear_clips
    FROM clips GROUP BY speaker
"""


@dataclass(frozen=True)
class Audit:
    database: Database
    counts: dict[str, int]
    """The number of rows with each flag."""
    skipped: dict[str, dict[str, int]]
    """For each flag, the rows that its check could not judge, by the reason, the commonest first."""
    code_counts: np.ndarray
    """How often each id occurs in the length column. Empty if that holds no ids."""


def audit(dataset: StoredDataset, database: Database) -> Audit:
    counts = dict.fromkeys(FLAGS, 0)
    skipped: dict[str, Counter[str]] = {flag: Counter() for flag in FLAGS}

    def tallied(findings: Iterable[Finding]) -> Iterator[pa.Table]:
        for finding in findings:
            skipped[finding.flag] += Counter(finding.skipped)
            if finding.flagged.any():
                table = finding.table()
                counts[finding.flag] += len(table)
                yield table

    code_counts = load_clips_table(dataset, database)
    database.create("speakers", _SPEAKERS)
    findings = itertools.chain(check_rows(dataset, database), check_rates(database), check_voices(dataset, database))
    database.load("findings", FINDINGS_SCHEMA, tallied(findings))
    # Duplicates come last, since the other flags decide which copy stays.
    if database.load("duplicates", FINDINGS_SCHEMA, tallied(check_duplicates(dataset, database))):
        database.create("findings", "FROM findings UNION ALL FROM duplicates")
    return Audit(database, counts, {flag: _commonest_first(skipped[flag]) for flag in FLAGS}, code_counts)


def _commonest_first(reasons: Counter[str]) -> dict[str, int]:
    return {why: reasons[why] for why in sorted(reasons, key=lambda why: (-reasons[why], why))}
