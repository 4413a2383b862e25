"""Learn each recording's length, or where it is cut: from the memo if its file is unchanged, else from the audio."""

import functools
import itertools
import operator
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.audio.decode import AudioRef, Header, headers_of
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS, PASSING, WORKER_CRASH
from ttsray.core.scratch import Parts, Scratch, addresses, partition_of, row_of, table_of
from ttsray.core.tables import is_null, positions_in, with_columns
from ttsray.core.tasks import Tasks
from ttsray.execute import loaded
from ttsray.execute.crashes import CrashGuard, read_each
from ttsray.execute.reading import as_stamped, audio_refs, sidecars
from ttsray.execute.scans import Piece, Scans, read_scans, scan_long_recordings
from ttsray.recipes.graph import Graph
from ttsray.steps.segmenter import Cut, Segmenter
from ttsray.store import memos
from ttsray.store.workspace import Workspace

CUT = pa.struct(zip(Cut._fields, [*[pa.float64()] * 2, *[pa.string()] * 3, pa.binary()], strict=True))
_NOTED = pa.schema({"stamp": pa.string(), "cuts": pa.list_(CUT), "revision": pa.int8()})
_MEMO = _NOTED.insert(1, pa.field("scope", pa.string()))
_ASKED = pa.schema({"_at": pa.int64(), "audio_stamp": pa.string()})
ANSWERS = _NOTED.append(pa.field("_at", pa.int64()))

_TASKS = 256
_FILES_PER_TASK = {"local": (1000, 8192), "remote": (100, 2000), "whole": (1, 32)}
_WORTH_RAY = {"local": 2000, "remote": 100, "whole": 0}
_STALE_SHARE = 0.25
_SPARE_FILES = 8


class _Recalled(NamedTuple):
    answers: Parts
    unknown: int
    used: int
    clips: int


class Cuts:
    """``answers`` has the cuts of each block's usable rows. ``cutting_s`` is the time that new recordings took."""

    def __init__(self, graph: Graph, blocks: list[str], count: int, workspace: Workspace, tasks: Tasks) -> None:
        self._workspace, self._tasks, self._blocks = workspace, tasks, len(blocks)
        self._scope = graph.segmenter.settings_digest(leave_out=graph.segmenter.part(Segmenter).not_in_cuts)
        self._files = memos.names(workspace.out, memos.CUTS)
        self._is_untidy = False
        self.answers: list[Parts] = []
        self.clips, self.cutting_s = 0, 0.0
        if not self._files or self._recall(blocks, count):
            began = time.monotonic()
            self._cut(graph, blocks, count)
            self.cutting_s = time.monotonic() - began if graph.splits else 0.0

    def tidy(self) -> None:
        """The memo only grows, so a small change writes little, until much is stale or it is in many files."""
        out = self._workspace.out
        files = memos.names(out, memos.CUTS)
        if self._is_untidy or len(files) > 2 * self._blocks + _SPARE_FILES:
            self._workspace.require_lock()
            note = functools.partial(_note_block, self._tasks.scratch, out, self._scope, self.answers)
            list(self._tasks.map(note, range(self._blocks)))
            self._workspace.delete(files)
        self._tasks.scratch.drop(self.answers)

    def _recall(self, blocks: list[str], count: int) -> int:
        """Returns the number of rows that the memo lacks."""
        scratch, partitions, call = self._tasks.scratch, self._tasks.partitions(count), functools.partial
        step = max(len(self._files) // max(len(blocks), _SPARE_FILES), 1)
        groups = [self._files[start : start + step] for start in range(0, len(self._files), step)]
        calls = [call(_send_rows, scratch, partitions, *block) for block in enumerate(blocks)]
        calls += [call(_send_memo, scratch, self._workspace.out, self._scope, partitions, files) for files in groups]
        sent, noted = zip(*self._tasks.map(operator.call, calls), strict=True)
        found = list(self._tasks.map(call(_join, scratch, sent[: len(blocks)], sent[len(blocks) :]), range(partitions)))
        scratch.drop(sent)
        self.answers += [one.answers for one in found]
        self.clips += sum(one.clips for one in found)
        self._is_untidy = sum(one.used for one in found) < (1 - _STALE_SHARE) * sum(noted)
        return sum(one.unknown for one in found)

    def _cut(self, graph: Graph, blocks: list[str], count: int) -> None:
        scratch = self._tasks.scratch
        find = functools.partial(_unknown, scratch, self.answers, graph.splits, count)
        found = list(self._tasks.map(find, enumerate(blocks)))
        pieces = [(parts.name, part) for parts, _ in found for part in range(len(parts.receivers))]
        out = self._workspace.out if self._workspace.writable else None
        cut = functools.partial(_cut, scratch, graph, self._scope, out)
        if graph.splits:
            self._tasks.status("Cutting the recordings")
        scans = scan_long_recordings(graph, pieces, self._tasks)
        work = zip(pieces, scans, strict=True)
        for answers, clips, crashed in self._tasks.map(cut, work, spread=sum(work for _, work in found) > 1):
            self.answers.append(answers)
            self.clips += clips
            self._is_untidy |= crashed  # a crash is remembered only by a run that passes its guards
        scratch.drop(parts for parts, _ in found)
        scratch.drop(name for own in scans for parts in own.values() for name in parts.values())


def _send_rows(scratch: Scratch, partitions: int, number: int, block: str) -> tuple[Parts, int]:
    stamps = scratch.get(block, ["audio_stamp"])["audio_stamp"]
    rows = np.flatnonzero(~is_null(stamps))
    asked = pa.table([addresses(number, rows), stamps.drop_null()], schema=_ASKED)
    return scratch.scatter(asked, partition_of(asked["audio_stamp"], partitions)), 0


def _send_memo(scratch: Scratch, out: str, scope: str, partitions: int, files: list[str]) -> tuple[Parts, int]:
    """Also returns the number of entries, of any use or none."""
    notes = [memos.recall(out, name) for name in files]
    memo = pa.concat_tables([_MEMO.empty_table(), *(note for note in notes if note.schema == _MEMO)])
    memo = memo.filter(pc.equal(memo["scope"], scope)).select(_NOTED.names)
    return scratch.scatter(memo, partition_of(memo["stamp"], partitions)), sum(max(len(note), 1) for note in notes)


def _join(scratch: Scratch, rows: Sequence[Parts], noted: Sequence[Parts], partition: int) -> _Recalled:
    asked, memo = scratch.gather(rows, partition, _ASKED), scratch.gather(noted, partition, _NOTED)
    found = positions_in(asked["audio_stamp"], memo["stamp"])
    answers = with_columns(memo.take(known := found[found >= 0]), _at=asked["_at"].filter(found >= 0))
    sent = scratch.scatter(answers, table_of(answers["_at"].to_numpy()))
    return _Recalled(sent, len(found) - len(known), len(np.unique(known)), _count_clips(answers))


def _unknown(
    scratch: Scratch, answers: Sequence[Parts], splits: bool, count: int, block: tuple[int, str]
) -> tuple[Parts, float]:
    """The rows whose audio must be opened, a part for each task. Also returns how far they make Ray worth starting."""
    rows = scratch.get(block[1], [*AUDIO_REF_COLUMNS, "file_stamp", "audio_stamp"])
    new = ~is_null(rows["audio_stamp"])
    new[row_of(scratch.gather(answers, block[0], pa.schema([ANSWERS.field("_at")]))["_at"].to_numpy())] = False
    rows = with_columns(rows.filter(new), _at=pa.array(addresses(block[0], np.flatnonzero(new))))
    kind = "whole" if splits else "remote" if len(rows) and storage.is_remote(rows["audio"][0].as_py()) else "local"
    size = np.clip(count * new.mean() // _TASKS, *_FILES_PER_TASK[kind])
    return scratch.scatter(rows, np.arange(len(rows)) // int(size)), len(rows) / (_WORTH_RAY[kind] + 0.5)


def _cut(
    scratch: Scratch, graph: Graph, scope: str, out: str | None, work: tuple[Piece, Scans]
) -> tuple[Parts, int, bool]:
    piece, scans = work
    asked = scratch.get(piece[0], part=piece[1])
    first = positions_in(asked["audio_stamp"], asked["audio_stamp"])
    rows = asked.take(distinct := np.unique(first))
    refs, file_stamps, beside = audio_refs(rows), rows["file_stamp"].to_pylist(), sidecars(graph)
    cutter, revisions = loaded.load(graph.segmenter), [0] * len(refs)
    files = [list(own) for _, own in itertools.groupby(range(len(refs)), lambda row: refs[row][:2])]

    def cuts(row: int, read_header: Callable[[AudioRef], Header]) -> list[Cut]:
        try:
            header = read_header(refs[row])
            revisions[row] = header.revision
            if parts := scans.get(rows["audio_stamp"][row].as_py()) if scans else None:
                return cutter(refs[row], header, read_scans(scratch, parts))
            return cutter(refs[row], header)
        except Rejection as rejection:
            if rejection.reason in PASSING:
                raise
            return _refused(rejection)

    def cut_file(file: int) -> list[list[Cut]]:
        row = files[file][0]
        with as_stamped(refs[row].location, beside, file_stamps[row]), headers_of(refs[row]) as read_header:
            return [cuts(row, read_header) for row in files[file]]

    place = "" if graph.splits else refs[0].location  # whole recordings are read one at a time
    if scratch.is_shared:
        with CrashGuard(f"{scratch.folder}/cut-{piece[0]}-{piece[1]}") as guard:
            results = guard.each(len(files), cut_file, place)
    else:
        results = list(read_each(range(len(files)), cut_file, place).values())
    lists: list[list[Any]] = []
    for own, result in zip(files, results, strict=True):
        lists += [_refused(result)] * len(own) if isinstance(result, Rejection) else result
    noted = pa.table([rows["audio_stamp"], lists, revisions], schema=_NOTED)
    if out:
        _note(out, scope, noted, (*PASSING, WORKER_CRASH))
    answers = with_columns(noted.take(np.searchsorted(distinct, first)), _at=asked["_at"])
    crashed = any(isinstance(result, Rejection) and result.reason == WORKER_CRASH for result in results)
    return scratch.scatter(answers, table_of(asked["_at"].to_numpy())), _count_clips(answers), crashed


def _refused(rejection: Rejection) -> list[Any]:
    return [(None, None, rejection.reason, rejection.detail, None, None)]


def _count_clips(answers: pa.Table) -> int:
    return int(pc.sum(pc.list_value_length(answers["cuts"]), min_count=0).as_py())


def _note_block(scratch: Scratch, out: str, scope: str, answers: Sequence[Parts], block: int) -> None:
    noted = scratch.gather(answers, block, _NOTED)
    _note(out, scope, noted.take(np.unique(positions_in(noted["stamp"], noted["stamp"]))), PASSING)


def _note(out: str, scope: str, noted: pa.Table, but: tuple[str, ...]) -> None:
    first_reasons = pc.struct_field(pc.list_element(noted["cuts"], 0), "reason")
    noted = noted.filter(pc.invert(pc.is_in(first_reasons, pa.array(but))))
    memos.note(out, memos.CUTS, with_columns(noted, scope=pa.repeat(scope, len(noted))).select(_MEMO.names))
