"""Learn each recording's length, or where it is cut: from the memo if its file is unchanged, else from the audio."""

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.audio.decode import REVISION, AudioRef, Header, check_channels, headers_of
from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.digest import digest
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS, PASSING, WORKER_CRASH
from ttsray.core.scratch import Scratch
from ttsray.core.tables import in_slices, is_null, positions_in, with_columns
from ttsray.core.tasks import Tasks
from ttsray.plan import cut_memo
from ttsray.plan.cut_memo import CUT, CUTS, Recalled
from ttsray.recipes.graph import Graph
from ttsray.run import loaded
from ttsray.run.crashes import read_guarded
from ttsray.run.reading import as_stamped, audio_refs, sidecars
from ttsray.run.scans import Scans, read_scans, scan_long_recordings, scan_tables
from ttsray.steps.segmenter import Cut, Segmenter
from ttsray.store import memos, upgrade
from ttsray.store.workspace import Workspace

_FOUND = pa.schema({"stamp": pa.string(), "cuts": pa.list_(CUT), "revision": pa.int8()})
_TASKS = 256
# By the work on a file: its header on a disk, its header in an object store, or all of its sound.
_FILES_PER_TASK = {"local": (1000, 8192), "remote": (100, 2000), "whole": (1, 32)}
_WORTH_RAY = {"local": 2000, "remote": 100, "whole": 0}
_SPARE_FILES = 8


class _Uncut(NamedTuple):
    """Rows of one block whose audio must be opened, as many as one task takes."""

    block: int
    table: str
    share_of_ray: float
    """How far they go towards making Ray worth starting."""


class Cuts:
    """``tables`` has, for each block, the cuts of its usable rows. ``cutting_s`` is the time that new ones took."""

    def __init__(
        self, graph: Graph, blocks: list[str], count: int, workspace: Workspace, tasks: Tasks, *, spread: bool = False
    ) -> None:
        """With ``spread`` even a few files are opened on Ray, where one that crashes its decoder is singled out."""
        self._workspace, self._tasks, self._spread = workspace, tasks, spread
        self._scope = memo_scope(graph)
        files = memos.names(workspace.out, memos.CUTS)
        recalled, uncut = tasks.compare(
            functools.partial(_recall, tasks.scratch, workspace.out, self._scope, files, blocks, graph.splits, count)
        )
        self.tables = [[recalled.tables[block]] if block in recalled.tables else [] for block in range(len(blocks))]
        self.clips, self._is_untidy = recalled.clips, recalled.is_stale
        self._checks_channels = upgrade.may_hold_cancelled(workspace.last, recalled.is_foreign) and not graph.splits
        began = time.monotonic()
        if uncut:
            self._cut(graph, uncut)
        self.cutting_s = time.monotonic() - began if uncut and graph.splits else 0.0

    def tidy(self) -> None:
        """The memo only grows, so a small change writes little, until much is stale or it is in many files."""
        out, scratch = self._workspace.out, self._tasks.scratch
        files = memos.names(out, memos.CUTS)
        if self._is_untidy or len(files) > 2 * len(self.tables) + _SPARE_FILES:
            self._workspace.require_lock()
            for tables in self.tables:
                cut_memo.note(out, self._scope, read_cuts(scratch, tables), PASSING)
            self._workspace.delete(files)
        scratch.drop(itertools.chain.from_iterable(self.tables))

    def _cut(self, graph: Graph, uncut: list[_Uncut]) -> None:
        scratch = self._tasks.scratch
        tables = [rows.table for rows in uncut]
        if graph.splits:
            self._tasks.status("Cutting the recordings")
        scans = scan_long_recordings(graph, tables, self._tasks)
        out = self._workspace.out if self._workspace.writable else None
        cut = functools.partial(_cut, scratch, graph, self._scope, out, self._checks_channels)
        is_worth_ray = sum(rows.share_of_ray for rows in uncut) > 1
        results = self._tasks.map(cut, zip(tables, scans, strict=True), spread=self._spread or is_worth_ray)
        for rows, (table, clips, crashed) in zip(uncut, results, strict=True):
            self.tables[rows.block].append(table)
            self.clips += clips
            self._is_untidy |= crashed  # a crash is remembered only by a run that passes its guards
        scratch.drop(tables)
        scratch.drop(itertools.chain.from_iterable(map(scan_tables, scans)))


def memo_scope(graph: Graph) -> str:
    """The memo's cuts hold for as long as this stays the same."""
    settings = graph.segmenter.settings_digest(leave_out=graph.segmenter.part(Segmenter).not_in_cuts)
    return digest(settings, REVISION)


def read_cuts(scratch: Scratch, tables: Sequence[str]) -> pa.Table:
    """A block's cuts, in the order of its rows."""
    return pa.concat_tables([CUTS.empty_table(), *map(scratch.get, tables)]).sort_by("row")


def _recall(
    scratch: Scratch,
    out: str,
    scope: str,
    files: list[str],
    blocks: list[str],
    splits: bool,
    count: int,
    database: Database,
) -> tuple[Recalled, list[_Uncut]]:
    recalled = cut_memo.recall(database, scratch, out, scope, files, blocks) if files else Recalled({}, 0, False, True)
    uncut = []
    for block, name in enumerate(blocks):
        is_new = ~is_null(scratch.get(name, ["audio_stamp"])["audio_stamp"])
        if block in recalled.tables:
            is_new[scratch.get(recalled.tables[block], ["row"])["row"].to_numpy()] = False
        if not is_new.any():
            continue
        rows = scratch.get(name, [*AUDIO_REF_COLUMNS, "file_stamp", "audio_stamp"]).filter(is_new)
        rows = with_columns(rows, row=pa.array(np.flatnonzero(is_new)))
        place = "remote" if storage.is_remote(rows["audio"][0].as_py()) else "local"
        kind = "whole" if splits else place
        size = int(np.clip(count * is_new.mean() // _TASKS, *_FILES_PER_TASK[kind]))
        for some in in_slices(rows, size):
            uncut.append(_Uncut(block, scratch.put(some), len(some) / (_WORTH_RAY[kind] + 0.5)))
    return recalled, uncut


def _cut(
    scratch: Scratch, graph: Graph, scope: str, out: str | None, checks_channels: bool, work: tuple[str, Scans]
) -> tuple[str, int, bool]:
    """Returns a table of cuts, their number, and whether a recording killed its worker."""
    table, scans = work
    asked = scratch.get(table)
    first = positions_in(asked["audio_stamp"], asked["audio_stamp"])
    distinct = np.unique(first)
    rows = asked.take(distinct)
    refs = audio_refs(rows)
    file_stamps = rows["file_stamp"].to_pylist()
    beside = sidecars(graph)
    cutter = loaded.load(graph.segmenter)
    revisions = [0] * len(refs)
    files = [list(own) for _, own in itertools.groupby(range(len(refs)), lambda row: refs[row][:2])]

    def cut_row(row: int, read_header: Callable[[AudioRef], Header]) -> list[Cut]:
        header = None
        try:
            header = read_header(refs[row])
            revisions[row] = header.revision
            parts = scans.get(rows["audio_stamp"][row].as_py()) if scans else None
            cuts = cutter(refs[row], header, read_scans(scratch, parts)) if parts else cutter(refs[row], header)
            if checks_channels and header.channels > 1 and refs[row].channel is None:
                check_channels(refs[row])
            return cuts
        except Rejection as rejection:
            if rejection.reason in PASSING:
                raise
            return _refused(rejection, header.duration_s if header else None)

    def cut_file(file: int) -> list[list[Cut]]:
        row = files[file][0]
        with as_stamped(refs[row].location, beside, file_stamps[row]), headers_of(refs[row]) as read_header:
            return [cut_row(row, read_header) for row in files[file]]

    place = "" if graph.splits else refs[0].location  # whole recordings are read one at a time
    results = read_guarded(scratch, f"cut-{table}", len(files), cut_file, place)
    lists: list[list[Any]] = []
    for own, result in zip(files, results, strict=True):
        lists += [_refused(result)] * len(own) if isinstance(result, Rejection) else result
    found = pa.table([rows["audio_stamp"], lists, revisions], schema=_FOUND)
    cuts = cut_memo.flattened(found.take(np.searchsorted(distinct, first)), asked["row"].to_numpy())
    if out:
        cut_memo.note(out, scope, cuts, (*PASSING, WORKER_CRASH))
    crashed = any(isinstance(result, Rejection) and result.reason == WORKER_CRASH for result in results)
    return scratch.put(cuts), len(cuts), crashed


def _refused(rejection: Rejection, duration_s: float | None = None) -> list[Any]:
    return [(None, duration_s, rejection.reason, rejection.detail, None, None, None)]
