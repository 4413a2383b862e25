"""The plan for one block of clips, and its tally: all that the driver learns about those rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import DROPPED, RECORDING_S, REJECTED_COLUMNS, correction_of
from ttsray.core.scratch import Parts, Scratch, addresses, places_of, table_of
from ttsray.core.tables import is_null, take_or_null, with_columns, with_rejections
from ttsray.manifests.recordings import LONG_ROW_S
from ttsray.plan.matching import answers, content_answers, held_in
from ttsray.plan.spec import Spec
from ttsray.recipes.section import MEASURES, SEGMENTER
from ttsray.steps.segmenter import Segmenter
from ttsray.store.dataset import Counts

Need = frozenset[str]
"""The sections that must be computed for a clip."""

_NEW_TEXT = correction_of("text")


@dataclass
class Tally:
    rows: Counter[str] = field(default_factory=Counter)
    """By the names in ``plan_block``."""
    audio_s: float = 0
    recorded_s: float = 0
    """The length of all recordings, if the segmenter tells it."""
    rejected: Counter[str] = field(default_factory=Counter)
    rejected_s: dict[str, float] = field(default_factory=dict)
    examples: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The first row for each reason, the first ``long`` one, the first that is ``standing`` in spite of a fault, and
    the first that is rejected though its text was ``corrected``."""
    needs: Counter[Need] = field(default_factory=Counter)
    needs_s: dict[Need, float] = field(default_factory=dict)
    current: Counter[int] = field(default_factory=Counter)
    """By held shard: its rows that are right in every column."""
    homes: Counter[int] = field(default_factory=Counter)
    """By held shard: the clips that have the segmenter's columns from it."""
    lenders: set[int] = field(default_factory=set)
    """The held shards that give columns to a clip with another home."""

    def add(self, later: "Tally") -> None:
        for name in ("rows", "rejected", "needs", "current", "homes", "lenders"):
            getattr(self, name).update(getattr(later, name))
        for name in ("rejected_s", "needs_s"):
            sums = getattr(self, name)
            sums |= {key: sums.get(key, 0) + seconds for key, seconds in getattr(later, name).items()}
        self.audio_s += later.audio_s
        self.recorded_s += later.recorded_s
        self.examples = later.examples | self.examples

    def counts(self) -> Counts:
        rows, reasons = self.rows, sorted(self.rejected, key=lambda reason: (-self.rejected[reason], reason))
        return Counts(
            rows_in=rows["in"],
            rows_kept=rows["kept"],
            rows_rejected=rows["in"] - rows["kept"],
            recordings_in=rows["recordings"],
            recordings_kept=rows["recordings kept"],
            recordings_rejected=rows["recordings"] - rows["recordings kept"],
            audio_s=round(self.audio_s, 3),
            rejected_by_reason={reason: self.rejected[reason] for reason in reasons},
            rejected_s_by_reason={reason: round(s, 3) for reason in reasons if (s := self.rejected_s[reason])},
        )


class Block(NamedTuple):
    number: int
    clips: str
    plan: str
    """A row for each clip, with the columns of ``answers``."""
    tally: Tally

    def read(self, scratch: Scratch, columns: Sequence[str] | None = None) -> pa.Table:
        """The clips with their plan."""
        plan = scratch.get(self.plan)
        return with_columns(scratch.get(self.clips, columns), **dict(zip(plan.column_names, plan.columns, strict=True)))


def plan_block(
    scratch: Scratch, spec: Spec, by_stamp: Sequence[Parts], by_content: Sequence[Parts], block: tuple[int, str]
) -> Block:
    number, name = block
    told = [*spec.graph.segmenter.part(Segmenter).annotations().names, *map(correction_of, spec.graph.made_labels)]
    tallied = [column for column in (RECORDING_S, _NEW_TEXT) if column in told]
    clips = scratch.get(name, [*REJECTED_COLUMNS, "duration_s", "_row", "_fault", *tallied])
    found = _aligned(scratch.gather(by_stamp, number, answers(spec)), len(clips))
    by_hash = _aligned(scratch.gather(by_content, number, content_answers(spec)), len(clips))
    places = {column: found[column].fill_null(-1).to_numpy() for column in map(held_in, sorted(spec.computed))}
    for column in by_hash.column_names[1:]:
        places[column] = np.where(places[column] < 0, by_hash[column].fill_null(-1).to_numpy(), places[column])
    clips = with_columns(
        with_rejections(clips, found["reason"], found["detail"]),
        _at=pa.array(addresses(number, np.arange(len(clips)))),
        **{column: found[column].fill_null(False) for column in ("current", "hash_known")},
        **{column: pa.array(values) for column, values in places.items()},
    )
    return Block(number, name, scratch.put(clips.select(answers(spec).names)), _tally(clips, spec))


def by_need(clips: pa.Table, spec: Spec) -> Iterator[tuple[Need, np.ndarray]]:
    """Each distinct need of the usable clips, with the clips that have it."""
    sections, left = sorted(spec.computed), is_null(clips["reason"]) if "reason" in clips.column_names else None
    lacks = np.array([clips[held_in(name)].to_numpy() < 0 for name in sections])
    left = np.ones(len(clips), bool) if left is None else left.copy()
    while left.any():
        pattern = lacks[:, left.argmax()]
        same = left & (lacks == pattern[:, None]).all(axis=0)
        yield frozenset(name for name, lacked in zip(sections, pattern, strict=True) if lacked), same
        left &= ~same


def is_unheard(clips: pa.Table) -> np.ndarray:
    """The usable clips of whose samples nothing is known."""
    return is_null(clips["reason"]) & (clips[held_in(MEASURES)].to_numpy() < 0) & ~clips["hash_known"].to_numpy()


def with_files(clips: pa.Table, spec: Spec, files: Sequence[str]) -> pa.Table:
    """The clips as a worker gets them: with the name of the file behind each address."""
    for column in map(held_in, sorted(spec.computed)):
        used, inverse = np.unique(table_of(clips[column].to_numpy()), return_inverse=True)
        names = pa.array([files[shard] if shard >= 0 else None for shard in used], pa.string())
        clips = with_columns(clips, **{f"{column}_file": names.take(inverse)})
    return clips.drop_columns(["source", "line", "reason", "detail", "_row", "current"])


def _aligned(found: pa.Table, rows: int) -> pa.Table:
    """A row for each clip of the block, null where there is no answer."""
    positions = places_of(found["_at"], rows)
    return pa.table([take_or_null(column, positions) for column in found.columns], found.schema)


def _tally(clips: pa.Table, spec: Spec) -> Tally:
    usable, recordings = is_null(clips["reason"]), clips["_row"].to_numpy()
    durations_s, current = clips["duration_s"].fill_null(0).to_numpy(), clips["current"].to_numpy()
    standing, unheard = usable & ~is_null(clips["_fault"]), is_unheard(clips)
    rows = {"in": len(clips), "kept": usable.sum(), "current": current.sum(), "standing": standing.sum()}
    rows |= {"recordings": len(np.unique(recordings)), "recordings kept": len(np.unique(recordings[usable]))}
    long = usable & (durations_s > LONG_ROW_S)
    rows |= {"unheard": unheard.sum(), "unheard seconds": durations_s[unheard].sum(), "long": long.sum()}
    shown = {"standing": standing, "long": long}
    if _NEW_TEXT in clips.column_names:
        shown["corrected"] = (
            ~is_null(clips[_NEW_TEXT]) & pc.not_equal(clips["reason"], DROPPED).fill_null(False).to_numpy()
        )
        rows["corrected"] = shown["corrected"].sum()
    tally = Tally(Counter({name: int(count) for name, count in rows.items()}), float(durations_s[usable].sum()))
    if RECORDING_S in clips.column_names:
        firsts = np.unique(recordings, return_index=True)[1]
        tally.recorded_s = pc.sum(clips[RECORDING_S].take(firsts), min_count=0).as_py()

    def example(which: np.ndarray) -> dict[str, Any]:
        return dict(clips.select([*REJECTED_COLUMNS, "_fault", "duration_s"]).slice(which.argmax(), 1).to_pylist()[0])

    for reason in pc.unique(clips["reason"].drop_null()).to_pylist():
        own = pc.equal(clips["reason"], reason).fill_null(False).to_numpy()
        tally.rejected[reason], tally.rejected_s[reason] = int(own.sum()), float(durations_s[own].sum())
        tally.examples[reason] = example(own)
    tally.examples |= {name: example(own) for name, own in shown.items() if own.any()}
    for need, which in by_need(clips, spec):
        tally.needs[need], tally.needs_s[need] = int(which.sum()), float(durations_s[which].sum())
    homes = table_of(clips[held_in(SEGMENTER)].to_numpy())
    tally.current, tally.homes = _counted(homes[current]), _counted(homes[usable & (homes >= 0)])
    for name in spec.computed:
        shards = table_of(clips[held_in(name)].to_numpy())
        tally.lenders.update(np.unique(shards[usable & (shards != homes) & (shards >= 0)]).tolist())
    return tally


def _counted(numbers: np.ndarray) -> Counter[int]:
    return Counter(dict(zip(*(array.tolist() for array in np.unique(numbers, return_counts=True)), strict=True)))
