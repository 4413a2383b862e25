"""What becomes of held rows whose audio no usable clip has: they are lost, stand in, or show a wrong folder."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import DROPPED, OUT_OF_MEMORY, PASSING, READ_ERROR
from ttsray.core.scratch import Parts, Scratch, partition_of, table_of
from ttsray.core.tables import is_null, positions_in, with_columns
from ttsray.plan.blocks import Block
from ttsray.plan.matching import ORPHANS, Offers, held_in
from ttsray.plan.places import Shift, former_paths
from ttsray.recipes.section import SEGMENTER
from ttsray.store import memos

STAND_INS = pa.schema({"_at": pa.int64(), "_held": pa.int64()})
_GONE = pa.schema({"recording": pa.string()})
_LISTED = pa.schema(
    dict.fromkeys(["recording", "id", "reason", "former", "source", "audio"], pa.string())
    | {"_at": pa.int64(), "duration_s": pa.float64(), "hash_known": pa.bool_(), "may_stand": pa.bool_()}
    | {held_in(SEGMENTER): pa.int64()}
)
_OTHER_LENGTH_S = 0.25  # a header's length and the decoded one differ by less


class Elsewhere(NamedTuple):
    """A clip that is now taken from another folder, where it has other content."""

    source: str
    id: str
    stored_audio: str


class Losses(NamedTuple):
    lost: int = 0
    """Published recordings that would leave. One that was only renamed or moved does not."""
    gone_before: int = 0
    """Those that left in earlier runs, are still listed, and still lack their audio."""
    unverified: int = 0
    """Clips that are now taken from another folder, and whose content is not known yet."""
    elsewhere: Elsewhere | None = None
    gone_changed: bool = False
    gone: tuple[str, ...] = ()
    """The tables that are to become the memo."""
    stand_ins: tuple[Parts, ...] = ()
    unsettled: frozenset[str] = frozenset()
    """Sources that are now taken from another folder, where a held row's audio could not be compared."""

    def plus(self, other: "Losses") -> "Losses":
        return Losses(
            self.lost + other.lost,
            self.gone_before + other.gone_before,
            self.unverified + other.unverified,
            self.elsewhere or other.elsewhere,
            self.gone_changed or other.gone_changed,
            self.gone + other.gone,
            self.stand_ins + other.stand_ins,
            self.unsettled | other.unsettled,
        )


def send_listed(scratch: Scratch, shifts: Mapping[str, Shift], partitions: int, block: Block) -> Parts:
    clips = block.read(scratch, ["recording", "id", "source", "audio", "duration_s", "_fault"])
    passing = pc.is_in(clips["reason"], pa.array([READ_ERROR, OUT_OF_MEMORY]))
    former = former_paths(clips, shifts)
    shifted = {name: pc.if_else(former.is_valid(), clips[name], None) for name in ("source", "audio")}
    clips = with_columns(clips, may_stand=pc.and_(passing, clips["_fault"].is_null()), former=former, **shifted)
    return scratch.scatter(clips.select(_LISTED.names), partition_of(clips["recording"], partitions))


def send_gone(scratch: Scratch, out: str, partitions: int, name: str) -> Parts:
    table = memos.recall(out, name)
    table = table if table.schema == _GONE else _GONE.empty_table()
    return scratch.scatter(table, partition_of(table["recording"], partitions))


class Sent(NamedTuple):
    listed: Sequence[Parts]
    orphans: Sequence[Parts]
    gone: Sequence[Parts]


def find_losses(scratch: Scratch, sent: Sent, published: np.ndarray, offers: Offers, partition: int) -> Losses:
    """``published`` has an entry per held shard."""
    clips = scratch.gather(sent.listed, partition, _LISTED)
    orphans = scratch.gather(sent.orphans, partition, ORPHANS)
    shards = table_of(orphans["_held"].to_numpy())
    comparable = offers.has[SEGMENTER][shards] & ~orphans["met"].to_numpy()
    comparable = with_columns(orphans, left=pa.array(offers.in_attic[shards])).filter(comparable)
    unverified, elsewhere = _taken_elsewhere(clips.filter(is_null(clips["reason"])), comparable.sort_by("left"))
    unread = clips.filter(pc.and_(clips["former"].is_valid(), pc.is_in(clips["reason"], pa.array(PASSING))))
    unread = unread.filter(positions_in(unread["recording"], orphans["recording"]) >= 0)
    unsettled = frozenset(pc.unique(unread["source"]).to_pylist())
    orphans = orphans.filter(published[shards])

    # A fault is of one clip or, if it came before the cutting, of its whole recording.
    faulty = clips.filter(clips["may_stand"])
    found = positions_in(orphans["id"], faulty["id"])
    whole = pc.if_else(pc.equal(faulty["id"], faulty["recording"]), faulty["id"], None)
    found = np.where(found < 0, positions_in(orphans["recording"], whole), found)
    stand_ins = pa.table([faulty["_at"].take(found[found >= 0]), orphans["_held"].filter(found >= 0)], schema=STAND_INS)

    def listed_with(recordings: pa.Array, *reasons: str | None) -> np.ndarray:
        own = clips["recording"].filter(pc.is_in(clips["reason"], pa.array(reasons, pa.string())))
        return positions_in(recordings, own) >= 0

    lost = pc.unique(orphans["recording"].filter(pc.invert(orphans["met"])))
    lost = lost.filter(~listed_with(lost, None, DROPPED))
    remembered = scratch.gather(sent.gone, partition, _GONE)["recording"]
    before = pc.unique(remembered)
    before = before.filter(listed_with(before, "audio_missing", READ_ERROR) & (positions_in(before, lost) < 0))
    new = lost.filter(listed_with(lost, "audio_missing"))
    gone = scratch.put(pa.table([pa.concat_arrays([before, new])], schema=_GONE))
    changed = len(new) > 0 or len(before) != len(remembered)
    back = (scratch.scatter(stand_ins, table_of(stand_ins["_at"].to_numpy())),) if len(stand_ins) else ()
    return Losses(len(lost), len(before), unverified, elsewhere, changed, (gone,), back, unsettled)


def _taken_elsewhere(clips: pa.Table, orphans: pa.Table) -> tuple[int, Elsewhere | None]:
    """No clip was found to have these rows' samples, so a known hash here is another one.

    A row that has ``left`` may be an earlier take, so it speaks only against samples that no held row has.
    """
    clips = clips.filter(clips["former"].is_valid())
    found = positions_in(clips["id"], orphans["id"])
    unverified = 0
    for clip, stored in zip(
        clips.filter(found >= 0).to_pylist(), orphans.take(found[found >= 0]).to_pylist(), strict=True
    ):
        was, former, now = (posixpath.splitext(path)[0] for path in (stored["audio"], clip["former"], clip["audio"]))
        if was.endswith(former) and was != now and not (stored["left"] and clip[held_in(SEGMENTER)] >= 0):
            other_length = abs(clip["duration_s"] - stored["duration_s"]) > _OTHER_LENGTH_S
            if clip["hash_known"] or (other_length and not stored["left"]):
                return unverified, Elsewhere(clip["source"], clip["id"], stored["audio"])
            unverified += 1
    return unverified, None
