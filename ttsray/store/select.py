"""Choose rows of a stored dataset by filters, flags and split, without encoding anything again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset
from ttsray.store.files import read_table
from ttsray.store.split import SIDES, draw_sides, given_column
from ttsray.store.where import parse_condition

FLAGS_NAME = "flags.parquet"
FLAGS = (
    "speaking_rate",
    "wrong_speaker",
    "same_voice",
    "duplicate_audio",
    "clipping",
    "low_level",
    "long_silence",
    "unknown_chars",
    "over_limit",
)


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


def selected_ids(dataset: StoredDataset, selection: Selection) -> pa.Array | None:
    """The ids in stored order, or None if the selection asks for everything."""
    keep = _mask(dataset, selection)
    return None if keep is None else dataset.read(["id"])["id"].filter(keep).combine_chunks()


def selected_tables(
    dataset: StoredDataset, selection: Selection, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """One table for each shard that has selected rows. A wrong selection raises here, before the first table."""
    keep = _mask(dataset, selection)
    if keep is None:
        return dataset.tables(columns)
    shards = dataset.info.shards
    masks = np.split(keep, np.cumsum([shard.rows for shard in shards])[:-1])
    return (
        dataset.read_shard(shard, columns).filter(mask) for shard, mask in zip(shards, masks, strict=True) if mask.any()
    )


def _entries(entries: Sequence[str] | None, noun: str, example: str) -> tuple[str, ...]:
    listed = (entries,) if isinstance(entries, str) else entries or ()
    if not isinstance(listed, list | tuple | set | frozenset) or not all(isinstance(entry, str) for entry in listed):
        raise UsageError(f"{entries!r} is not a {noun}. Give a string such as {example!r}, or a list of them.")
    return tuple(listed)


def _mask(dataset: StoredDataset, selection: Selection) -> np.ndarray | None:
    if not (selection.where or selection.without_flags or selection.split):
        return None
    schema = dataset.schema()
    conditions = [parse_condition(text, schema, dataset.info.carried_columns) for text in selection.where]
    keep = np.ones(sum(shard.rows for shard in dataset.info.shards), bool)

    def narrow(mask: np.ndarray, cause: str, advice: str) -> None:
        before = keep.sum()
        np.logical_and(keep, mask, out=keep)
        if not keep.any():
            raise UsageError(f"No row is selected: {cause} leaves none of {before:,} in {dataset.location}. {advice}")

    for condition in conditions:
        cells = dataset.read([condition.column]).column(0)
        condition.check_spelling(cells)
        cells = cells.filter(keep)
        holds = keep.copy()
        holds[keep] = condition.holds(cells).to_numpy()
        examples = ", ".join(repr(value)[:40] for value in pc.unique(cells.slice(0, 10_000))[:5].to_pylist())
        narrow(holds, f"the filter {condition.text!r}", f"That column holds values such as {examples}.")
    if selection.without_flags:
        flagged = pc.is_in(dataset.read(["id"])["id"], _flagged_ids(dataset, selection.without_flags))
        cause = f"leaving out the flags {', '.join(selection.without_flags)}"
        narrow(~flagged.to_numpy(), cause, "Its report.html shows the rows of each flag; name fewer flags.")
    if selection.split:
        sides = draw_sides(dataset, selection.valid_fraction, selection.split_by, keep)
        change = "Raise" if selection.split == "valid" else "Lower"
        advice = f"{change} the valid fraction, which is {selection.valid_fraction:g} of the {selection.split_by}s."
        if given := given_column(dataset):
            advice += f" Rows that the source's {given} column places stay there; a filter on it can select them."
        narrow(sides == SIDES[selection.split], f"the {selection.split} split", advice)
    return keep


def _flagged_ids(dataset: StoredDataset, names: Sequence[str]) -> pa.Array:
    location = f"{dataset.location}/{FLAGS_NAME}"
    fix = f"Run: ttsray report {dataset.location}"
    if not storage.stat(location):
        raise UsageError(f"{location} is missing, so rows cannot be left out by flag. {fix}")
    try:
        flags = read_table(location, ["id", "flag"])
    except (pa.ArrowInvalid, OSError) as error:
        raise UsageError(f"{location} cannot be read ({error}). {fix}") from error
    if (flags.schema.metadata or {}).get(b"content_key") != dataset.content_key.encode():
        raise UsageError(f"{location} was made for another state of the dataset. {fix}")
    if "all" not in names:
        flags = flags.filter(pc.is_in(flags["flag"], pa.array(names)))
    return flags["id"].combine_chunks()
