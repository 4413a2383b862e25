"""The few recordings that corrections are about, taken out of the clip table. A recording is a row of the sources."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.audio.decode import AudioRef
from ttsray.core.database import Database
from ttsray.core.rows import AUDIO_REF_COLUMNS, SOURCE_ROW
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.core.tasks import Tasks
from ttsray.plan.stamps import stamp
from ttsray.store.corrections.bindings import Target, TimeSpan
from ttsray.store.corrections.published import NamedRows, RowDict, are_named, published_rows, read_published
from ttsray.store.dataset import DatasetInfo

_COLUMNS = [
    *("id", "recording", "source", "reason", *AUDIO_REF_COLUMNS),
    *("file_stamp", "audio_stamp", "_offset_s", "duration_s", SOURCE_ROW),
]
_CLIP = dict.fromkeys(["id", "recording", "audio_stamp"], pa.string()) | {"duration_s": pa.float64()}
_STAMPS = pa.schema(_CLIP | {"audio_hash": pa.string()})
_LISTED = pa.schema(_CLIP | {"block": pa.int32(), "number": pa.int64()})
_SAME_LENGTH_S = 0.001
_SAME_STAMP = "USING (recording, audio_stamp)"
_SAME_CLIP = f"""ON listed.id = published.id AND (
    listed.audio_stamp = published.audio_stamp OR abs(listed.duration_s - published.duration_s) <= {_SAME_LENGTH_S})"""
_AS_DECODED_S = 0.25  # a published length is the decoded one, which differs from the header's by less


class Recording(NamedTuple):
    place: tuple[int, int]
    """Its block, and its ``SOURCE_ROW`` there."""
    id: str
    ref: AudioRef
    file_stamp: str | None
    """None if it was rejected before its audio was looked at."""
    stamp: str
    clips: list[RowDict]

    @property
    def last_end_s(self) -> float:
        return max((span.end_s for span in map(span_of, self.clips) if span), default=0.0)

    def has_stamp(self, stamp: str | None) -> bool:
        return stamp is not None and (stamp == self.stamp or any(clip["audio_stamp"] == stamp for clip in self.clips))


def span_of(clip: RowDict) -> TimeSpan | None:
    """Where a clip of the clip table lies, if its recording was cut."""
    if clip["_offset_s"] is None or clip["id"] == clip["recording"]:
        return None
    return TimeSpan((clip["start_s"] or 0.0) + clip["_offset_s"], clip["duration_s"], clip["channel"])


def length_slack_s(target: Target) -> float:
    return _AS_DECODED_S if target.sketch is None else _SAME_LENGTH_S


class Unpublished(NamedTuple):
    recordings: list[Recording]
    copies: set[tuple[str, str]]
    """The id of each published recording that has a wanted hash, with that hash."""


@dataclass(frozen=True)
class RecordingLookup:
    """Those of this run, beside the dataset as it was last published."""

    blocks: Sequence[str]
    out: str
    info: DatasetInfo | None
    tasks: Tasks

    def named(self, ids: Collection[str]) -> list[Recording]:
        """Those that these ids may name, or name a clip of."""
        find = functools.partial(_named, self.tasks.scratch, pa.array(ids, pa.string()))
        return list(itertools.chain.from_iterable(self.tasks.map(find, enumerate(self.blocks))))

    def unpublished(self, wanted: Sequence[Target] = (), *, as_long_as_wanted: bool = False) -> Unpublished:
        """Those that are not published under their present ids and stamps. The wanted sounds may be there now."""
        return self._without_match(_SAME_STAMP, wanted, as_long_as_wanted)

    def new_or_of_other_length(self) -> list[Recording]:
        """Those with no clip that is published under its id and with its length. A file that is touched has one."""
        return self._without_match(_SAME_CLIP, (), False).recordings

    def published_rows(self, ids: Collection[str]) -> NamedRows:
        return published_rows(self.out, self.info, ids, self.tasks)

    def _without_match(self, match: str, wanted: Sequence[Target], as_long_as_wanted: bool) -> Unpublished:
        places = self.tasks.scratch, self.blocks, self.out, self.info
        return self.tasks.compare(functools.partial(_unpublished, *places, match, wanted, as_long_as_wanted))


def _named(scratch: Scratch, ids: pa.Array, work: tuple[int, str]) -> list[Recording]:
    block, name = work
    clips = scratch.get(name, _COLUMNS)
    return _recordings(block, clips.filter(are_named(clips, ids)))


def _recordings(block: int, clips: pa.Table) -> list[Recording]:
    rows = with_columns(clips, stamp=stamp(clips, [*AUDIO_REF_COLUMNS, "file_stamp"])).to_pylist()
    recordings = []
    for number, group in itertools.groupby(rows, lambda row: row[SOURCE_ROW]):
        own = list(group)
        first = own[0]
        ref = AudioRef._make(first[name] for name in AUDIO_REF_COLUMNS)
        recordings.append(Recording((block, number), first["recording"], ref, first["file_stamp"], first["stamp"], own))
    return recordings


def _unpublished(
    scratch: Scratch,
    blocks: Sequence[str],
    out: str,
    info: DatasetInfo | None,
    match: str,
    wanted: Sequence[Target],
    as_long_as_wanted: bool,
    database: Database,
) -> Unpublished:
    def listed() -> Iterator[pa.Table]:
        for block, name in enumerate(blocks):
            clips = scratch.get(name, [*_CLIP, "file_stamp", SOURCE_ROW])
            clips = clips.filter(pc.and_(clips["file_stamp"].is_valid(), clips["duration_s"].is_valid()))
            if as_long_as_wanted:
                clips = clips.filter(_has_wanted_length(clips["duration_s"].to_numpy(), wanted))
            yield with_columns(clips, block=pa.repeat(block, len(clips)), number=clips[SOURCE_ROW])

    shards = info.shards if info else []
    database.load("published", _STAMPS, (read_published(out, shard, _STAMPS.names) for shard in shards))
    database.load("listed", _LISTED, listed())
    database.add("wanted", pa.table({"audio_hash": pa.array([target.audio_hash for target in wanted], pa.string())}))
    database.create("known", f"SELECT block, number FROM listed SEMI JOIN published {match}")
    database.create("unknown", "SELECT DISTINCT block, number FROM listed ANTI JOIN known USING (block, number)")
    recordings = []
    for block, unknown in database.groups("block", "FROM unknown ORDER BY block"):
        clips = scratch.get(blocks[block])
        clips = clips.select([name for name in (*_COLUMNS, "text") if name in clips.column_names])
        recordings += _recordings(block, clips.filter(np.isin(clips[SOURCE_ROW], unknown["number"])))
    copies = database.rows("SELECT recording, audio_hash FROM published SEMI JOIN wanted USING (audio_hash)")
    return Unpublished(recordings, set(copies))


def _has_wanted_length(lengths_s: np.ndarray, wanted: Sequence[Target]) -> np.ndarray:
    """A length lies in some wanted range if more of the ranges start before it than end before it."""
    known = [(target.length_s, length_slack_s(target)) for target in wanted if target.length_s is not None]
    starts = np.sort([length_s - slack_s for length_s, slack_s in known])
    ends = np.sort([length_s + slack_s for length_s, slack_s in known])
    return np.asarray(np.searchsorted(starts, lengths_s, side="right") > np.searchsorted(ends, lengths_s))
