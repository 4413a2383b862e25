"""Stored rows whose audio file is no longer among the usable clips.

Such a row is lost, unless it was only moved or dropped. If its file cannot be read just now, it stays: it stands in for
the clip. And if its id now leads to other audio in another folder, a disk may not be mounted.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.rows import DROPPED, OUT_OF_MEMORY, PASSING, READ_ERROR
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.plan.blocks import HASH_KNOWN, PlannedBlock, shard_column
from ttsray.plan.clips import READ_FAULT, with_block_and_row
from ttsray.plan.places import Shift, former_paths
from ttsray.plan.preference import has_column
from ttsray.plan.spec import Spec
from ttsray.recipes.section import SEGMENTER
from ttsray.store import memos, upgrade

_GONE = pa.schema({"recording": pa.string()})
_LISTED = pa.schema(
    {"block": pa.int32(), "row": pa.int32(), "duration_s": pa.float64()}
    | dict.fromkeys(["recording", "id", "reason", "former", "source", "audio", "misread_stamp"], pa.string())
    | dict.fromkeys(["hash_known", "is_stored", "has_passing_fault"], pa.bool_())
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
    stand_ins: tuple[tuple[int, str], ...] = ()
    """By block: a table of the clips that cannot be read just now, each with the published rows that take its place."""
    unsettled: frozenset[str] = frozenset()
    """Sources that are now taken from another folder, where a stored row's audio could not be compared."""


def find_losses(
    database: Database,
    scratch: Scratch,
    out: str,
    spec: Spec,
    blocks: Sequence[PlannedBlock],
    shifts: Mapping[str, Shift],
    gone_files: Sequence[str],
) -> Losses:
    """Takes the table ``leaving``: stored rows, with ``has_clip`` where some usable clip has their samples."""
    database.load("listed", _LISTED, (_listed(scratch, shifts, block) for block in blocks))
    database.load("remembered", _GONE, memos.sound_tables(out, gone_files, _GONE))
    unverified, elsewhere = _taken_elsewhere(database, spec) if shifts else (0, None)
    unsettled = database.rows(
        """SELECT DISTINCT source FROM listed SEMI JOIN leaving USING (recording)
           WHERE former IS NOT NULL AND list_contains($passing, reason)""",
        passing=list(PASSING),
    )

    database.create(
        "recordings",
        """SELECT recording, bool_or(reason IS NULL OR reason = $dropped) AS is_accounted_for,
                  bool_or(reason = 'audio_missing') AS is_missing, bool_or(reason = $read_error) AS is_unread
           FROM listed GROUP BY recording""",
        dropped=DROPPED,
        read_error=READ_ERROR,
    )
    # A file that is as it was, and that an earlier release should have rejected, is no sign of a missing disk.
    database.create(
        "without_clip",
        """SELECT DISTINCT recording FROM leaving ANTI JOIN listed ON audio_stamp = misread_stamp
           WHERE is_published AND NOT has_clip""",
    )
    lost = database.create(
        "lost", "FROM without_clip LEFT JOIN recordings USING (recording) WHERE is_accounted_for IS NOT TRUE"
    )
    database.create(
        "still_gone", "FROM recordings SEMI JOIN remembered USING (recording) WHERE is_missing OR is_unread"
    )
    gone_before = database.create("still_gone", "FROM still_gone ANTI JOIN lost USING (recording)")
    newly_gone = database.value("SELECT count(*) FROM lost WHERE is_missing")
    gone_changed = newly_gone > 0 or gone_before != database.value("SELECT count(*) FROM remembered")
    gone = database.tables(
        "SELECT recording FROM still_gone UNION ALL SELECT recording FROM lost WHERE is_missing ORDER BY recording"
    )
    return Losses(
        lost=lost,
        gone_before=gone_before,
        unverified=unverified,
        elsewhere=elsewhere,
        gone_changed=gone_changed,
        gone=tuple(scratch.put(table.cast(_GONE)) for table in gone),
        stand_ins=tuple((block, scratch.put(rows)) for block, rows in _stand_ins(database)),
        unsettled=frozenset(source for (source,) in unsettled),
    )


def _listed(scratch: Scratch, shifts: Mapping[str, Shift], block: PlannedBlock) -> pa.Table:
    clips = block.read(scratch, ["recording", "id", "source", "audio", "audio_stamp", "duration_s", READ_FAULT])
    was_misread = upgrade.was_wrongly_kept(clips["reason"], clips["detail"])
    may_pass = pc.is_in(clips["reason"], pa.array([READ_ERROR, OUT_OF_MEMORY]))
    former = former_paths(clips, shifts)
    return with_columns(
        with_block_and_row(clips, block.number),
        hash_known=clips[HASH_KNOWN],
        is_stored=pc.greater_equal(clips[shard_column(SEGMENTER)], 0),
        has_passing_fault=pc.and_(may_pass, clips[READ_FAULT].is_null()),
        misread_stamp=pc.if_else(was_misread, clips["audio_stamp"], None),
        former=former,
        # These two are long, and are looked at only where a source's folder has changed.
        source=pc.if_else(former.is_valid(), clips["source"], None),
        audio=pc.if_else(former.is_valid(), clips["audio"], None),
    )


def _stand_ins(database: Database) -> Iterator[tuple[int, pa.Table]]:
    """A fault is of one clip or, if it came before the cutting, of its whole recording."""
    if not database.create("faulty", "SELECT block, row, id, recording FROM listed WHERE has_passing_fault"):
        return iter(())
    database.create("published", "SELECT shard, row AS stored_row, id, recording FROM leaving WHERE is_published")
    database.create("by_clip", "SELECT block, row, shard, stored_row FROM published JOIN faulty USING (id)")
    database.create("others", "FROM published ANTI JOIN by_clip USING (shard, stored_row)")
    database.create(
        "by_recording",
        "SELECT block, row, shard, stored_row FROM others JOIN faulty USING (recording) WHERE faulty.id = recording",
    )
    return database.groups("block", "FROM by_clip UNION ALL FROM by_recording ORDER BY block, shard, stored_row")


def _taken_elsewhere(database: Database, spec: Spec) -> tuple[int, Elsewhere | None]:
    """No clip was found to have these rows' samples, so a clip whose hash is known has other ones.

    A row in the attic may be an earlier take, so it speaks only against samples that no stored row has.
    """
    database.create(
        "comparable",
        f"""SELECT DISTINCT ON (id) id, audio AS stored_audio, duration_s AS stored_s, in_attic FROM leaving
            WHERE {has_column(spec, SEGMENTER)} AND NOT has_clip ORDER BY id, in_attic, rank""",
    )
    database.create(
        "shifted",
        """FROM listed JOIN comparable USING (id)
           WHERE reason IS NULL AND former IS NOT NULL AND NOT (in_attic AND is_stored)""",
    )
    unverified = 0
    for clips in database.tables("FROM shifted ORDER BY block, row"):
        for clip in clips.to_pylist():
            was, former, now = (posixpath.splitext(clip[name])[0] for name in ("stored_audio", "former", "audio"))
            if not was.endswith(former) or was == now:
                continue
            has_other_length = abs(clip["duration_s"] - clip["stored_s"]) > _OTHER_LENGTH_S
            if clip["hash_known"] or (has_other_length and not clip["in_attic"]):
                return unverified, Elsewhere(clip["source"], clip["id"], clip["stored_audio"])
            unverified += 1
    return unverified, None
