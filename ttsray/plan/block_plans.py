"""Lay what the queries found beside each block of clips, and count it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.rows import DROPPED, LANGUAGE_CODE, RECORDING_S, REJECTED_COLUMNS, SOURCE_ROW, correction_of
from ttsray.core.scratch import Scratch
from ttsray.core.tables import (
    Cells,
    count_values,
    equals,
    is_null,
    row_numbers,
    spread_over,
    with_columns,
    with_rejections,
)
from ttsray.plan.blocks import (
    BLOCK,
    HASH_KNOWN,
    IS_CURRENT,
    ROW,
    PlannedBlock,
    by_need,
    is_unhashed,
    row_column,
    shard_column,
)
from ttsray.plan.clips import READ_FAULT
from ttsray.plan.matching import matches_by_block, rank_column
from ttsray.plan.preference import Preference
from ttsray.plan.spec import Spec
from ttsray.plan.tally import Tally
from ttsray.recipes.section import SEGMENTER
from ttsray.sources.recordings import LONG_ROW_S
from ttsray.steps.segmenter import Segmenter

_NEW_TEXT = correction_of("text")


def plan_blocks(
    database: Database, scratch: Scratch, spec: Spec, blocks: Sequence[str], preference: Preference
) -> tuple[list[PlannedBlock], Tally]:
    """Also returns the sum of their tallies. Only the sum counts by shard."""
    added = [*spec.graph.segmenter.part(Segmenter).annotations().names, *map(correction_of, spec.graph.made_labels)]
    columns = [*REJECTED_COLUMNS, "duration_s", "channel", SOURCE_ROW, READ_FAULT]
    columns += [name for name in (RECORDING_S, _NEW_TEXT) if name in added]
    columns += [LANGUAGE_CODE] if spec.graph.settles_languages else []
    groups = matches_by_block(database, spec)
    group = next(groups, None)
    planned, total = [], Tally()
    for number, name in enumerate(blocks):
        matches = None
        if group and group[0] == number:
            matches, group = group[1], next(groups, None)
        clips = scratch.get(name, columns)
        plan = _plan(clips, number, matches, spec, preference)
        tally = _tally(with_columns(clips, **plan), spec)
        total.add(tally)
        tally = replace(tally, current_by_shard=Counter(), clips_by_shard=Counter(), shared_shards=set())
        planned.append(PlannedBlock(number, name, scratch.put(pa.table(plan)), tally))
    return planned, total


def _plan(
    clips: pa.Table, block: int, matches: pa.Table | None, spec: Spec, preference: Preference
) -> dict[str, Cells]:
    aligned = spread_over(matches, matches["row"], len(clips)) if matches else None

    def found(name: str, type: pa.DataType) -> Cells:
        return aligned[name].cast(type) if aligned else pa.nulls(len(clips), type)

    clips = with_rejections(clips, found("reason", pa.string()), found("detail", pa.string()))
    plan = {
        BLOCK: pa.array(np.full(len(clips), block, np.int32)),
        ROW: row_numbers(len(clips)),
        "reason": clips["reason"],
        "detail": clips["detail"],
        IS_CURRENT: found("is_current", pa.bool_()).fill_null(False),
        HASH_KNOWN: found("hash_known", pa.bool_()).fill_null(False),
    }
    for section in spec.computed_in_order:
        shards, rows = preference.locate(found(rank_column(spec, section), pa.int64()))
        plan |= {shard_column(section): pa.array(shards), row_column(section): pa.array(rows)}
    return plan


def _tally(clips: pa.Table, spec: Spec) -> Tally:
    usable = is_null(clips["reason"])
    unhashed = is_unhashed(clips)
    durations_s = clips["duration_s"].fill_null(0).to_numpy()
    recordings = clips[SOURCE_ROW].to_numpy()
    tally = Tally(
        clips=len(clips),
        kept=int(usable.sum()),
        recordings=len(np.unique(recordings)),
        recordings_kept=len(np.unique(recordings[usable])),
        audio_s=float(durations_s[usable].sum()),
        current=int(clips[IS_CURRENT].to_numpy().sum()),
        unhashed=int(unhashed.sum()),
        unhashed_s=float(durations_s[unhashed].sum()),
    )
    if RECORDING_S in clips.column_names:
        _count_recordings(tally, clips)
    if LANGUAGE_CODE in clips.column_names:
        for code in pc.unique(clips[LANGUAGE_CODE].filter(usable).drop_null()).to_pylist():
            tally.languages_s[code] = durations_s[usable & equals(clips[LANGUAGE_CODE], code)].sum().item()
    for reason in pc.unique(clips["reason"].drop_null()).to_pylist():
        which = equals(clips["reason"], reason)
        tally.rejected[reason] = int(which.sum())
        tally.rejected_s[reason] = durations_s[which].sum().item()
        tally.examples[reason] = _first(clips, which)
    for need, which in by_need(clips, spec):
        tally.needs[need] = int(which.sum())
        tally.needs_s[need] = durations_s[which].sum().item()

    def counted_with_example(name: str, which: np.ndarray) -> int:
        if which.any():
            tally.examples[name] = _first(clips, which)
        return int(which.sum())

    tally.long = counted_with_example("long", usable & (durations_s > LONG_ROW_S))
    tally.stand_ins = counted_with_example("stand_ins", usable & ~is_null(clips[READ_FAULT]))
    if _NEW_TEXT in clips.column_names:
        is_faulty = ~usable & ~equals(clips["reason"], DROPPED)
        tally.corrected_in_vain = counted_with_example("corrected_in_vain", is_faulty & ~is_null(clips[_NEW_TEXT]))
    _count_shards(tally, clips, spec)
    return tally


def _count_recordings(tally: Tally, clips: pa.Table) -> None:
    recordings = clips[SOURCE_ROW].to_numpy()
    lengths_s = pc.coalesce(clips[RECORDING_S], clips["duration_s"])  # of a recording that was rejected whole
    channels = np.stack([recordings, clips["channel"].fill_null(0).to_numpy()])
    _, first_of_channel = np.unique(channels, axis=1, return_index=True)
    tally.recorded_s = pc.sum(lengths_s.take(first_of_channel), min_count=0).as_py()
    tally.recordings_by_channel = int(np.count_nonzero(np.bincount(recordings[first_of_channel]) > 1))


def _count_shards(tally: Tally, clips: pa.Table, spec: Spec) -> None:
    usable = is_null(clips["reason"])
    main_shards = clips[shard_column(SEGMENTER)].to_numpy()
    tally.current_by_shard = count_values(pa.array(main_shards[clips[IS_CURRENT].to_numpy()]))
    tally.clips_by_shard = count_values(pa.array(main_shards[usable & (main_shards >= 0)]))
    for section in spec.computed:
        shards = clips[shard_column(section)].to_numpy()
        tally.shared_shards.update(np.unique(shards[usable & (shards != main_shards) & (shards >= 0)]).tolist())


def _first(clips: pa.Table, which: np.ndarray) -> dict[str, Any]:
    return dict(clips.select([*REJECTED_COLUMNS, READ_FAULT, "duration_s"]).slice(which.argmax(), 1).to_pylist()[0])
