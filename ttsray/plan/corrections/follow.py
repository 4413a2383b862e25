"""Find each correction's sound among this run's recordings: under its id, or else anywhere, by its samples."""

import bisect
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ttsray.audio.decode import AudioRef
from ttsray.audio.sketch import Likeness
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.core.tasks import Tasks
from ttsray.plan.corrections.binding import present_target
from ttsray.plan.corrections.recordings import (
    Recording,
    length_slack_s,
    named_recordings,
    other_recordings,
    unpublished_recordings,
)
from ttsray.store.corrections.bindings import Binding, Target
from ttsray.store.corrections.published import NamedRows, published_rows
from ttsray.store.dataset import DatasetInfo

_RECODED_S = 0.25  # a codec changes a length by less
_TELLING_LENGTH_S = 30  # two shorter recordings are often as long by chance
# Each new recording is searched for the sounds of this many that have left, so the work grows with the new audio alone.
_SOUGHT_CLIPS, _SOUGHT_RECORDINGS = 64, 4
_WITNESSES = 4


class Question(NamedTuple):
    """Whether a recording holds these sounds."""

    ref: AudioRef
    file_stamp: str
    targets: list[Target]
    anywhere: bool = False
    """Each is then "shifted" if it is there at all, and is not described anew."""


class Probed(NamedTuple):
    length_s: float
    likenesses: list[Likeness]
    targets: list[Target]
    """Each with the hash and the sketch of what lies in its place in this recording."""


Probe = Callable[[Sequence[Question]], list[Probed | Rejection]]


@dataclass
class Followed:
    """A correction, and what this run makes of it."""

    binding: Binding
    recording: Recording | None = None
    """Where it applies. If its state is ``unread``, the recording that could not be compared."""
    would_be_lost: bool = False
    """Its recording is still there, and has been edited so that the correction no longer fits."""
    suspect: str | None = None
    """The id of the recording that seems to be that edited one, if it has another."""

    @property
    def target(self) -> Target:
        assert self.binding.target
        return self.binding.target

    def found_in(self, recording: Recording, target: Target) -> None:
        target = target._replace(audio=recording.ref.location, audio_member=recording.ref.member)
        target = target._replace(recording=recording.id, source=recording.clips[0]["source"])
        self.binding = Binding(self.binding.edit, target._replace(stamp=recording.stamp), "applied")
        self.recording, self.would_be_lost, self.suspect = recording, False, None


class Follower:
    def __init__(
        self, blocks: Sequence[str], splits: bool, out: str, info: DatasetInfo | None, probe: Probe, tasks: Tasks
    ) -> None:
        self._blocks, self._splits, self._out, self._info = blocks, splits, out, info
        self._probe, self._tasks = probe, tasks
        self._by_id: dict[str, Recording] = {}

    def follow(self, bindings: Sequence[Binding]) -> list[Followed]:
        everything = [Followed(binding) for binding in bindings]
        followed = [one for one in everything if not one.binding.edit.merged_label]
        applied_so_far = [one for one in followed if one.binding.state == "applied"]
        self._look_up(followed)
        followed = [one for one in followed if one.binding.target]
        self._compare_namesakes(followed)
        missing = [one for one in followed if one.binding.state in ("replaced", "absent") and one.target.audio_hash]
        if missing:
            self._search(missing, [one for one in followed if one.binding.state == "applied"])
        gone = [one for one in applied_so_far if one.binding.target and not one.recording]
        self._suspect_renames([one for one in gone if one.binding.state == "absent"])
        if described := [one for one in gone if one.target.audio_hash]:
            self._search_edited(described, [one for one in followed if one.recording])
        return everything

    def free_ids(self, followed: Iterable[Followed]) -> list[Recording]:
        """Returns the recordings that must give up their ids, by which corrections name other sound."""
        bound = [one for one in followed if one.binding.target]
        leaving = {}
        for one in bound:
            holder = self._by_id.get(one.target.named)
            is_in_place = one.binding.state == "replaced" and one.target.named == one.target.recording
            is_found_there = holder and one.recording and holder.place == one.recording.place
            if holder and holder.file_stamp and not (is_found_there or is_in_place):
                leaving[holder.id] = holder
        for one in bound:
            if one.binding.state == "replaced" and one.target.recording in leaving:
                one.binding = Binding(one.binding.edit, one.target, "absent")
        return list(leaving.values())

    def _look_up(self, followed: list[Followed]) -> None:
        """Fetch the recordings that have the corrections' ids, and give a target to each correction that lacks one."""
        ids = set()
        for one in followed:
            ids |= {one.target.named, one.target.recording} if one.binding.target else {one.binding.edit.id}
        recordings = named_recordings(self._blocks, ids, self._tasks)
        for recording in sorted(recordings, key=lambda recording: recording.file_stamp is None):
            self._by_id.setdefault(recording.id, recording)
        clips = NamedRows(clip for recording in self._by_id.values() for clip in recording.clips)
        for one in (one for one in followed if not one.binding.target):
            edit = one.binding.edit
            rows = clips.find(edit.id)
            one.binding = Binding(edit, present_target(edit.id, rows) if rows else None, "absent")

    def _compare_namesakes(self, followed: list[Followed]) -> None:
        asked: dict[str, list[Followed]] = defaultdict(list)
        for one in followed:
            binding, recording = one.binding, self._by_id.get(one.target.recording)
            if not recording:
                one.binding = Binding(binding.edit, binding.target, "absent")
            elif not recording.file_stamp:
                self._unreadable(one, recording, recording.clips[0]["reason"])
            elif one.target.sketch is not None and recording.has_stamp(one.target.stamp):
                one.found_in(recording, one.target)
            elif binding.replaced_by != recording.stamp:
                asked[recording.id].append(one)
        pairs = [(self._by_id[id], own) for id, own in asked.items()]
        for (recording, own), answer in zip(pairs, self._ask(pairs), strict=True):
            for number, one in enumerate(own):
                if not isinstance(answer, Rejection):
                    self._judge(one, recording, answer.likenesses[number], answer.targets[number])
                elif recording.has_stamp(one.target.stamp):
                    one.found_in(recording, one.target)
                else:
                    self._unreadable(one, recording, answer.reason)

    def _unreadable(self, one: Followed, recording: Recording, reason: str) -> None:
        """The row is rejected in any case, so its corrections can go by its id."""
        one.binding = Binding(one.binding.edit, one.target, "unread" if reason == READ_ERROR else "absent")
        one.recording = recording

    def _judge(self, one: Followed, recording: Recording, likeness: Likeness, probed: Target) -> None:
        target, earlier_state = one.target, one.binding.state
        assert probed.length_s is not None
        growth_s = 0.0
        if target.length_s is not None:
            growth_s = probed.length_s - target.length_s
        elif target.audio_hash and target.last_end_s:
            growth_s = recording.last_end_s - target.last_end_s
        has_same_length = abs(growth_s) <= _RECODED_S
        # Without a hash, no run could decode it before, and its name and length are all there is to go by.
        sounds_alike = likeness == "same" if target.audio_hash else has_same_length
        is_same = sounds_alike and (has_same_length or self._splits)
        if is_same or recording.has_stamp(target.stamp):
            one.found_in(recording, probed)
            return
        is_in_place = (recording.ref.location, recording.ref.member) == (target.audio, target.audio_member)
        if is_in_place or earlier_state == "replaced":
            one.binding = Binding(one.binding.edit, target, "replaced", recording.stamp)
        else:
            one.binding = Binding(one.binding.edit, target, "absent")
        if self._splits:
            is_same_folder = _folder_name(recording.ref.location) == _folder_name(target.audio or "")
            may_be_edited = is_same_folder and not has_same_length
        elif target.sketch is None:
            may_be_edited = is_in_place and growth_s < -_RECODED_S
        else:
            may_be_edited = likeness != "other"
        was_set_aside = earlier_state == "replaced" or (earlier_state == "absent" and not is_in_place)
        one.would_be_lost = may_be_edited and not was_set_aside

    def _search(self, missing: list[Followed], found: list[Followed]) -> None:
        """A copy is a clip of its own: a correction moves only to a recording that is new, or changed."""
        targets = [one.target for one in missing]
        recordings, twins = unpublished_recordings(
            self._blocks, self._out, self._info, targets, self._splits, self._tasks
        )
        owners = {one.recording.place: one.target.recording for one in found if one.recording}
        dropped = {one.recording.place for one in found if one.recording and one.binding.edit.field == "drop"}
        recordings = [recording for recording in recordings if self._splits or recording.place not in dropped]
        pairs = list(self._of_fitting_length(recordings, missing))
        hits: dict[int, list[tuple[Recording, Target]]] = defaultdict(list)
        for (recording, own), answer in zip(pairs, self._ask(pairs), strict=True):
            for number, one in enumerate(own):
                is_same = isinstance(answer, Probed) and answer.likenesses[number] == "same"
                is_twin = recording.id != one.target.recording and (recording.id, one.target.audio_hash) in twins
                if isinstance(answer, Probed) and is_same and not is_twin:
                    hits[id(one)].append((recording, answer.targets[number]))
        for one in missing:
            former = one.target.recording
            if own_hits := hits[id(one)]:
                # Two copies that are renamed together each keep their own corrections.
                recording, target = min(own_hits, key=lambda hit: owners.get(hit[0].place, former) != former)
                owners.setdefault(recording.place, former)
                one.found_in(recording, target)

    def _search_edited(self, gone: list[Followed], found: list[Followed]) -> None:
        """Sounds that have left in this run may be in a file that is renamed, and converted or edited as well."""
        taken = {one.recording.place for one in found if one.recording and not self._splits}
        recordings = other_recordings(self._blocks, self._out, self._info, self._tasks)
        new = self._with_lengths([recording for recording in recordings if recording.place not in taken])
        self._suspect_lookalikes([one for one in gone if one.target.sketch is None], new)

        by_former: dict[str, list[Followed]] = defaultdict(list)
        for one in gone:
            if one.target.sketch:
                by_former[one.target.recording].append(one)
        most = _SOUGHT_RECORDINGS if self._splits else _SOUGHT_CLIPS
        heard_in = self._listen_for(list(by_former.values()), new, most) if by_former else {}
        self._follow_into([(recording, by_former[former]) for former, recording in heard_in.items()])
        if heard_in and len(by_former) > most:  # not every pair was compared, and files are edited in batches
            for one in gone:
                one.would_be_lost |= not one.recording

    def _follow_into(self, pairs: list[tuple[Recording, list[Followed]]]) -> None:
        """Each recording holds some of these corrections' sound. Any that is not whole and in its place is lost."""
        for (recording, own), answer in zip(pairs, self._ask(pairs), strict=True):
            for number, one in enumerate(own):
                one.would_be_lost, one.suspect = True, recording.id
                if isinstance(answer, Probed) and answer.likenesses[number] == "same":
                    has_same_length = abs(answer.length_s - _length_s(one)) <= _RECODED_S
                    if has_same_length or self._splits:
                        one.found_in(recording, answer.targets[number])

    def _listen_for(
        self, formers: list[list[Followed]], new: list[tuple[Recording, float]], most: int
    ) -> dict[str, Recording]:
        """By a former recording's id: of the new ones that hold some of its sound, the nearest in length."""
        lengths_s = np.array([_length_s(own[0]) for own in formers])
        witnesses = [_witnesses(own) for own in formers]
        pairs = []
        for recording, length_s in new:
            nearest = np.argsort(abs(lengths_s - length_s), kind="stable")[:most]
            pairs.append((recording, [one for number in nearest for one in witnesses[number]]))
        hits = []
        for (recording, own), answer in zip(pairs, self._ask(pairs, anywhere=True), strict=True):
            for number, one in enumerate(own):
                if isinstance(answer, Probed) and answer.likenesses[number] != "other":
                    hits.append((abs(answer.length_s - _length_s(one)), one.target.recording, recording))
        hits.sort(key=lambda hit: hit[0], reverse=True)
        return {former: recording for _, former, recording in hits}

    def _suspect_lookalikes(self, gone: list[Followed], new: list[tuple[Recording, float]]) -> None:
        """No run has sketched these sounds, so their lengths and texts are all there is to go by."""
        if not (gone and new and self._info):
            return
        published = published_rows(self._out, self._info, {one.target.recording for one in gone}, self._tasks)
        lengths_s = np.array([length_s for _, length_s in new])
        last_ends_s = np.array([recording.last_end_s for recording, _ in new])
        for one in gone:
            growths_s = (last_ends_s if one.target.length_s is None else lengths_s) - _length_s(one)
            texts = {row["text"] for row in published.find(one.target.recording)} - {None, ""}
            for number in np.flatnonzero(abs(growths_s) <= _RECODED_S):
                recording, length_s = new[number]
                is_alike = length_s >= _TELLING_LENGTH_S or recording.clips[0].get("text") in texts
                if is_alike and recording.id != one.target.recording:
                    one.would_be_lost, one.suspect = True, recording.id

    def _suspect_renames(self, gone: list[Followed]) -> None:
        """An earlier release kept nothing of a dropped clip's sound, so any new recording may be that clip."""
        drops = [one for one in gone if one.binding.edit.field == "drop" and one.binding.edit.value == "yes"]
        blind = [one for one in drops if one.target.was_kept and not one.target.audio_hash]
        if blind:
            new, _ = unpublished_recordings(self._blocks, self._out, self._info, [], True, self._tasks)
            is_suspect = any(recording.id not in self._by_id for recording in new)
            for one in blind:
                one.would_be_lost = is_suspect

    def _of_fitting_length(
        self, recordings: list[Recording], missing: list[Followed]
    ) -> Iterator[tuple[Recording, list[Followed]]]:
        of_any_length = [one for one in missing if one.target.length_s is None]
        by_length = sorted((one for one in missing if one.target.length_s is not None), key=_length_s)
        for recording, length_s in self._with_lengths(recordings):
            first = bisect.bisect_left(by_length, length_s - _RECODED_S, key=_length_s)
            last = bisect.bisect_right(by_length, length_s + _RECODED_S, key=_length_s)
            near = [
                one for one in by_length[first:last] if abs(_length_s(one) - length_s) <= length_slack_s(one.target)
            ]
            if near or of_any_length:
                yield recording, near + of_any_length

    def _with_lengths(self, recordings: list[Recording]) -> list[tuple[Recording, float]]:
        """Those that can be read."""
        if self._splits:
            answers = self._ask([(recording, []) for recording in recordings])
            lengths_s = [answer.length_s if isinstance(answer, Probed) else None for answer in answers]
        else:
            lengths_s = [recording.clips[0]["duration_s"] for recording in recordings]
        pairs = zip(recordings, lengths_s, strict=True)
        return [(recording, length_s) for recording, length_s in pairs if length_s is not None]

    def _ask(
        self, pairs: Sequence[tuple[Recording, list[Followed]]], anywhere: bool = False
    ) -> list[Probed | Rejection]:
        questions = [
            Question(recording.ref, recording.file_stamp or "", [one.target for one in own], anywhere)
            for recording, own in pairs
        ]
        return self._probe(questions)


def _witnesses(own: list[Followed]) -> list[Followed]:
    """A few of a recording's corrections to know it by: those with the longest sketches."""
    distinct = {one.target.sketch or b"": one for one in own}
    return [distinct[sketch] for sketch in sorted(distinct, key=len, reverse=True)[:_WITNESSES]]


def _folder_name(location: str) -> str:
    return posixpath.basename(posixpath.dirname(location))


def _length_s(one: Followed) -> float:
    return one.target.length_s or one.target.last_end_s or 0.0
