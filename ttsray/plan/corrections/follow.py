"""Find each correction's sound among this run's recordings: under its id, or else anywhere, by its samples."""

import bisect
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    unpublished_recordings,
)
from ttsray.store.corrections.bindings import Binding, Target
from ttsray.store.corrections.published import NamedRows
from ttsray.store.dataset import DatasetInfo

_RECODED_S = 0.25  # a codec changes a length by less


class Question(NamedTuple):
    """Whether a recording holds these sounds."""

    ref: AudioRef
    file_stamp: str
    targets: list[Target]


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

    @property
    def target(self) -> Target:
        assert self.binding.target
        return self.binding.target

    def found_in(self, recording: Recording, target: Target) -> None:
        target = target._replace(audio=recording.ref.location, audio_member=recording.ref.member)
        target = target._replace(recording=recording.id, source=recording.clips[0]["source"])
        self.binding = Binding(self.binding.edit, target._replace(stamp=recording.stamp), "applied")
        self.recording, self.would_be_lost = recording, False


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
        self._suspect_renames([one for one in applied_so_far if one.binding.target and one.binding.state == "absent"])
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

    def _suspect_renames(self, gone: list[Followed]) -> None:
        """An earlier release kept nothing of a dropped clip's sound, so any new recording may be that clip."""
        drops = [one for one in gone if one.binding.edit.field == "drop" and not one.recording]
        drops = [one for one in drops if one.binding.edit.value == "yes"]
        blind = [one for one in drops if one.target.was_kept and not one.target.audio_hash]
        if blind:
            new, _ = unpublished_recordings(self._blocks, self._out, self._info, [], True, self._tasks)
            is_suspect = any(recording.id not in self._by_id for recording in new)
            for one in blind:
                one.would_be_lost = is_suspect

    def _of_fitting_length(
        self, recordings: list[Recording], missing: list[Followed]
    ) -> Iterator[tuple[Recording, list[Followed]]]:
        if self._splits:
            answers = self._ask([(recording, []) for recording in recordings])
            lengths_s = [answer.length_s if isinstance(answer, Probed) else None for answer in answers]
        else:
            lengths_s = [recording.clips[0]["duration_s"] for recording in recordings]
        of_any_length = [one for one in missing if one.target.length_s is None]
        by_length = sorted((one for one in missing if one.target.length_s is not None), key=_length_s)
        for recording, length_s in zip(recordings, lengths_s, strict=True):
            if length_s is None:
                continue
            first = bisect.bisect_left(by_length, length_s - _RECODED_S, key=_length_s)
            last = bisect.bisect_right(by_length, length_s + _RECODED_S, key=_length_s)
            near = [
                one for one in by_length[first:last] if abs(_length_s(one) - length_s) <= length_slack_s(one.target)
            ]
            if near or of_any_length:
                yield recording, near + of_any_length

    def _ask(self, pairs: Sequence[tuple[Recording, list[Followed]]]) -> list[Probed | Rejection]:
        return self._probe(
            [
                Question(recording.ref, recording.file_stamp or "", [one.target for one in own])
                for recording, own in pairs
            ]
        )


def _folder_name(location: str) -> str:
    return posixpath.basename(posixpath.dirname(location))


def _length_s(one: Followed) -> float:
    return one.target.length_s or 0.0
