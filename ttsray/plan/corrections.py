"""The user's corrections, laid over the clips that the sources give. An id names a clip, or all of a recording's."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.nearest import nearest
from ttsray.core.rows import DROPPED, LABELS, correction_of
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, positions_in, take_or_null, with_columns
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted

_LISTED = 10

ReadIds = Callable[[], Iterable[pa.Table]]
"""Gives the column ``id`` of the sources' rows."""


@dataclass(frozen=True)
class Corrections:
    location: str | None = None
    rows: pa.Table | None = None
    """As ``read_corrections`` gives them."""
    _sole: tuple[str, ...] = ()
    """The ids with a text that exactly one of the sources' rows has."""

    def settled(self, read_ids: ReadIds, tasks: Tasks) -> Self:
        """A spreadsheet takes 0042 for a number. Such an id gets its zeros back if exactly one row fits."""
        if not self.rows:
            return self
        typed, fits = self.rows["id"].to_pylist(), defaultdict(list)
        for id in tasks.compare(functools.partial(_fitting, read_ids, _bare(self.rows["id"]))):
            fits[_bare_id(id)].append(id)

        def meant(id: str) -> str:
            own = fits[_bare_id(id)]
            return own[0] if len(set(own)) == 1 and own[0].endswith(id) else id

        ids = list(map(meant, typed))
        texts = self.rows["text"].is_valid().to_pylist()
        sole = (id for id, has_text in zip(ids, texts, strict=True) if has_text and fits[_bare_id(id)].count(id) == 1)
        rows = with_columns(self.rows, id=pa.array(ids, pa.string()))
        exact_last = pc.sort_indices(pc.equal(rows["id"], self.rows["id"]))
        return replace(self, rows=_merged(rows.take(exact_last)), _sole=tuple(sole))

    def revive(self, rows: pa.Table) -> pa.Table:
        """Let in the rows that lacked only a text, and are given one."""
        if not self._sole:
            return rows
        back = pc.and_kleene(pc.equal(rows["reason"], "empty_text"), pc.is_in(rows["id"], pa.array(self._sole)))
        cleared = {name: pc.if_else(back.fill_null(False), None, rows[name]) for name in ("reason", "detail")}
        return with_columns(rows, **cleared)

    def apply(self, clips: pa.Table, made: Collection[str]) -> tuple[pa.Table, np.ndarray]:
        """``made`` are the labels that steps make. Also returns the positions of the corrections that met a clip."""
        clips = with_columns(clips, **{correction_of(label): pa.nulls(len(clips), pa.string()) for label in LABELS})
        if not self.rows:
            return clips, np.zeros(0, int)
        rows = self.rows
        places = [positions_in(clips[name], rows["id"]) for name in ("id", "recording")]

        def cells(name: str) -> Cells:
            return pc.coalesce(*(take_or_null(rows[name], found) for found in places))

        targets = {label: correction_of(label) if label in made else label for label in LABELS}
        clips = with_columns(clips, **{name: pc.coalesce(cells(label), clips[name]) for label, name in targets.items()})
        clips = with_columns(clips, **{correction_of("language"): cells("language")})
        by_clip, by_recording = (take_or_null(rows["drop"], found).fill_null(False) for found in places)
        dropped = pc.or_(by_clip, by_recording)
        reasons = {"reason": DROPPED, "detail": f"by {self.location}"}
        clips = with_columns(clips, **{name: pc.if_else(dropped, text, clips[name]) for name, text in reasons.items()})
        met = np.unique(places)
        return clips, met[met >= 0]

    def unmatched(self, met: Sequence[np.ndarray], blocks: list[str], tasks: Tasks) -> list[str]:
        """Lines for the summary."""
        if not self.rows or not len(left := np.setdiff1d(np.arange(len(self.rows)), np.concatenate([[], *met]))):
            return []
        shown = self.rows.take(left[:_LISTED]).to_pylist()
        found = list(tasks.map(functools.partial(_nearest, tasks.scratch, [row["id"] for row in shown]), blocks))
        lines = [f"Warning: no row has {counted(len(left), 'id')} of {self.location}:"]
        for row in shown:
            best = min((own[row["id"]] for own in found if row["id"] in own), default=None)
            lines.append(f"  line {row['line']}: {row['id'][:80]!r}" + (f" (nearest: {best[1]!r})" if best else ""))
        return lines


def _merged(rows: pa.Table) -> pa.Table:
    """42 and 0042 may have turned out to be one id. The later row's cells win."""
    if len(pc.unique(rows["id"])) == len(rows):
        return rows
    rules = dict.fromkeys([*LABELS, "line"], "last") | {"drop": "any"}
    merged = rows.group_by("id", use_threads=False).aggregate(list(rules.items()))
    return merged.rename_columns({f"{name}_{rule}": name for name, rule in rules.items()})


def _bare_id(id: str) -> str:
    return id.lstrip("0") if id.isascii() and id.isdigit() else id


def _bare(ids: Cells) -> Cells:
    return pc.if_else(pc.ascii_is_decimal(ids), pc.ascii_ltrim(ids, "0"), ids)


def _fitting(read_ids: ReadIds, wanted: Cells, database: Database) -> list[str]:
    """The sources' ids that are among the wanted ones, but for leading zeros."""
    schema = pa.schema({"id": pa.string(), "bare": pa.string()})
    database.load("ids", schema, (with_columns(ids, bare=_bare(ids["id"])) for ids in read_ids()))
    database.add("wanted", pa.table({"bare": wanted}))
    return [id for (id,) in database.rows("SELECT id FROM ids SEMI JOIN wanted USING (bare) ORDER BY id")]


def _nearest(scratch: Scratch, typed: list[str], block: str) -> dict[str, tuple[int, str]]:
    return nearest(typed, scratch.get(block, ["id", "recording"]).columns)
