"""Compare the clips that the sources want with what is held, and say what is left to do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import is_null, positions_in, rows_at, take_or_null, with_columns, with_rejections
from ttsray.plan.inventory import Held, Inventory, join_keys
from ttsray.plan.spec import Spec
from ttsray.plan.stamps import stamp

Need = frozenset[str]
"""The sections that must be computed for a clip."""


@dataclass(frozen=True)
class Plan:
    """The arrays have an entry per clip."""

    clips: pa.Table
    held: list[Held]
    usable: np.ndarray
    shard: np.ndarray
    """Which of ``held`` has the most to offer for this clip, or -1."""
    row: np.ndarray
    needs: list[Need]
    """The distinct ones, beginning with the empty one."""
    need: np.ndarray
    """Which of ``needs`` is this clip's."""
    current: np.ndarray
    """Whether the held row is right in every column."""

    def where(self, test: Callable[[Need], bool]) -> np.ndarray:
        """The clips that need something, and whose need passes the test."""
        return np.array([bool(need) and test(need) for need in self.needs])[self.need]

    def rows(self, positions: np.ndarray) -> pa.Table:
        """These clips, with what they need and where to find the columns that are held for them."""
        shards = self.shard[positions]
        used, inverse = np.unique(shards, return_inverse=True)
        names = pa.array([self.held[shard].shard.name if shard >= 0 else None for shard in used], pa.string())
        rows = rows_at(self.clips, positions).drop_columns(["source", "line", "reason", "detail", "_row"])
        row, need = pa.array(self.row[positions]), pa.array(self.need[positions])
        return with_columns(rows, _shard=names.take(inverse), _shard_row=row, _need=need)

    def whole_shards(self) -> np.ndarray:
        """Whether each of ``held`` could be published as it is."""
        counts = np.bincount(self.shard[self.current], minlength=len(self.held))
        return counts == np.array([held.shard.rows for held in self.held], np.int64)

    def to_rewrite(self, shard_bytes: int) -> tuple[list[Held], Iterator[np.ndarray]]:
        """The shards that stay, and groups of clips that each make a new one. Only quick steps may be left.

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


def make_plan(clips: pa.Table, inventory: Inventory, spec: Spec) -> Plan:
    for scope, verdicts in inventory.verdicts(spec):
        found = positions_in(scope.stamps(clips), verdicts["stamp"])
        clips = with_rejections(clips, *(take_or_null(verdicts[name], found) for name in ("reason", "detail")))
    usable = is_null(clips["reason"])

    # A look-up finds the first match, so the best shards go first. Of equals, a larger one may be the others merged.
    def rank(held: Held) -> tuple[bool, int, bool, int]:
        stale, missing = not spec.matches(held.fingerprints), len(spec.missing(held.fingerprints))
        return stale, missing, not held.published, -held.shard.rows

    held = sorted(inventory.shards, key=rank)
    keys, shard_of, row_of = join_keys(held)
    # Position -1, for a clip with nothing held, picks the entries appended here.
    shard_of, row_of = np.append(shard_of, np.int32(-1)), np.append(row_of, np.int32(-1))
    missing = [*(spec.missing(h.fingerprints) for h in held), spec.computed]
    found = same_row = positions_in(clips["row_stamp"], keys["row_stamp"])
    current = usable & np.array([*(spec.matches(h.fingerprints) for h in held), False])[shard_of[found]]
    if (usable & ~current).any():
        same_audio, costs = positions_in(clips["audio_stamp"], keys["audio_stamp"]), np.array(list(map(len, missing)))
        better = (same_row < 0) | (costs[shard_of[same_audio]] < costs[shard_of[same_row]])
        found = np.where(better, same_audio, same_row)
    shard, row = shard_of[found], row_of[found]

    numbers: dict[Need, int] = {frozenset(): 0}
    need = np.array([numbers.setdefault(sections, len(numbers)) for sections in missing], np.int32)[shard] * usable
    edited = np.flatnonzero(usable & (found >= 0) & (found != same_row))
    for sections, changed in _readers_of_edits(clips, edited, shard[edited], row[edited], held, inventory, spec):
        with_them = [numbers.setdefault(before | sections, len(numbers)) for before in list(numbers)]
        need[changed] = np.array(with_them)[need[changed]]
    return Plan(clips, held, usable, shard, row, list(numbers), need, current)


def _readers_of_edits(
    clips: pa.Table,
    edited: np.ndarray,
    shard: np.ndarray,
    row: np.ndarray,
    held: list[Held],
    inventory: Inventory,
    spec: Spec,
) -> Iterator[tuple[Need, np.ndarray]]:
    """Steps that read the source's columns, and the edited clips whose values there are not the stored ones."""
    used, inverse = np.unique(shard, return_inverse=True)
    shards = [held[number].shard for number in used]
    starts = np.cumsum([0, *(shard.rows for shard in shards)])
    for columns in {spec.graph.source_columns(name) for name in spec.computed} - {()} if shards else ():
        chunks = [chunk for stamps in inventory.stamps(shards, columns) for chunk in stamps.chunks]
        stored = pa.chunked_array(chunks).take(starts[inverse] + row)
        changed = pc.not_equal(stored, stamp(rows_at(clips.select(columns), edited), columns)).to_numpy()
        yield frozenset(name for name in spec.computed if spec.graph.source_columns(name) == columns), edited[changed]
