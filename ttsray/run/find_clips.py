"""From the rows of the sources to blocks of clips: a row per clip, and one per rejected source row."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.rows import AUDIO_REF_COLUMNS, READ_ERROR, SOURCE_ROW
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, in_slices, with_columns, with_rejections
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.plan.clips import KNOWN_HASH, READ_FAULT, UNCUT_STAMP, ClipTable, clip_stamps, label_clips, numbering
from ttsray.plan.corrections.apply import with_corrections
from ttsray.plan.corrections.corrections import CorrectedClips, Corrections
from ttsray.plan.ids import has_namesakes, keep_ids
from ttsray.plan.languages import with_given_languages
from ttsray.plan.spec import Spec
from ttsray.plan.stamps import stamp
from ttsray.recipes.section import SEGMENTER
from ttsray.run.cuts import read_cuts
from ttsray.run.probes import probe
from ttsray.run.reading import sidecars
from ttsray.sources.corpus import Corpus, LocateBlock
from ttsray.sources.finding.paths import file_stamp
from ttsray.steps.segmenter import ModelSegmenter
from ttsray.steps.step import NumberingStep, Sidecar
from ttsray.store import upgrade
from ttsray.store.dataset import damage_in
from ttsray.store.workspace import Workspace

_CLIPS_PER_RECORDING = 16  # blocks of recordings that will be sliced are that much smaller
_T = TypeVar("_T")


class _Finished(NamedTuple):
    block: str
    """It is labelled, unless labels are numbered."""
    labels: set[str | None]
    """Those to number."""


class LocatedRows(NamedTuple):
    """The sources' rows, with their audio files found and stamped."""

    blocks: list[str]
    likely_clips: int
    has_namesakes: bool


def locate_rows(
    corpus: Corpus, spec: Spec, corrections: Corrections, workspace: Workspace, tasks: Tasks
) -> LocatedRows:
    clips_per_row = _CLIPS_PER_RECORDING if spec.graph.splits else 1
    block_rows = max(tasks.block_rows // clips_per_row, 1)
    locate = corpus.locator(tasks, before=corrections.before_locating)
    locate_and_stamp = functools.partial(_locate_and_stamp, tasks.scratch, spec, locate, block_rows)
    located = list(tasks.map(locate_and_stamp, corpus.blocks))
    locate.release()
    rows = [block for blocks, _ in located for block in blocks]
    targets = corrections.bind(spec.graph, workspace, tasks)
    any_suffix = False
    if any(may_share for _, may_share in located) or (workspace.last and workspace.last.has_namesakes):
        rows, any_suffix = keep_ids(rows, workspace.out, workspace.last, targets, tasks)
    return LocatedRows(rows, corpus.count * clips_per_row, any_suffix)


def find_clips(
    rows: LocatedRows, cuts: list[list[str]], spec: Spec, corrections: Corrections, workspace: Workspace, tasks: Tasks
) -> ClipTable:
    """Takes each block's tables of cuts, and uses the blocks up.

    Adds ``recording``, ``duration_s``, ``audio_stamp`` and the stamps of ``label_clips``; ``_offset_s`` within the
    recording, and the columns that ``plan.clips`` names.
    """
    scratch, graph = tasks.scratch, spec.graph

    def expand(then: Callable[[pa.Table], _T]) -> tuple[list[_T], int]:
        each = functools.partial(_expand_block, scratch, spec, tasks.block_rows, then)
        found = list(tasks.map(each, zip(rows.blocks, cuts, strict=True)))
        scratch.drop(rows.blocks)
        return [one for own, _ in found for one in own], sum(clips for _, clips in found)

    corrected = CorrectedClips([], 0, [], False, [], None)
    if corrections.edits:
        uncorrected, _ = expand(scratch.put)
        corrected = corrections.apply(uncorrected, graph, workspace, functools.partial(probe, graph, tasks), tasks)

    def each_block(then: Callable[[pa.Table], _T]) -> tuple[list[_T], int]:
        if not corrections.edits:
            return expand(then)
        results = list(tasks.map(functools.partial(_with_block, scratch, then), corrected.blocks))
        scratch.drop(corrected.blocks)
        return results, corrected.clips

    finish = functools.partial(_finish, scratch, spec, corrections.voice_names)
    segmenter = graph.segmenter.section.part
    assets = {}
    if isinstance(segmenter, ModelSegmenter):
        history = _history(segmenter, workspace)
        surveyed, count = each_block(functools.partial(_survey, scratch, segmenter, history))
        assets[segmenter.history_name] = history = segmenter.learn([survey for _, survey in surveyed], history)
        annotate = functools.partial(_annotate, scratch, segmenter, history, finish)
        finished = list(tasks.map(annotate, [block for block, _ in surveyed]))
        scratch.drop(block for block, _ in surveyed)
    else:
        finished, count = each_block(finish)

    blocks = [one.block for one in finished]
    numbered = workspace.last.speakers if workspace.last else []  # kept while the step is off, for when it is on again
    if node := numbering(graph):
        labels = list({label for one in finished for label in one.labels})
        numbered = node.part(NumberingStep).number(pa.chunked_array([labels], pa.string()), numbered)
        blocks = list(tasks.map(functools.partial(_label_block, scratch, spec, numbered), blocks))
        scratch.drop(one.block for one in finished)
    any_suffix = rows.has_namesakes or corrected.has_new_ids
    return ClipTable(
        blocks, count, numbered, assets, corrected.bindings, any_suffix, corrected.notes, corrected.refusal
    )


def _with_block(scratch: Scratch, then: Callable[[pa.Table], _T], block: str) -> _T:
    return then(scratch.get(block))


def _history(segmenter: ModelSegmenter, workspace: Workspace) -> bytes | None:
    part = workspace.last.parts.get(SEGMENTER) if workspace.last else None
    file = part.assets.get(segmenter.history_name) if part else None
    return None if not file or damage_in(workspace.out, file) else storage.read_bytes(f"{workspace.out}/{file.name}")


def _survey(scratch: Scratch, segmenter: ModelSegmenter, history: bytes | None, clips: pa.Table) -> tuple[str, Any]:
    return scratch.put(clips), segmenter.survey(clips, history)


def _annotate(
    scratch: Scratch, segmenter: ModelSegmenter, history: bytes, finish: Callable[[pa.Table], _Finished], block: str
) -> _Finished:
    return finish(segmenter.annotate(scratch.get(block), history))


def _finish(scratch: Scratch, spec: Spec, voice_names: dict[str, str], clips: pa.Table) -> _Finished:
    clips = with_corrections(clips.drop_columns("_notes"), spec.graph.made_labels, voice_names)
    clips = with_given_languages(clips, spec)
    node = numbering(spec.graph)
    if not node:
        return _Finished(scratch.put(label_clips(clips, spec, [])), set())
    labels = pc.unique(clips[node.reads[0]].filter(clips["reason"].is_null()))
    return _Finished(scratch.put(clips), set(labels.to_pylist()))


def with_sidecars(rows: pa.Table, sidecars: Sequence[Sidecar]) -> pa.Table:
    """A file that is read beside the audio counts as part of it."""
    return functools.reduce(_with_sidecar, sidecars, rows)


def _with_sidecar(rows: pa.Table, sidecar: Sidecar) -> pa.Table:
    def look(audio: str | None) -> dict[str, str]:
        if not audio:
            return {}
        try:
            found = file_stamp(audio + sidecar.suffix)
        except OSError as error:
            return {"reason": READ_ERROR, "detail": str(error)}
        missing = {"reason": sidecar.missing_reason, "detail": f"no file at {audio}{sidecar.suffix}"}
        return {"stamp": found} if found else missing

    audios = pc.if_else(rows["reason"].is_null(), rows["audio"], None).to_pylist()
    schema = pa.schema(dict.fromkeys(("stamp", "reason", "detail"), pa.string()))
    found = pa.Table.from_pylist(in_threads(look, audios, next(filter(None, audios), "")), schema)
    rows = with_rejections(rows, found["reason"], found["detail"])
    return with_columns(rows, file_stamp=pc.binary_join_element_wise(rows["file_stamp"], found["stamp"], "+"))


def _locate_and_stamp(
    scratch: Scratch, spec: Spec, locate: LocateBlock, block_rows: int, block: str
) -> tuple[list[str], bool]:
    """Also says whether any row may share its name."""
    rows = with_sidecars(spec.naming.apply(locate(block)), sidecars(spec.graph))
    stamps = pc.if_else(rows["reason"].is_null(), stamp(rows, [*AUDIO_REF_COLUMNS, "file_stamp"]), None)
    return list(map(scratch.put, in_slices(with_columns(rows, audio_stamp=stamps), block_rows))), has_namesakes(rows)


def _expand_block(
    scratch: Scratch, spec: Spec, block_rows: int, then: Callable[[pa.Table], _T], work: tuple[str, list[str]]
) -> tuple[list[_T], int]:
    """Takes a block of the sources' rows and its tables of cuts. Returns what ``then`` gives for each block of clips,
    and the count of clips."""
    rows, cuts = scratch.get(work[0]), read_cuts(scratch, work[1])
    # A row that was rejected before its audio was looked at gets one empty cut.
    uncut = np.setdiff1d(np.arange(len(rows)), cuts["row"].to_numpy())
    if len(uncut):
        empty = pa.table({"row": pa.array(uncut, pa.int32())})
        cuts = pa.concat_tables([cuts, empty], promote_options="default").sort_by("row")
    first_cuts = np.searchsorted(cuts["row"].to_numpy(), np.arange(len(rows) + 1))
    rows = _with_revisions(rows, cuts["revision"].take(first_cuts[:-1]))
    starts = np.flatnonzero(np.diff(first_cuts[:-1] // block_rows, prepend=-1))
    results = []
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        own = cuts.slice(first_cuts[start], first_cuts[end] - first_cuts[start])
        results.append(then(_expand(rows.slice(start, end - start), own, spec.graph.splits)))
    return results, len(cuts)


def _label_block(scratch: Scratch, spec: Spec, numbered: list[str | None], block: str) -> str:
    return scratch.put(label_clips(scratch.get(block), spec, numbered))


def _expand(rows: pa.Table, cuts: pa.Table, splits: bool) -> pa.Table:
    parents = cuts["row"].to_numpy() - cuts["row"][0].as_py()
    clips = rows if len(cuts) == len(rows) else rows.take(parents)
    nothing = pa.nulls(len(clips), pa.string())
    clips = with_columns(
        with_rejections(clips, cuts["reason"], cuts["detail"]),
        recording=clips["id"],
        duration_s=cuts["duration_s"],
        _offset_s=cuts["offset_s"],
        _notes=cuts["notes"],
        channel=pc.coalesce(cuts["channel"], clips["channel"]),
        **{SOURCE_ROW: pa.array(parents), KNOWN_HASH: nothing, READ_FAULT: nothing},
    )
    if not splits:
        return clips
    numbers = pa.array(np.arange(len(cuts)) - np.searchsorted(parents, parents)).cast(pa.string())
    ids = pc.binary_join_element_wise(clips["id"], pc.coalesce(cuts["name"], pc.utf8_lpad(numbers, 5, "0")), "_")
    clips = with_columns(clips, **{UNCUT_STAMP: clips["audio_stamp"]})
    return with_columns(
        clips, id=pc.if_else(clips["_offset_s"].is_null(), clips["id"], ids), audio_stamp=clip_stamps(clips)
    )


def _with_revisions(rows: pa.Table, revisions: Cells) -> pa.Table:
    """Audio that an earlier release misread gets another stamp, so that what was made from it is made again."""
    revised = upgrade.was_misread(revisions)
    if not pc.any(revised).as_py():
        return rows
    stamps = stamp(with_columns(rows, _revision=revisions), ["audio_stamp", "_revision"])
    return with_columns(rows, audio_stamp=pc.if_else(revised, stamps, rows["audio_stamp"]))
