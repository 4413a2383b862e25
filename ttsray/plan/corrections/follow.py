"""Find each correction's sound among this run's recordings: under its id, or else anywhere, by its samples."""

import bisect
import operator
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.plan.corrections.binding import present_target
from ttsray.plan.corrections.edited import look_for_edited
from ttsray.plan.corrections.recordings import Recording, length_slack_s
from ttsray.plan.corrections.search import RECODED_S, Candidates, Compared, Followed, Search
from ttsray.store.corrections.bindings import Binding, Target
from ttsray.store.corrections.published import NamedRows


def follow(bindings: Sequence[Binding], search: Search) -> tuple[list[Followed], list[Recording]]:
    """Also returns the recordings that must give up their ids, since corrections name other sound by those."""
    everything = [Followed(binding) for binding in bindings]
    of_clips = [correction for correction in everything if not correction.edit.merged_label]
    applied_before = [correction for correction in of_clips if correction.state == "applied"]
    by_id = _named_recordings(of_clips, search)
    _bind_to_present(of_clips, by_id)

    bound = [correction for correction in of_clips if correction.has_target]
    _find_by_id(bound, by_id, search)
    _find_by_samples(bound, search)
    gone = [correction for correction in applied_before if correction.has_target and not correction.recording]
    taken = {correction.recording.place for correction in bound if correction.recording}
    look_for_edited(gone, taken, by_id.keys(), search)
    return everything, _free_ids(bound, by_id)


def _named_recordings(corrections: list[Followed], search: Search) -> dict[str, Recording]:
    """Where rows share an id, that which has audio."""
    ids = set()
    for correction in corrections:
        if correction.has_target:
            ids |= {correction.target.named, correction.target.recording}
        else:
            ids.add(correction.edit.id)
    by_id: dict[str, Recording] = {}
    for recording in sorted(search.recordings.named(ids), key=lambda recording: recording.file_stamp is None):
        by_id.setdefault(recording.id, recording)
    return by_id


def _bind_to_present(corrections: list[Followed], by_id: dict[str, Recording]) -> None:
    """A correction that has no target yet is for the sound that its id has now."""
    clips = NamedRows(clip for recording in by_id.values() for clip in recording.clips)
    for correction in corrections:
        if not correction.has_target:
            rows = clips.find(correction.edit.id)
            target = present_target(correction.edit.id, rows) if rows else None
            correction.binding = Binding(correction.edit, target, "absent")


def _find_by_id(corrections: list[Followed], by_id: dict[str, Recording], search: Search) -> None:
    """A recording is decoded only if it has changed since it was last compared."""
    to_compare: dict[str, list[Followed]] = defaultdict(list)
    for correction in corrections:
        target = correction.target
        recording = by_id.get(target.recording)
        if not recording:
            correction.not_applied("absent")
        elif not recording.file_stamp:
            _note_unreadable(correction, recording, recording.clips[0]["reason"])
        elif target.sketch is not None and recording.has_stamp(target.stamp):
            correction.found_in(recording, target)
        elif correction.binding.replaced_by != recording.stamp:
            to_compare[recording.id].append(correction)

    for recording, correction, answer in search.compare([(by_id[id], own) for id, own in to_compare.items()]):
        if isinstance(answer, Compared):
            _judge(correction, recording, answer, search.splits)
        elif recording.has_stamp(correction.target.stamp):
            correction.found_in(recording, correction.target)
        else:
            _note_unreadable(correction, recording, answer.reason)


def _note_unreadable(correction: Followed, recording: Recording, reason: str) -> None:
    """The row is rejected in any case, so its corrections can go by its id."""
    correction.not_applied("unread" if reason == READ_ERROR else "absent")
    correction.recording = recording


def _judge(correction: Followed, recording: Recording, compared: Compared, splits: bool) -> None:
    """Whether the recording with the correction's id is the same, an edited version, or another."""
    target, earlier_state = correction.target, correction.state
    growth_s = _growth_s(target, recording, compared.length_s)
    has_same_length = abs(growth_s) <= RECODED_S
    # Without a hash, no run could decode it before, and its name and length are all there is to go by.
    sounds_alike = compared.likeness == "same" if target.audio_hash else has_same_length
    is_same = sounds_alike and (has_same_length or splits)
    if is_same or recording.has_stamp(target.stamp):
        correction.found_in(recording, compared.target)
        return

    is_same_file = (recording.ref.location, recording.ref.member) == (target.audio, target.audio_member)
    if is_same_file or earlier_state == "replaced":
        correction.not_applied("replaced", recording.stamp)
    else:
        correction.not_applied("absent")

    if splits:
        is_same_folder = _folder_name(recording.ref.location) == _folder_name(target.audio or "")
        may_be_edited = is_same_folder and not has_same_length
    elif target.sketch is None:
        may_be_edited = is_same_file and growth_s < -RECODED_S
    else:
        may_be_edited = compared.likeness != "other"
    was_set_aside = earlier_state == "replaced" or (earlier_state == "absent" and not is_same_file)
    correction.would_be_lost = may_be_edited and not was_set_aside


def _growth_s(target: Target, recording: Recording, length_s: float) -> float:
    if target.length_s is not None:
        return length_s - target.length_s
    if target.audio_hash and target.last_end_s:
        return recording.last_end_s - target.last_end_s
    return 0.0


def _folder_name(location: str) -> str:
    return posixpath.basename(posixpath.dirname(location))


def _find_by_samples(corrections: list[Followed], search: Search) -> None:
    """A copy is a clip of its own: a correction moves only to a recording that is new, or changed."""
    missing = [each for each in corrections if each.state in ("replaced", "absent") and each.target.audio_hash]
    if not missing:
        return
    former_ids: dict[tuple[int, int], str] = {}  # by place, for the recordings that some correction has found
    dropped = set()
    for correction in corrections:
        if correction.state == "applied" and correction.recording:
            former_ids[correction.recording.place] = correction.target.recording
            if correction.edit.field == "drop" and not search.splits:
                dropped.add(correction.recording.place)

    targets = [correction.target for correction in missing]
    recordings, published_copies = search.recordings.unpublished(targets, as_long_as_wanted=not search.splits)
    recordings = [recording for recording in recordings if recording.place not in dropped]
    hits: dict[Followed, list[tuple[Recording, Target]]] = defaultdict(list)
    for recording, correction, answer in search.compare(_of_fitting_length(recordings, missing, search)):
        target = correction.target
        was_a_copy = recording.id != target.recording and (recording.id, target.audio_hash) in published_copies
        if not isinstance(answer, Rejection) and answer.likeness == "same" and not was_a_copy:
            hits[correction].append((recording, answer.target))

    for correction in missing:
        if not hits[correction]:
            continue
        # Two copies that are renamed together each keep their own corrections.
        former_id = correction.target.recording
        free = [hit for hit in hits[correction] if former_ids.get(hit[0].place, former_id) == former_id]
        recording, target = (free or hits[correction])[0]
        former_ids.setdefault(recording.place, former_id)
        correction.found_in(recording, target)


def _of_fitting_length(recordings: list[Recording], missing: list[Followed], search: Search) -> Candidates:
    length_of = operator.attrgetter("length_s")
    of_any_length = [correction for correction in missing if correction.target.length_s is None]
    by_length = sorted((correction for correction in missing if correction.target.length_s is not None), key=length_of)
    candidates = []
    for recording, length_s in search.with_lengths(recordings):
        first = bisect.bisect_left(by_length, length_s - RECODED_S, key=length_of)
        last = bisect.bisect_right(by_length, length_s + RECODED_S, key=length_of)
        near = [each for each in by_length[first:last] if abs(each.length_s - length_s) <= length_slack_s(each.target)]
        if near or of_any_length:
            candidates.append((recording, near + of_any_length))
    return candidates


def _free_ids(corrections: list[Followed], by_id: dict[str, Recording]) -> list[Recording]:
    """The recordings that have the id on a correction's line, and are not the sound that it was made for."""
    renamed = {}
    for correction in corrections:
        target = correction.target
        holder = by_id.get(target.named)
        if not holder or not holder.file_stamp:
            continue
        is_replaced_in_place = correction.state == "replaced" and target.named == target.recording
        is_found_there = correction.recording and correction.recording.place == holder.place
        if not (is_found_there or is_replaced_in_place):
            renamed[holder.id] = holder
    for correction in corrections:
        if correction.state == "replaced" and correction.target.recording in renamed:
            correction.not_applied("absent")
    return list(renamed.values())
