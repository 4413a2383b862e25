"""Choose rows of a stored dataset by filters, flags and split, without encoding anything again."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import UsageError
from ttsray.core.hashes import hashed, places_in
from ttsray.core.nearest import describe_unknown
from ttsray.store.audit.findings import FLAGS
from ttsray.store.blocks import count_rows, with_places
from ttsray.store.dataset import StoredDataset
from ttsray.store.flags import flagged_hashes
from ttsray.store.split import SIDES, draw_sides, given_column
from ttsray.store.where import Condition, parse_condition

_EXAMPLES = 5


@dataclass(frozen=True)
class Selection:
    """A row is selected if it meets every filter, has none of the flags and lies in the split."""

    where: Sequence[str] = ()
    without_flags: Sequence[str] = ()
    split: str | None = None
    valid_fraction: float = 0.02
    split_by: str = "clip"

    def __post_init__(self) -> None:
        object.__setattr__(self, "where", _entries(self.where, "filter", "duration_s<=12"))
        lists = _entries(self.without_flags, "flag", "clipping")
        flags = tuple(flag.strip().lower().replace("-", "_") for entry in lists for flag in entry.split(","))
        flags = tuple(filter(None, flags))
        object.__setattr__(self, "without_flags", flags)
        for flag in flags:
            if flag not in (*FLAGS, "all"):
                raise UsageError(f"There is no flag {flag!r}. Choose from: all, {', '.join(FLAGS)}.")
        if self.split not in (None, *SIDES):
            raise UsageError(f"There is no split {self.split!r}. Choose train or valid.")
        if self.split_by not in ("clip", "speaker"):
            raise UsageError(f"A dataset cannot be split by {self.split_by!r}. Choose clip or speaker.")
        if not isinstance(self.valid_fraction, Real) or not 0 <= self.valid_fraction <= 1:
            raise UsageError(f"The valid fraction is {self.valid_fraction!r}. Give a share from 0 to 1, such as 0.02.")


def selected_mask(dataset: StoredDataset, selection: Selection) -> np.ndarray | None:
    """One bool for each row in stored order, or None if the selection asks for everything."""
    if not (selection.where or selection.without_flags or selection.split):
        return None
    conditions = [parse_condition(text, dataset) for text in selection.where]
    keep = np.ones(count_rows(dataset.info.shards), bool)

    def narrow(mask: np.ndarray, cause: str, advice: str) -> None:
        before = np.count_nonzero(keep)
        np.logical_and(keep, mask, out=keep)
        if not keep.any():
            raise UsageError(f"No row is selected: {cause} leaves none of {before:,} in {dataset.location}. {advice}")

    for condition in conditions:
        mistyped = _mistyped(dataset, condition)
        holds, examples = _holds(dataset, condition, keep)
        advice = f"That column holds values such as {examples}. {mistyped}".strip()
        narrow(holds, f"the filter {condition.text!r}", advice)
        if mistyped:  # no error: a list of ids to leave out may well outlive its rows
            warnings.warn(f"The filter {condition.text[:80]!r} may be mistyped. {mistyped}", stacklevel=1)
    if selection.without_flags:
        cause = f"leaving out the flags {', '.join(selection.without_flags)}"
        unflagged = _unflagged(dataset, selection.without_flags)
        narrow(unflagged, cause, "Its report.html shows the rows of each flag; name fewer flags.")
    if selection.split:
        sides = draw_sides(dataset, selection.valid_fraction, selection.split_by, keep)
        change = "Raise" if selection.split == "valid" else "Lower"
        advice = f"{change} the valid fraction, which is {selection.valid_fraction:g} of the {selection.split_by}s."
        if given := given_column(dataset):
            advice += f" Rows that the source's {given} column places stay there; a filter on it can select them."
        narrow(sides == SIDES[selection.split], f"the {selection.split} split", advice)
    return keep


def _entries(entries: Sequence[str] | None, noun: str, example: str) -> tuple[str, ...]:
    listed = (entries,) if isinstance(entries, str) else entries or ()
    if not isinstance(listed, list | tuple | set | frozenset) or not all(isinstance(entry, str) for entry in listed):
        raise UsageError(f"{entries!r} is not a {noun}. Give a string such as {example!r}, or a list of them.")
    return tuple(listed)


def _mistyped(dataset: StoredDataset, condition: Condition) -> str:
    """A sentence on the names in a filter that no row has, or nothing."""

    def column() -> Iterator[pa.ChunkedArray]:
        return (table.column(0) for table in dataset.tables([condition.column]))

    unknown = condition.unknown_names(column())
    return f"No row has the {condition.column} {describe_unknown(unknown, column())}." if unknown else ""


def _holds(dataset: StoredDataset, condition: Condition, keep: np.ndarray) -> tuple[np.ndarray, str]:
    """Which of the rows kept so far meet a condition, and some of their values."""
    holds = keep.copy()
    examples: dict[str, None] = {}
    for shard, place in with_places(dataset.info.shards):
        if keep[place].any():
            cells = dataset.read_shard(shard, [condition.column]).column(0).filter(keep[place])
            holds[place][keep[place]] = condition.holds(cells).to_numpy()
            if len(examples) < _EXAMPLES:
                examples |= dict.fromkeys(repr(value)[:40] for value in pc.unique(cells)[:_EXAMPLES].to_pylist())
    return holds, ", ".join(list(examples)[:_EXAMPLES])


def _unflagged(dataset: StoredDataset, names: Sequence[str]) -> np.ndarray:
    flagged = flagged_hashes(dataset, names)
    unflagged = np.ones(count_rows(dataset.info.shards), bool)
    if len(flagged):
        for shard, place in with_places(dataset.info.shards):
            ids = dataset.read_shard(shard, ["id"])["id"]
            unflagged[place] = places_in(hashed(ids), flagged) < 0
    return unflagged
