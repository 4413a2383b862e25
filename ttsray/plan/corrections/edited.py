"""Tell whether a corrected sound that has left in this run is still there, in a file that is renamed and edited.

Such a file would be published as a new one, without its corrections. So they are marked ``would_be_lost``.
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from ttsray.plan.corrections.recordings import Recording
from ttsray.plan.corrections.search import RECODED_S, Candidates, Compared, Followed, Search

_TELLING_LENGTH_S = 30  # two shorter recordings are often as long by chance
# Each new recording is searched for the sounds of this many that have left, so the work grows with the new audio alone.
_SOUGHT_CLIPS, _SOUGHT_RECORDINGS = 64, 4
_SKETCHES_PER_RECORDING = 4

_NewRecordings = list[tuple[Recording, float]]
"""Each with its length in seconds."""


def look_for_edited(
    gone: list[Followed], taken: Collection[tuple[int, int]], named_ids: Collection[str], search: Search
) -> None:
    """``taken`` are the places of the recordings that have corrections, and ``named_ids`` the ids on any line."""
    _suspect_any_new_recording(gone, named_ids, search)
    hashed = [correction for correction in gone if correction.target.audio_hash]
    if not hashed:
        return
    recordings = search.recordings.new_or_of_other_length()
    if not search.splits:
        recordings = [recording for recording in recordings if recording.place not in taken]
    new = search.with_lengths(recordings)
    _suspect_by_length([correction for correction in hashed if correction.target.sketch is None], new, search)
    _find_by_sketch(hashed, new, search)


def _suspect_any_new_recording(gone: list[Followed], named_ids: Collection[str], search: Search) -> None:
    """An earlier release kept nothing of a dropped clip's sound, so any new recording may be that clip."""
    untraceable = []
    for correction in gone:
        is_drop = (correction.edit.field, correction.edit.value) == ("drop", "yes")
        lacks_hash = correction.target.was_kept and not correction.target.audio_hash
        if correction.state == "absent" and is_drop and lacks_hash:
            untraceable.append(correction)
    if untraceable:
        any_new = any(recording.id not in named_ids for recording in search.recordings.unpublished().recordings)
        for correction in untraceable:
            correction.would_be_lost = any_new


def _suspect_by_length(gone: list[Followed], new: _NewRecordings, search: Search) -> None:
    """No run has sketched these sounds, so their lengths and texts are all there is to go by."""
    if not (gone and new):
        return
    published = search.recordings.published_rows({correction.target.recording for correction in gone})
    lengths_s = np.array([length_s for _, length_s in new])
    last_ends_s = np.array([recording.last_end_s for recording, _ in new])
    for correction in gone:
        former_id = correction.target.recording
        growths_s = (last_ends_s if correction.target.length_s is None else lengths_s) - correction.length_s
        texts = {row["text"] for row in published.find(former_id)} - {None, ""}
        for number in np.flatnonzero(abs(growths_s) <= RECODED_S):
            recording, length_s = new[number]
            is_alike = length_s >= _TELLING_LENGTH_S or recording.clips[0].get("text") in texts
            if is_alike and recording.id != former_id:
                correction.lost_in(recording)


def _find_by_sketch(gone: list[Followed], new: _NewRecordings, search: Search) -> None:
    by_former_id: dict[str, list[Followed]] = defaultdict(list)
    for correction in gone:
        if correction.target.sketch:
            by_former_id[correction.target.recording].append(correction)
    if not by_former_id:
        return
    most = _SOUGHT_RECORDINGS if search.splits else _SOUGHT_CLIPS
    successors = _successors(_nearest_in_length(list(by_former_id.values()), new, most), search)

    # A correction goes along only if its sound is whole, and in its place.
    candidates = [(recording, by_former_id[former_id]) for former_id, recording in successors.items()]
    for recording, correction, answer in search.compare(candidates):
        correction.lost_in(recording)
        if isinstance(answer, Compared) and answer.likeness == "same":
            has_same_length = abs(answer.length_s - correction.length_s) <= RECODED_S
            if has_same_length or search.splits:
                correction.found_in(recording, answer.target)

    if successors and len(by_former_id) > most:  # not every pair was compared, and files are edited in batches
        for correction in gone:
            correction.would_be_lost |= not correction.recording


def _nearest_in_length(former: list[list[Followed]], new: _NewRecordings, most: int) -> Candidates:
    """``former`` has the corrections of each recording that has left. A new one is searched for ``most`` of those."""
    lengths_s = np.array([corrections[0].length_s for corrections in former])
    sought = list(map(_with_longest_sketches, former))
    candidates = []
    for recording, length_s in new:
        nearest = np.argsort(abs(lengths_s - length_s), kind="stable")[:most]
        candidates.append((recording, [correction for number in nearest for correction in sought[number]]))
    return candidates


def _with_longest_sketches(corrections: list[Followed]) -> list[Followed]:
    by_sketch = {correction.target.sketch or b"": correction for correction in corrections}
    longest = sorted(by_sketch, key=len, reverse=True)[:_SKETCHES_PER_RECORDING]
    return [by_sketch[sketch] for sketch in longest]


def _successors(candidates: Candidates, search: Search) -> dict[str, Recording]:
    """By a former recording's id: of the new ones that hold some of its sound, the nearest in length."""
    hits = []
    for recording, correction, answer in search.compare(candidates, anywhere=True):
        if isinstance(answer, Compared) and answer.likeness != "other":
            hits.append((abs(answer.length_s - correction.length_s), correction.target.recording, recording))
    hits.sort(key=lambda hit: hit[0], reverse=True)  # the nearest comes last, and so wins
    return {former_id: recording for _, former_id, recording in hits}
