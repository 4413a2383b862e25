"""Say which sound each correction was made for: the one that its id had when the user saw it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ttsray.core.rows import DROPPED, PASSING, RECORDING_S
from ttsray.core.tasks import Tasks
from ttsray.plan.corrections.recordings import span_of
from ttsray.store.corrections.bindings import Binding, Target, TimeSpan
from ttsray.store.corrections.file import Edit
from ttsray.store.corrections.published import NamedRows, RowDict, published_rows
from ttsray.store.corrections.sheet import TIMES
from ttsray.store.dataset import DatasetInfo


def bind(
    edits: Collection[Edit], earlier: Sequence[Binding], out: str, info: DatasetInfo | None, tasks: Tasks
) -> list[Binding]:
    """A binding for each edit. One with no target is for whatever sound its id has in this run."""
    known = {binding.edit: binding for binding in earlier if binding.state != "implied"}
    by_id: dict[str, list[Binding]] = defaultdict(list)
    by_clip: dict[str, list[Target]] = defaultdict(list)
    for binding in earlier:
        by_id[binding.edit.id].append(binding)
        is_of_one_clip = binding.state == "applied" and len(binding.clips) == 1
        if binding.target and is_of_one_clip and binding.edit.field in ("drop", *TIMES):
            by_clip[binding.clips[0]].append(binding.target)
    new_ids = {edit.id for edit in edits if edit not in known and not edit.merged_label}
    published = published_rows(out, info, new_ids, tasks)

    def target_of(edit: Edit) -> Target | None:
        same_line = by_id[edit.id]
        if edit.merged_label or _is_for_unpublished_audio(edit, same_line):
            return None
        rows = published.find(edit.id)
        if not rows:  # the line's clip has another id by now, or is gone
            return next((other.target for other in same_line if other.target), None)
        target = _published_target(edit.id, rows, published)
        # A dropped clip has no published hash, and that of a moved clip is not of the sound that the sources give.
        for original in by_clip[rows[0]["id"]]:
            if (original.cut is None) == (target.cut is None):
                return original._replace(named=target.named, was_kept=original.was_kept or target.was_kept)
        return target

    return [known.get(edit) or Binding(edit, target_of(edit), "applied") for edit in edits]


def _is_for_unpublished_audio(edit: Edit, same_line: Sequence[Binding]) -> bool:
    """Whether the user has just marked the line as ``new_audio``, and no run has published that audio yet."""
    is_newly_marked = bool(edit.new_audio) and all(other.edit.new_audio != edit.new_audio for other in same_line)
    return is_newly_marked and not any(other.state == "replaced" for other in same_line)


def present_target(typed: str, clips: Sequence[RowDict]) -> Target:
    """For clips of the clip table. The sound is yet to be probed."""
    clip = clips[0]
    cut = span_of(clip) if clip["id"] == typed else None
    reason = clip["reason"] if cut or clip["id"] == clip["recording"] else None
    return _target(clip, cut)._replace(reason=reason, probe=span_of(clip))


def _published_target(typed: str, rows: Sequence[RowDict], published: NamedRows) -> Target:
    row = rows[0]
    is_cut = row["id"] != row["recording"]
    target = _target(row, _published_span(row) if is_cut and row["id"] == typed else None)
    if (target.cut or not is_cut) and row["reason"] not in (DROPPED, *PASSING):
        target = target._replace(reason=row["reason"])
    # A rejected clip has no hash, so a kept clip of its recording stands in.
    siblings = published.by_recording[row["recording"]]
    hashed = row if row["audio_hash"] else siblings[0]
    return target._replace(
        was_kept=row["reason"] in (None, DROPPED),
        stamp=hashed["audio_stamp"],
        length_s=row[RECORDING_S] if is_cut else row["duration_s"],
        last_end_s=max(sibling["end_s"] or 0.0 for sibling in siblings),
        probe=_published_span(hashed) if is_cut and hashed["audio_hash"] else None,
        audio_hash=hashed["audio_hash"],
    )


def _target(row: RowDict, cut: TimeSpan | None) -> Target:
    recording = row["recording"]
    name = row["id"].removeprefix(f"{recording}_") if cut else None
    return Target(recording, recording, row["audio"], row["audio_member"], row["source"], cut=cut, cut_name=name)


def _published_span(row: RowDict) -> TimeSpan | None:
    if row["start_s"] is None or row["end_s"] is None:
        return None
    return TimeSpan(row["start_s"], row["duration_s"] or round(row["end_s"] - row["start_s"], 9), row["channel"])
