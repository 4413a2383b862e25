"""Compare the clips that the sources want with what is held, and say what is left to do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import is_null, positions_in, rows_at, take_or_null, with_columns, with_rejections
from ttsray.plan.inventory import Held, Holdings, join_keys
from ttsray.plan.spec import Layout
from ttsray.plan.stamps import stamp


def number_speakers(clips: pa.Table, known: list[str | None]) -> tuple[pa.Table, list[str | None]]:
    """Known speakers keep their numbers, even while they have no clip. New ones follow in alphabetical order."""
    labels = set(pc.unique(clips["speaker"].filter(clips["reason"].is_null())).to_pylist())
    speakers = known + sorted(labels - set(known), key=lambda label: label or "")
    numbers = pc.index_in(clips["speaker"], pa.array(speakers, pa.string())).cast(pa.int64())
    return with_columns(clips, speaker_id=numbers), speakers


def stamp_rows(clips: pa.Table, carried: pa.Schema) -> pa.Table:
    labels = [name for name in ("id", "text", "speaker", "speaker_id", "language") if name in clips.column_names]
    return with_columns(clips, row_stamp=stamp(clips, ["audio_stamp", *labels, *carried.names]))


@dataclass(frozen=True)
class Plan:
    """The arrays have an entry per clip."""

    clips: pa.Table
    held: list[Held]
    usable: np.ndarray
    shard: np.ndarray
    """Which of ``held`` has the most to offer for this clip, or -1."""
    row: np.ndarray
    needs: np.ndarray
    """The bits of ``Layout.needs``: what must be computed from the clip's audio."""
    current: np.ndarray
    """Whether the held row is right in every column."""

    def rows(self, positions: np.ndarray) -> pa.Table:
        """These clips, with where to find the columns that are held for them."""
        shards = self.shard[positions]
        used, inverse = np.unique(shards, return_inverse=True)
        names = pa.array([self.held[shard].shard.name if shard >= 0 else None for shard in used], pa.string())
        rows = rows_at(self.clips, positions).drop_columns(["source", "line", "reason", "detail", "_row"])
        return with_columns(rows, _shard=names.take(inverse), _shard_row=pa.array(self.row[positions]))

    def whole_shards(self) -> np.ndarray:
        """Whether each of ``held`` could be published as it is."""
        counts = np.bincount(self.shard[self.current], minlength=len(self.held))
        return counts == np.array([held.shard.rows for held in self.held], np.int64)

    def to_rewrite(self, shard_bytes: int) -> tuple[list[Held], Iterator[np.ndarray]]:
        """The shards that stay, and groups of clips that each make a new one. All audio work must be done.

        When anything changes, the small shards are merged with it, so that at most one small shard is left.
        """
        stay = self.whole_shards()
        published = np.array([held.published for held in self.held], bool)
        sizes = np.array([held.shard.bytes for held in self.held], np.int64)
        small = stay & (sizes < shard_bytes // 2)
        loose = self.usable & ~stay[self.shard]
        if loose.any() or (small.sum() > 1 and (stay & ~published).any()):
            stay &= ~small
        positions = np.flatnonzero(self.usable & ~stay[self.shard])
        positions = positions[np.argsort(self.shard[positions], kind="stable")]  # so each old shard is read about once
        row_bytes = sizes / np.array([held.shard.rows for held in self.held])
        ends = np.cumsum(row_bytes[self.shard[positions]])
        breaks = np.flatnonzero(np.diff(ends // shard_bytes)) + 1
        groups = (np.sort(group) for group in np.split(positions, breaks) if len(group))
        return [held for held, stays in zip(self.held, stay, strict=True) if stays], groups

    def lost_recordings(self) -> int:
        """How many published recordings would leave the dataset. One that was only renamed does not."""
        keys, _, _ = join_keys([held for held in self.held if held.published])
        wanted = self.clips.select(["recording", "audio_stamp"]).filter(self.usable)
        gone = keys.filter(pc.invert(pc.is_in(keys["recording"], wanted["recording"])))
        if not len(gone):
            return 0
        gone = gone.filter(pc.invert(pc.is_in(gone["audio_stamp"], wanted["audio_stamp"])))
        return int(pc.count_distinct(gone["recording"]).as_py())


def make_plan(clips: pa.Table, holdings: Holdings, layout: Layout, run_scope: str) -> Plan:
    for by, scopes in (("audio_stamp", (layout.audio_scope, run_scope)), ("row_stamp", (layout.row_scope,))):
        if len(verdicts := holdings.verdicts(*scopes)):
            found = positions_in(clips[by], verdicts["stamp"])
            clips = with_rejections(clips, *(take_or_null(verdicts[name], found) for name in ("reason", "detail")))
    usable = is_null(clips["reason"])

    # A look-up finds the first match, so the best shards go first. Of equals, a larger one may be the others merged.
    def rank(held: Held) -> tuple[bool, int, bool, int]:
        stale, missing = held.fingerprints != layout.fingerprints, layout.needs(held.fingerprints).bit_count()
        return stale, missing, not held.published, -held.shard.rows

    held = sorted(holdings.shards, key=rank)
    keys, shard_of, row_of = join_keys(held)
    current_rows = sum(len(h.keys) for h in held if h.fingerprints == layout.fingerprints)
    found = positions_in(clips["row_stamp"], keys["row_stamp"].slice(0, current_rows))
    current = usable & (found >= 0)
    if (usable & ~current).any():
        found = np.where(current, found, positions_in(clips["audio_stamp"], keys["audio_stamp"]))
    # Position -1, for a clip with nothing held, picks the entry appended here.
    shard, row = np.append(shard_of, -1)[found], np.append(row_of, -1)[found]
    needs = np.array([*(layout.needs(h.fingerprints) for h in held), layout.needs({})], np.uint8)[shard] * usable
    return Plan(clips, held, usable, shard, row, needs, current)
