"""Choose rows of a stored dataset by filters, flags and split, without encoding anything again."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ttsray.core.errors import UsageError
from ttsray.core.hashes import hashed, places_in
from ttsray.core.rows import HEARD_LANGUAGE
from ttsray.core.tables import count_values
from ttsray.core.wording import counted
from ttsray.store.audit.findings import FLAGS, WRONG_FLAGS, parse_flags
from ttsray.store.dataset import StoredDataset
from ttsray.store.flags import flagged_hashes
from ttsray.store.row_order import count_rows, with_places
from ttsray.store.split import SIDES, draw_sides, given_column, held_out
from ttsray.store.where import Condition, parse_condition

ALL_ROWS = "all"
"""As a split: both sides, and the source's test rows."""
WRONG = "wrong"
"""Among the flags: the rows that are left out by default, however many they are."""

_EXAMPLES = 5
_HELD_OUT = "held_out"
_MANY_ROWS = 10
_SPOKEN = r"[\p{Lu}\p{Ll}\p{Lo}\pN\p{Mc}]"  # letters, digits and vowel signs, but no accents or apostrophes


@dataclass(frozen=True)
class Selection:
    """A row is selected if it meets every filter, has none of the flags and lies in the split.

    Rows with one of the ``WRONG_FLAGS`` are selected only with ``keep_flagged``, and the source's dev and test rows
    only if the split or a filter names them.
    """

    where: Sequence[str] = ()
    without_flags: Sequence[str] = ()
    split: str | None = None
    valid_fraction: float = 0.02
    split_by: str = "clip"
    keep_flagged: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "where", _entries(self.where, "filter", "duration_s<=12"))
        lists = _entries(self.without_flags, "flag", "clipping")
        object.__setattr__(self, "without_flags", parse_flags(",".join(lists), ("all", WRONG, *FLAGS)))
        if self.split not in (None, ALL_ROWS, *SIDES):
            raise UsageError(f"There is no split {self.split!r}. Choose train, valid or all.")
        if self.split_by not in ("clip", "speaker"):
            raise UsageError(f"A dataset cannot be split by {self.split_by!r}. Choose clip or speaker.")
        if not isinstance(self.valid_fraction, Real) or not 0 <= self.valid_fraction <= 1:
            raise UsageError(f"The valid fraction is {self.valid_fraction!r}. Give a share from 0 to 1, such as 0.02.")


class Selected(NamedTuple):
    keep: np.ndarray
    """One bool for each row, in stored order."""
    left_out: dict[str, int]
    """How many rows were asked for and are unfit to train on, by reason."""
    doubt: str | None = None
    """Set where so many are flagged that the check may be at fault, which only someone who listens can tell."""


def select_rows(dataset: StoredDataset, selection: Selection) -> Selected:
    """A selection that leaves no row is an error."""
    conditions = [parse_condition(text, dataset) for text in selection.where]
    keep = np.ones(count_rows(dataset.info.shards), bool)

    def narrow(mask: np.ndarray, cause: str, advice: str) -> None:
        before = np.count_nonzero(keep)
        np.logical_and(keep, mask, out=keep)
        if not keep.any():
            raise UsageError(f"No row is selected: {cause} leaves none of {before:,} in {dataset.location}. {advice}")

    for condition in conditions:
        mistyped = condition.mistyped(dataset)
        holds, examples = _holds(dataset, condition, keep)
        advice = f"That column holds values such as {examples}. {mistyped}".strip()
        narrow(holds, f"the filter {condition.text!r}", advice)
        if mistyped:  # no error: a list of ids to leave out may well outlive its rows
            warnings.warn(f"The filter {condition.text[:80]!r} may be mistyped. {mistyped}", stacklevel=1)
    if flags := [flag for flag in selection.without_flags if flag != WRONG]:
        cause = f"leaving out the flags {', '.join(flags)}"
        unflagged = _unflagged(dataset, flags)
        narrow(unflagged, cause, "Its report.html shows the rows of each flag; name fewer flags.")
    if selection.split in SIDES:
        sides = draw_sides(dataset, selection.valid_fraction, selection.split_by, keep, selection.keep_flagged)
        change = "Raise" if selection.split == "valid" else "Lower"
        advice = f"{change} the valid fraction, which is {selection.valid_fraction:g} of the {selection.split_by}s."
        if given := given_column(dataset):
            advice += f" Rows that the source's {given} column places stay there; a filter on it can select them."
        narrow(sides == SIDES[selection.split], f"the {selection.split} split", advice)

    names_sides = any(each.column == given_column(dataset) and each.operator in ("=", "==") for each in conditions)
    hold_out = not selection.split and not names_sides
    names_wrong = WRONG in selection.without_flags
    fit = fit_to_train_on(dataset, keep, keep_flagged=selection.keep_flagged and not names_wrong, hold_out=hold_out)
    advice = "Correct them with ttsray review, or keep them with --keep-flagged (keep_flagged=True in Python)."
    narrow(fit.keep, f"leaving out the rows flagged {' or '.join(fit.left_out)}", advice)
    if fit.doubt and not names_wrong:
        raise UsageError(
            f"{dataset.location}: {fit.doubt} Look at some in its report.html. If they are sound, give "
            f"--keep-flagged (keep_flagged=True in Python). If not, correct them, or give --without-flags {WRONG}."
        )
    return fit


def fit_to_train_on(
    dataset: StoredDataset, asked: np.ndarray | None = None, *, keep_flagged: bool = False, hold_out: bool = True
) -> Selected:
    """Of the rows that were asked for, or of all, those that are neither wrong nor the source's dev and test rows."""
    keep = np.ones(count_rows(dataset.info.shards), bool) if asked is None else asked.copy()
    left_out = {}

    def leave_out(reason: str, unfit: np.ndarray) -> None:
        if count := int(np.count_nonzero(keep & unfit)):
            left_out[reason] = count
            keep[unfit] = False

    if hold_out:
        held = held_out(dataset)
        if not held[keep].all():  # whoever takes nothing but dev-clean means to train on it
            leave_out(_HELD_OUT, held)
    judged = keep.copy()
    if not keep_flagged:
        for flag in WRONG_FLAGS:
            flagged = ~_unflagged(dataset, [flag])
            leave_out(flag, losing_speech(dataset, flagged) if flag == "unknown_chars" else flagged)
    return Selected(keep, left_out, _doubt(dataset, judged, judged & ~keep))


def losing_speech(dataset: StoredDataset, lossy: np.ndarray) -> np.ndarray:
    """Of the rows whose tokens lack characters, those that lack something which is said."""
    losing = lossy.copy()
    for shard, place in with_places(dataset.info.shards):
        if lossy[place].any():
            lost = dataset.read_shard(shard, ["lost_chars"]).column(0)
            losing[place] &= pc.match_substring_regex(lost, _SPOKEN).fill_null(False).to_numpy()
    return losing


def _doubt(dataset: StoredDataset, judged: np.ndarray, wrong: np.ndarray) -> str | None:
    """Most of the rows, or of a language's, may be flagged for a poor recogniser or a manifest that is a line off."""
    if np.count_nonzero(wrong) < _MANY_ROWS:
        return None
    groups = [("clips", int(wrong.sum()), int(judged.sum()))]
    if HEARD_LANGUAGE in dataset.columns:
        flagged, total = Counter[str](), Counter[str]()
        for shard, place in with_places(dataset.info.shards):
            languages = dataset.read_shard(shard, [HEARD_LANGUAGE]).column(0)
            flagged += count_values(languages.filter(wrong[place]).drop_null())
            total += count_values(languages.filter(judged[place]).drop_null())
        groups += [(f"clips in the language {code}", count, total[code]) for code, count in flagged.most_common()]
    for noun, count, size in groups:
        if count >= _MANY_ROWS and 2 * count > size:
            return f"{count:,} of {size:,} {noun} are flagged as wrong. The check, limit or tokenizer may be unfit."
    return None


def describe_left_out(left_out: Mapping[str, int], to_keep_flagged: str = "", to_keep_held_out: str = "") -> list[str]:
    """A sentence on the wrong rows and one on the source's dev and test rows, where there are any."""
    lines = []
    if wrong := {flag: count for flag, count in left_out.items() if flag != _HELD_OUT}:
        flags = ", ".join(f"{count:,} {flag}" for flag, count in wrong.items())
        lines.append(f"Left out {counted(sum(wrong.values()), 'flagged clip')} ({flags}). {to_keep_flagged}")
    if held := left_out.get(_HELD_OUT):
        lines.append(f"Left out {counted(held, 'clip')} that the source holds back as dev or test. {to_keep_held_out}")
    return [line.rstrip() for line in lines]


def _entries(entries: Sequence[str] | None, noun: str, example: str) -> tuple[str, ...]:
    listed = (entries,) if isinstance(entries, str) else entries or ()
    if not isinstance(listed, list | tuple | set | frozenset) or not all(isinstance(entry, str) for entry in listed):
        raise UsageError(f"{entries!r} is not a {noun}. Give a string such as {example!r}, or a list of them.")
    return tuple(listed)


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
