"""What a check found in a block, and how the blocks' findings merge into one order: by flag, and worst first."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.threads import in_threads
from ttsray.store.audit.rows import Notes, Rows

TITLES = {
    "wrong_transcript": "Wrong transcript",
    "speaking_rate": "Transcript does not fit",
    "wrong_speaker": "Wrong speaker",
    "same_voice": "One voice, two labels",
    "duplicate_audio": "Duplicate audio",
    "clipping": "Clipping",
    "noisy": "Noisy",
    "low_bandwidth": "Low bandwidth",
    "low_level": "Very low level",
    "long_silence": "Long silence",
    "unknown_chars": "Unknown characters",
    "over_limit": "Cut by the trainer",
}
FLAGS = tuple(TITLES)
"""The gravest first: a wrong label teaches a model more harm than poor sound does."""

WORST_KEPT = 100
_PIECES_PER_BLOCK = 32  # a merge holds a piece of every run
_ORDER = ["flag", "mildness", "row"]
_SCHEMA = pa.schema(
    {"flag": "int8", "mildness": "float64", "row": "int64", "case": "int64", "other_row": "int64"}
    | dict.fromkeys(["id", "detail", "other_id"], pa.large_string())
)
"""A flag is its place in ``FLAGS``, and the mildness is minus the score."""


@dataclass(frozen=True)
class Finding:
    """Rows are numbered within their block."""

    flag: str
    rows: np.ndarray
    scores: np.ndarray
    describe: Callable[[int], str]
    others: pa.Table | None
    """For each flagged row, the ``row`` and ``id`` of one to compare it with, or nulls."""
    skipped: dict[str, int]
    """The rows that could not be judged, by the reason."""
    cases: np.ndarray | None = None
    """Rows with the same number show the same fault, so the page needs only one of them."""


@dataclass(frozen=True)
class Run:
    """Some findings of one block, in order."""

    counts: dict[str, int]
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By flag and reason."""
    pieces: Parts | None = None
    heads: str = ""
    """The table of each piece's first row."""
    worst: str = ""

    @property
    def tables(self) -> list[str | Parts]:
        return [self.pieces, self.heads, self.worst] if self.pieces else []


def find(
    flag: str,
    flagged: np.ndarray,
    scores: np.ndarray,
    describe: Callable[[int], str],
    others: Callable[[np.ndarray], pa.Table] | None = None,
    skipped: Mapping[str, np.ndarray] | None = None,
) -> Finding:
    """The arrays have one value for every row of the block. A higher score is worse.

    ``skipped`` marks the rows that cannot be judged. Each counts under the first reason that holds for it.
    """
    judged, counts = np.ones(len(flagged), bool), {}
    for why, marked in (skipped or {}).items():
        counts[why] = int(np.count_nonzero(judged & marked))
        judged &= ~marked
    rows = np.flatnonzero(flagged & judged)
    return Finding(flag, rows, scores[rows], describe, others(rows) if others else None, counts)


def unchecked(flag: str, rows: Rows, why: str, first: Mapping[str, np.ndarray] | None = None) -> Finding:
    """No row can be judged: for one of the ``first`` reasons, or else for this one."""
    everyone = np.ones(len(rows), bool)
    return find(flag, everyone, everyone, str, skipped={**(first or {}), why: everyone})


def record(scratch: Scratch, notes: Notes, findings: Sequence[Finding], block_rows: int) -> tuple[Notes, Run]:
    """The notes get a column ``flags``, with a bit for each flag."""
    rows = notes.read(scratch, "id", "flags")
    flags = rows["flags"].copy() if "flags" in rows else np.zeros(len(rows), np.uint16)
    for finding in findings:
        flags[finding.rows] |= bit(finding.flag)
    notes, counts = notes.add(scratch, {"flags": flags}), {finding.flag: len(finding.rows) for finding in findings}
    skipped = Counter({(one.flag, why): count for one in findings for why, count in one.skipped.items() if count})
    if not any(counts.values()):
        return notes, Run(counts, skipped)
    table = _in_order([_table(rows, finding) for finding in findings if len(finding.rows)])
    piece_rows = -(-block_rows // _PIECES_PER_BLOCK)
    pieces = scratch.scatter(table, np.arange(len(table)) // piece_rows)
    heads = table.select(_ORDER).take(np.arange(0, len(table), piece_rows))
    return notes, Run(counts, skipped, pieces, scratch.put(heads), scratch.put(_leading(table)))


def bit(flag: str) -> int:
    return 1 << FLAGS.index(flag)


def merged(scratch: Scratch, runs: Sequence[Run]) -> Iterator[pa.Table]:
    """All findings in order. Pieces are read by their first rows, and what precedes the next such row is complete."""
    pieces = [(run.pieces, piece) for run in runs if run.pieces for piece in run.pieces.receivers.tolist()]
    if not pieces:
        return
    heads = pa.concat_tables(in_threads(scratch.get, [run.heads for run in runs if run.pieces], scratch.folder))
    order, held, step = _order(heads), _SCHEMA.empty_table(), max(len(runs), _PIECES_PER_BLOCK)
    for start in range(0, len(order), step):
        due = [pieces[place] for place in order[start : start + step]]
        read = in_threads(lambda piece: scratch.gather([piece[0]], piece[1], _SCHEMA), due, scratch.folder)
        held = _in_order([held, *read])
        next_head = heads.take(order[start + step : start + step + 1])
        complete = int(_order(pa.concat_tables([held.select(_ORDER), next_head])).argmax()) if next_head else len(held)
        yield held.slice(0, complete)
        held = held.slice(complete)


def worst(scratch: Scratch, runs: Sequence[Run]) -> pa.Table:
    """The first ``WORST_KEPT`` cases of each flag, in order."""
    table = _SCHEMA.empty_table()
    for run in runs:
        table = _leading(_in_order([table, scratch.get(run.worst)])) if run.pieces else table
    return table


def _table(rows: Rows, finding: Finding) -> pa.Table:
    numbers, count = rows.numbers(finding.rows), len(finding.rows)
    columns = {
        "flag": np.full(count, FLAGS.index(finding.flag)),
        "mildness": -finding.scores.astype(np.float64),
        "row": numbers,
        "case": numbers if finding.cases is None else finding.cases,
        "id": rows.table["id"].take(finding.rows),
        "detail": [finding.describe(row) for row in finding.rows.tolist()],
    }
    for name in ("row", "id"):
        columns[f"other_{name}"] = pa.nulls(count) if finding.others is None else finding.others[name]
    return pa.table(columns, _SCHEMA)


def _order(table: pa.Table) -> np.ndarray:
    return np.lexsort([table[name].to_numpy() for name in reversed(_ORDER)])


def _in_order(tables: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(_order(table))


def _leading(table: pa.Table) -> pa.Table:
    flags = table["flag"].to_numpy()
    firsts = np.sort(np.unique(table["case"].to_numpy() * len(FLAGS) + flags, return_index=True)[1])
    places = np.arange(len(firsts)) - np.searchsorted(flags[firsts], flags[firsts])
    return table.take(firsts[places < WORST_KEPT])


def shorten(text: object, limit: int = 80) -> str:
    whole = str(text)
    return whole if len(whole) <= limit else f"{whole[: limit - 1]}…"


def speaker_name(label: str | None) -> str:
    return "(no label)" if label is None else shorten(label)
