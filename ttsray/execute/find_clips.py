"""From the rows of the sources to clips: find each row's audio, and learn its length or where it is cut."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.audio.decode import read_header
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS, PASSING, READ_ERROR, WORKER_CRASH
from ttsray.core.tables import (
    Cells,
    in_slices,
    is_null,
    positions_in,
    repeat_rows,
    rows_at,
    take_or_null,
    with_columns,
    with_rejections,
)
from ttsray.execute import loaded
from ttsray.execute.crashes import CrashGuard, read_each
from ttsray.execute.reading import audio_refs
from ttsray.execute.workers import Workers
from ttsray.manifests import Corpus
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import Graph
from ttsray.recipes.node import Node
from ttsray.steps.segmenter import Cut
from ttsray.steps.step import Sidecar
from ttsray.store.workspace import Workspace

_MEMO = "cuts"
_CUT = pa.struct({"offset_s": pa.float64(), "duration_s": pa.float64(), "reason": pa.string(), "detail": pa.string()})
_MEMO_SCHEMA = pa.schema({"stamp": pa.string(), "scope": pa.string(), "cuts": pa.list_(_CUT), "revision": pa.int8()})
_FILES_PER_TASK = {"local": 2000, "remote": 100}
_MANY_FILES = {"local": 50_000, "remote": 500}


class ClipFinder:
    def __init__(self, graph: Graph, workspace: Workspace, workers: Workers) -> None:
        self._graph = graph
        self._workspace = workspace
        self._workers = workers
        self._scope = graph.segmenter.settings_digest()
        self._tidied: pa.Table | None = None

    def clips(self, corpus: Corpus) -> pa.Table:
        """A row per clip, and one per rejected source row. Adds ``recording``, ``duration_s`` and ``audio_stamp``,
        ``_offset_s`` within the recording, and ``_row``, the recording's position in the corpus."""
        rows, place = self._locate(corpus)
        usable = rows["reason"].is_null()
        rows = with_columns(rows, audio_stamp=pc.if_else(usable, stamp(rows, [*AUDIO_REF_COLUMNS, "file_stamp"]), None))
        memo = self._cuts(rows, place)
        found = positions_in(rows["audio_stamp"], memo["stamp"])
        placeholder = pa.array([[{}]], pa.list_(_CUT))  # for rows that were rejected before their audio was looked at
        lists = pa.concat_arrays([*memo["cuts"].chunks, placeholder]).take(np.where(found < 0, len(memo), found))
        return self._expand(
            _with_revisions(rows, take_or_null(memo["revision"], found)).drop_columns("file_stamp"), lists
        )

    def forget_unused(self) -> None:
        if self._tidied is not None:
            self._workspace.note(_MEMO, self._tidied, replace=True)

    def _locate(self, corpus: Corpus) -> tuple[pa.Table, str]:
        locate = functools.partial(locate_rows, corpus.locator, sidecars(self._graph))
        first = locate(corpus.rows.slice(0, 16))
        place = "remote" if any(storage.is_remote(audio or "") for audio in first["audio"].to_pylist()) else "local"
        # Local files are quicker to look at than Ray is to start, unless a cluster is there already.
        spread = len(corpus.rows) > _MANY_FILES[place] and (place == "remote" or self._workers.on_cluster)
        rest = in_slices(corpus.rows.slice(16), _FILES_PER_TASK[place])
        return pa.concat_tables([first, *self._workers.map(locate, rest, spread=spread)]), place

    def _cuts(self, rows: pa.Table, place: str) -> pa.Table:
        notes = self._workspace.recall(_MEMO)
        known = pa.concat_tables([_MEMO_SCHEMA.empty_table(), *(n for n in notes if n.schema == _MEMO_SCHEMA)])
        memo = known.filter(pc.equal(known["scope"], self._scope))
        if len(memo):
            memo = memo.filter(pc.is_in(memo["stamp"], rows["audio_stamp"]))
        new = np.flatnonzero(is_null(rows["reason"]) & (positions_in(rows["audio_stamp"], memo["stamp"]) < 0))
        size = _FILES_PER_TASK[place] // 2
        if self._graph.splits:
            size = min(max(len(new) // 64, 1), 32)
        slim = rows.select([*AUDIO_REF_COLUMNS, "audio_stamp"])
        pieces = ((start, rows_at(slim, new[start : start + size])) for start in range(0, len(new), size))
        spread = len(new) > (0 if self._graph.splits else _FILES_PER_TASK[place])
        markers = self._workers.scratch.folder if spread and self._workspace.writable else None
        cut = functools.partial(_cut, self._graph.segmenter, self._scope, markers)
        tables = [memo]
        for table in self._workers.map(cut, pieces, spread=spread):
            self._workspace.note(_MEMO, _without(table, (*PASSING, WORKER_CRASH)))
            tables.append(table)
        memo = pa.concat_tables(tables)
        if len(memo) != len(known) or len(new) or len(notes) > 1:
            self._tidied = _without(memo, PASSING)
        return memo

    def _expand(self, rows: pa.Table, lists: pa.ListArray) -> pa.Table:
        cuts, parents = lists.flatten(), lists.value_parent_indices().to_numpy()
        clips = rows if len(cuts) == len(rows) else repeat_rows(rows, parents)
        clips = with_columns(
            with_rejections(clips, cuts.field("reason"), cuts.field("detail")),
            recording=clips["id"],
            duration_s=cuts.field("duration_s"),
            _offset_s=cuts.field("offset_s"),
            _row=pa.array(parents),
        )
        if not self._graph.splits:
            return clips
        numbers = pa.array(np.arange(len(cuts)) - lists.offsets.to_numpy()[parents]).cast(pa.string())
        ids = pc.binary_join_element_wise(clips["id"], pc.utf8_lpad(numbers, 5, "0"), "_")
        return with_columns(
            clips,
            id=pc.if_else(clips["_offset_s"].is_null(), clips["id"], ids),
            audio_stamp=stamp(clips, ["audio_stamp", "_offset_s", "duration_s"]),
        )


def _with_revisions(rows: pa.Table, revisions: Cells) -> pa.Table:
    """Audio that an earlier release misread gets another stamp, so that what was made from it is made again."""
    revised = pc.greater(revisions.fill_null(0), 0)
    if not pc.any(revised).as_py():
        return rows
    stamps = stamp(with_columns(rows, _revision=revisions), ["audio_stamp", "_revision"])
    return with_columns(rows, audio_stamp=pc.if_else(revised, stamps, rows["audio_stamp"]))


def sidecars(graph: Graph) -> list[Sidecar]:
    return [signal for node in graph.nodes.values() for signal in node.signals if isinstance(signal, Sidecar)]


def locate_rows(locator: Callable[[pa.Table], pa.Table], sidecars: list[Sidecar], rows: pa.Table) -> pa.Table:
    return with_sidecars(locator(rows), sidecars)


def with_sidecars(rows: pa.Table, sidecars: list[Sidecar]) -> pa.Table:
    return functools.reduce(_with_sidecar, sidecars, rows)


def _with_sidecar(rows: pa.Table, sidecar: Sidecar) -> pa.Table:
    """A file that is read beside the audio counts as part of it."""

    def look(audio: str) -> dict[str, str]:
        try:
            stat = storage.stat(audio + sidecar.suffix)
        except OSError as error:
            return {"reason": READ_ERROR, "detail": str(error)}
        missing = {"reason": sidecar.missing_reason, "detail": f"no file at {audio}{sidecar.suffix}"}
        return {"stamp": f"{stat.size}:{stat.mtime_ns}"} if stat else missing

    audios = pc.if_else(rows["reason"].is_null(), rows["audio"], None).to_pylist()
    schema = pa.schema(dict.fromkeys(("stamp", "reason", "detail"), pa.string()))
    found = pa.Table.from_pylist([look(audio) if audio else {} for audio in audios], schema)
    rows = with_rejections(rows, found["reason"], found["detail"])
    return with_columns(rows, file_stamp=pc.binary_join_element_wise(rows["file_stamp"], found["stamp"], "+"))


def _cut(segmenter: Node, scope: str, markers: str | None, piece: tuple[int, pa.Table]) -> pa.Table:
    number, rows = piece
    refs, cutter = audio_refs(rows), loaded.load(segmenter)
    revisions = [0] * len(refs)

    def cuts(row: int) -> list[Cut]:
        header = read_header(refs[row])
        revisions[row] = header.revision
        return cutter(refs[row], header)

    if markers is None:
        results = list(read_each(range(len(refs)), cuts).values())
    else:
        with CrashGuard(f"{markers}/cut-{number}") as guard:
            results = guard.each(len(refs), cuts)
    lists = [[(None, None, r.reason, r.detail)] if isinstance(r, Rejection) else r for r in results]
    return pa.table([rows["audio_stamp"], [scope] * len(rows), lists, revisions], schema=_MEMO_SCHEMA)


def _without(memo: pa.Table, reasons: tuple[str, ...]) -> pa.Table:
    first_reasons = pc.struct_field(pc.list_element(memo["cuts"], 0), "reason")
    unwanted = pc.is_in(first_reasons, pa.array(reasons))
    return memo.filter(pc.invert(unwanted)) if pc.any(unwanted).as_py() else memo
