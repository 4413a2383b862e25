"""A run's corrections: bind each to its sound, find that sound, change the clips, and say what did not fit."""

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.nearest import nearest
from ttsray.core.rows import AUDIO_REF_COLUMNS, VOICE
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted
from ttsray.plan.corrections.apply import BlockFixes, Reached, apply
from ttsray.plan.corrections.binding import bind
from ttsray.plan.corrections.follow import Followed, Follower, Probe
from ttsray.plan.corrections.merges import implied_merges
from ttsray.plan.corrections.recordings import Recording
from ttsray.plan.corrections.recut import Fix
from ttsray.plan.ids import LACKS_TEXT, with_suffix
from ttsray.recipes.graph import Graph
from ttsray.sources.corpus import ChangeRows
from ttsray.steps.segmenter import Segmenter
from ttsray.store.corrections.bindings import Binding, Target, read_bindings
from ttsray.store.corrections.file import Edit, corrections_files, read_edits
from ttsray.store.corrections.sheet import NEW_AUDIO, TIMES
from ttsray.store.workspace import Workspace

_LISTED = 10


class CorrectedClips(NamedTuple):
    blocks: list[str]
    clips: int
    bindings: list[Binding]
    has_new_ids: bool
    notes: list[str]
    refusal: str | None
    """Set if publishing would lose a correction."""


class Corrections:
    def __init__(self, out: str, named: str | None) -> None:
        """``named`` is a file that goes on top of the dataset's own."""
        if named and not storage.stat(named):
            raise UsageError(f"There is no corrections file at {named}. To go without, leave an empty one there.")
        self._files = corrections_files(out, named)
        self.edits = read_edits(self._files)
        self.merges = {label: edit.value for edit in self.edits if (label := edit.merged_label)}
        self._earlier: list[Binding] = []
        self._bindings: list[Binding] = []
        self._implied: list[Binding] = []

    @property
    def before_locating(self) -> ChangeRows | None:
        """Rows without a text are looked for too, if a correction may give them one."""
        return _with_textless if any(edit.field == "text" for edit in self.edits) else None

    @property
    def voice_names(self) -> dict[str, str]:
        """The name for later clips of each voice whose clips the user has all named alike."""
        return {binding.edit.merged_label or "": binding.edit.value for binding in self._implied}

    def bind(self, graph: Graph, workspace: Workspace, tasks: Tasks) -> list[Target]:
        """Returns the sounds that the corrections are known to be for."""
        self._earlier = read_bindings(workspace.out, workspace.last) if self.edits else []
        self._bindings = bind(self.edits, self._earlier, workspace.out, workspace.last, tasks)
        if workspace.last and VOICE in graph.segmenter.part(Segmenter).annotations().names:
            self._implied = implied_merges(self.edits, self._earlier, workspace.out, workspace.last)
        return [binding.target for binding in self._bindings if binding.target]

    def lay_over(
        self, blocks: list[str], graph: Graph, workspace: Workspace, probe: Probe, tasks: Tasks
    ) -> CorrectedClips:
        follower = Follower(blocks, graph.splits, workspace.out, workspace.last, probe, tasks)
        followed = follower.follow(self._bindings)
        taken = {id for one in followed if one.binding.target for id in (one.target.named, one.target.recording)}
        new_ids = {recording.place: _new_id(recording, taken) for recording in follower.free_ids(followed)}
        work = [BlockFixes(block, defaultdict(list), {}, set()) for block in blocks]
        for (block, number), new_id in new_ids.items():
            work[block].new_ids[number] = new_id
        merges = {}
        for number, one in enumerate(followed):
            edit = one.binding.edit
            if edit.merged_label and "speaker" not in graph.made_labels:
                merges[edit.merged_label] = self._fix(number, edit, Target("", ""))
            elif one.recording:
                block, row = one.recording.place
                work[block].fixes[row].append(self._fix(number, edit, one.target))
                work[block].unread.update([row] if one.binding.state == "unread" else [])

        each = functools.partial(apply, tasks.scratch, graph, merges)
        results = list(tasks.map(each, work))
        tasks.scratch.drop(blocks)
        reached: Reached = defaultdict(list)
        for _, _, own in results:
            for number, clips in own.items():
                reached[number] += clips
        earlier = {binding.edit: binding for binding in self._earlier}
        bindings = [_to_store(one, reached[number], new_ids, earlier) for number, one in enumerate(followed)]

        blocks = [block for block, _, _ in results]
        unknown = [one.binding.edit for one in followed if not (one.binding.target or one.binding.edit.merged_label)]
        unknown += [fix.edit for fix in merges.values() if not reached[fix.number]]
        notes = [*self._unknown_lines(unknown, blocks, tasks), *self._unapplied_lines(followed, graph.splits)]
        count = sum(clips for _, clips, _ in results)
        return CorrectedClips(blocks, count, bindings + self._implied, bool(new_ids), notes, self._refusal(followed))

    def _fix(self, number: int, edit: Edit, target: Target) -> Fix:
        file = self.edits[edit].file
        return Fix(number, edit, target, file, self._files.index(file))

    def _unknown_lines(self, edits: Sequence[Edit], blocks: list[str], tasks: Tasks) -> list[str]:
        if not edits:
            return []
        shown = list(dict.fromkeys(edit.id for edit in edits))[:_LISTED]
        found = list(tasks.map(functools.partial(_nearest, tasks.scratch, shown), blocks))
        hints = {}
        for id in shown:
            best = min((own[id] for own in found if id in own), default=None)
            hints[id] = f" (nearest: {best[1]!r})" if best else ""
        return self._listed("Warning: no row has {ids} of {file}:", edits, hints)

    def _unapplied_lines(self, followed: Sequence[Followed], splits: bool) -> list[str]:
        bound = [one for one in followed if one.binding.target and not one.would_be_lost]
        replaced = [one.binding.edit for one in bound if one.binding.state == "replaced"]
        absent = [one.binding.edit for one in bound if one.binding.state == "absent" and not one.recording]
        uncut = [one.binding.edit for one in bound if splits and one.binding.edit.field in TIMES and not one.target.cut]
        return [
            *self._listed(
                "Warning: set aside the corrections of {ids} in {file}, since they were made for audio that has been "
                f"replaced. To apply a line to the new audio, write yes in a column {NEW_AUDIO}:",
                replaced,
            ),
            *self._listed("Warning: set aside the corrections of {ids} in {file}, since their audio is gone:", absent),
            *self._listed("Warning: start_s and end_s move no whole recording, as for {ids} in {file}:", uncut),
        ]

    def _refusal(self, followed: Sequence[Followed]) -> str | None:
        lost = [one.binding.edit for one in followed if one.would_be_lost]
        heading = (
            "The corrections of {ids} in {file} would be lost, since their audio has been trimmed, edited or renamed:"
        )
        advice = (
            "The dataset is unchanged. Put the earlier audio back, or delete these lines and review those clips again. "
            f"If a line is right for the new audio, give it the new clip's id or, if the id is the same, write yes "
            f"in a column {NEW_AUDIO}."
        )
        hints = {one.binding.edit.id: f" (now in {one.suspect[:80]!r})" for one in followed if one.suspect}
        return "\n".join([*self._listed(heading, lost, hints), advice]) if lost else None

    def _listed(self, heading: str, edits: Sequence[Edit], hints: dict[str, str] | None = None) -> list[str]:
        by_file: dict[str, dict[str, int]] = defaultdict(dict)
        for edit in edits:
            file, line = self.edits[edit]
            by_file[file][edit.id] = line
        lines = []
        for file, line_of in by_file.items():
            lines.append(heading.format(ids=counted(len(line_of), "id"), file=file))
            for id, line in list(line_of.items())[:_LISTED]:
                lines.append(f"  line {line}: {id[:80]!r}{(hints or {}).get(id, '')}")
        return lines


def _with_textless(rows: pa.Table) -> pa.Table:
    is_textless = pc.equal(rows["reason"], "empty_text").fill_null(False)
    cleared = {name: pc.if_else(is_textless, None, rows[name]) for name in ("reason", "detail")}
    return with_columns(rows, **cleared, **{LACKS_TEXT: pc.if_else(is_textless, rows["detail"].fill_null(""), None)})


def _new_id(recording: Recording, taken: Collection[str]) -> str:
    place = {name: [cell] for name, cell in zip(AUDIO_REF_COLUMNS, recording.ref, strict=True)}
    new_id = recording.id
    while new_id in taken:
        new_id = with_suffix(pa.table(place | {"id": [new_id]}))[0].as_py()
    return new_id


def _to_store(
    one: Followed,
    reached: list[tuple[str, str | None]],
    new_ids: dict[tuple[int, int], str],
    earlier: dict[Edit, Binding],
) -> Binding:
    binding = one.binding
    if binding.state == "unread":  # the published rows stay, with the corrections that they have
        return earlier.get(binding.edit, binding)
    if one.recording and one.recording.place in new_ids:
        binding = binding._replace(target=one.target._replace(recording=new_ids[one.recording.place]))
    return binding._replace(clips=tuple(id for id, _ in reached), originals=tuple(label for _, label in reached))


def _nearest(scratch: Scratch, typed: list[str], block: str) -> dict[str, tuple[int, str]]:
    return nearest(typed, scratch.get(block, ["id", "recording"]).columns)
