"""Change a block of clips by the corrections that were found to hold for its recordings."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.let_in import let_in_stamps
from ttsray.core.rows import DROPPED, LABELS, PROOFREAD, READ_ERROR, SOURCE_ROW, VOICE, correction_of
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, positions_in, row_numbers, take_or_null, with_columns, with_null_columns
from ttsray.plan.clips import UNCUT_STAMP, clip_stamps
from ttsray.plan.corrections.recordings import span_of
from ttsray.plan.corrections.recut import Fix, PlacedCut, lets_in, moved_ends, recut
from ttsray.plan.ids import LACKS_TEXT
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import Graph
from ttsray.steps.segmenter import Segmenter
from ttsray.store.corrections.published import RowDict
from ttsray.text.words import SPOKEN_TEXT

_DROPPED_BY = "_dropped_by"
_SPEAKER = correction_of("speaker")
_ADDED = pa.schema(dict.fromkeys([*map(correction_of, LABELS), _DROPPED_BY], pa.string()) | {PROOFREAD: pa.bool_()})
_READ = [
    *("id", "recording", "reason", "detail", "start_s", "end_s", "channel", "audio_stamp", "duration_s"),
    *("_offset_s", "_notes", SOURCE_ROW, *_ADDED.names),
]
_LENGTH_LIMITS = ("too_short", "too_long")
_RECUT, _LETS_IN = "_is_recut", "_lets_in"
"""Keys of a corrected row, which say that its stamp must change."""

Reached = dict[int, list[tuple[str, str | None]]]
"""By the number of a correction: the id of each clip that it holds for, and the label that the source gave that."""


class BlockFixes(NamedTuple):
    """Recordings go by their ``SOURCE_ROW``."""

    block: str
    fixes: dict[int, list[Fix]]
    new_ids: dict[int, str]
    unread: set[int]
    """Those whose audio has changed, and could not be compared just now."""


class CorrectedBlock(NamedTuple):
    block: str
    clips: int
    reached: Reached


def correct_block(scratch: Scratch, graph: Graph, merges: Mapping[str, Fix], work: BlockFixes) -> CorrectedBlock:
    """``merges`` are by the source's label. Only the clips of corrected recordings become Python objects."""
    segmenter = graph.segmenter.part(Segmenter)
    clips = with_null_columns(scratch.get(work.block), _ADDED)
    is_touched = np.isin(clips[SOURCE_ROW], [*work.fixes, *work.new_ids])
    touched = with_columns(clips.select(_READ), position=row_numbers(len(clips))).filter(is_touched)
    by_recording = defaultdict(list)
    for row in touched.to_pylist():
        by_recording[row[SOURCE_ROW]].append(row)

    rows, fixes_by_row = [], []
    for number, own in by_recording.items():
        for row, fixes in _corrected(own, work.fixes.get(number, []), segmenter):
            if number in work.unread and not row["reason"]:
                row |= {"reason": READ_ERROR, "detail": "it could not be compared with the audio that was corrected"}
            if new_id := work.new_ids.get(number):
                row |= {"id": new_id + row["id"].removeprefix(row["recording"]), "recording": new_id}
            rows.append(row)
            fixes_by_row.append(fixes)

    changed = _as_table(clips, rows, segmenter.splits)
    reached = _reached(changed, fixes_by_row)
    clips = pa.concat_tables([clips.filter(~is_touched), changed]).sort_by(SOURCE_ROW)
    clips = _without_textless(_with_merges(clips, merges, reached))
    return CorrectedBlock(scratch.put(clips), len(clips), reached)


def with_corrections(clips: pa.Table, made: Collection[str], voice_names: Mapping[str, str]) -> pa.Table:
    """Put the corrections in the place of the sources' labels, and reject what is dropped.

    ``made`` are the labels that steps make. Those are replaced when a row is stored.
    """
    clips = with_null_columns(clips, _ADDED)
    if voice_names:
        clips = with_columns(clips, **{_SPEAKER: pc.coalesce(clips[_SPEAKER], merged(clips[VOICE], voice_names))})
    given = {label: pc.coalesce(clips[correction_of(label)], clips[label]) for label in LABELS if label not in made}
    if SPOKEN_TEXT in clips.column_names:  # a source's, which was for the text before its correction
        given[SPOKEN_TEXT] = pc.if_else(clips[correction_of("text")].is_valid(), None, clips[SPOKEN_TEXT])
    reason = pc.if_else(clips[_DROPPED_BY].is_valid(), DROPPED, clips["reason"])
    detail = pc.coalesce(clips[_DROPPED_BY], clips["detail"])
    clips = with_columns(clips, **given, reason=reason, detail=detail)
    used_up = [name for name in (_DROPPED_BY, LACKS_TEXT, UNCUT_STAMP) if name in clips.column_names]
    return clips.drop_columns(used_up)


def merged(speakers: Cells, merges: Mapping[str, str]) -> Cells:
    """The label that each speaker is merged into, or null."""
    found = positions_in(speakers, pa.array(merges, pa.string()))
    return take_or_null(pa.array(merges.values(), pa.string()), found)


def _reached(clips: pa.Table, fixes_by_row: list[list[Fix]]) -> Reached:
    reached: Reached = defaultdict(list)
    labels = [label for label in LABELS if label in clips.column_names]
    for clip, fixes in zip(clips.select(["id", *labels]).to_pylist(), fixes_by_row, strict=True):
        for fix in fixes:
            reached[fix.number].append((clip["id"], clip.get(fix.edit.field)))
    return reached


def _corrected(rows: list[RowDict], fixes: list[Fix], segmenter: Segmenter) -> list[tuple[RowDict, list[Fix]]]:
    """One recording's clips, each with the fixes that hold for it."""
    of_recording = [fix for fix in fixes if not fix.target.cut]
    if not span_of(rows[0]):
        (row,) = rows
        if not segmenter.splits:
            _move_or_let_in(row, of_recording)
        return [(_labelled(row, of_recording, []), of_recording)]

    cuts = []
    for number, row in enumerate(rows):
        name = row["id"].removeprefix(f"{row['recording']}_")
        span = span_of(row)
        assert span
        cuts.append(PlacedCut(number, span, name, row["reason"], row["detail"], row["_notes"]))
    corrected = []
    for piece in recut(cuts, fixes, segmenter):
        parent, span = rows[piece.parent], piece.span
        row = parent | {"id": f"{parent['recording']}_{piece.name}", "reason": piece.reason, "detail": piece.detail}
        if span != cuts[piece.parent].span:
            offset_s = span.start_s - (row["start_s"] or 0.0)
            row |= {"_offset_s": offset_s, "duration_s": span.duration_s, "channel": span.channel, _RECUT: True}
        if lets_in(piece.fixes):
            row |= {"reason": None, "detail": None, _LETS_IN: True}
        _check_order(row, span.start_s, span.end_s)
        corrected.append((_labelled(row, of_recording, piece.fixes), [*of_recording, *piece.fixes]))
    return corrected


def _move_or_let_in(row: RowDict, fixes: list[Fix]) -> None:
    """For a row that is one clip. Its length is judged again when it is decoded."""
    length_s = fixes[0].target.length_s if fixes else None
    if length_s is None or row["reason"] not in (None, *_LENGTH_LIMITS):
        return
    given_start_s = row["start_s"] or 0.0
    given_ends_s = given_start_s, given_start_s + length_s
    start_s, end_s = moved_ends(*given_ends_s, fixes)
    is_moved = (start_s, end_s) != given_ends_s
    is_let_in = lets_in(fixes)
    if is_moved or is_let_in:
        row |= {"reason": None, "detail": None, "_offset_s": 0.0, "duration_s": end_s - start_s, _LETS_IN: is_let_in}
    if is_moved:
        row |= {"start_s": start_s, "end_s": end_s, _RECUT: True}
        _check_order(row, start_s, end_s)


def _check_order(row: RowDict, start_s: float, end_s: float) -> None:
    if end_s <= start_s:
        detail = f"your corrections start it at {start_s:g} s, and end it at {end_s:g} s"
        row |= {"reason": "malformed_row", "detail": detail, "duration_s": 0.0}


def _labelled(row: RowDict, of_recording: Sequence[Fix], of_clip: Sequence[Fix]) -> RowDict:
    """A clip's own cells go before its recording's, and a drop of either counts."""
    for fixes in (of_recording, of_clip):
        # Of the lines that reach a clip, the named file's go first, and then that which has the clip's present id.
        for fix in sorted(fixes, key=lambda fix: (fix.layer, fix.edit.id in (row["id"], row["recording"]))):
            if fix.edit.field in LABELS:
                row[correction_of(fix.edit.field)] = fix.edit.value
            if fix.edit.field == "text":
                row[PROOFREAD] = fix.target.was_kept
        drops = [fix for fix in fixes if fix.edit.field == "drop"]
        top_layer = max((fix.layer for fix in drops), default=0)
        for fix in drops:
            if fix.layer == top_layer and fix.edit.value == "yes":
                row[_DROPPED_BY] = f"by {fix.file}"
    return row


def _as_table(clips: pa.Table, rows: list[RowDict], splits: bool) -> pa.Table:
    """The rows have some of the columns. They take the others from the clips that they come from."""

    def column(name: str, type: pa.DataType) -> Any:
        return pa.array([row.get(name) for row in rows], type)

    is_recut = column(_RECUT, pa.bool_()).fill_null(False)
    is_let_in = column(_LETS_IN, pa.bool_()).fill_null(False)
    changed = clips.take(column("position", pa.int64()))
    changed = with_columns(changed, **{name: column(name, clips[name].type) for name in _READ})
    new_stamps = clip_stamps(changed) if splits else stamp(changed, ["audio_stamp", "start_s", "end_s"])
    stamps = pc.if_else(is_recut, new_stamps, changed["audio_stamp"])
    marked = let_in_stamps(stamps, changed[correction_of("text")].is_valid())
    return with_columns(changed, audio_stamp=pc.if_else(is_let_in, marked, stamps))


def _with_merges(clips: pa.Table, merges: Mapping[str, Fix], reached: Reached) -> pa.Table:
    if not merges:
        return clips
    new = merged(clips["speaker"], {label: fix.edit.value for label, fix in merges.items()})
    for row in clips.select(["id", "speaker"]).filter(new.is_valid()).to_pylist():
        reached[merges[row["speaker"]].number].append((row["id"], row["speaker"]))
    return with_columns(clips, **{_SPEAKER: pc.coalesce(clips[_SPEAKER], new)})


def _without_textless(clips: pa.Table) -> pa.Table:
    """Reject again the rows that lack a text, and were given none."""
    if LACKS_TEXT not in clips.column_names:
        return clips
    lacks = pc.and_(clips[LACKS_TEXT].is_valid(), clips[correction_of("text")].is_null())
    cells = {"reason": "empty_text", "detail": clips[LACKS_TEXT], "duration_s": None}
    return with_columns(clips, **{name: pc.if_else(lacks, cell, clips[name]) for name, cell in cells.items()})
