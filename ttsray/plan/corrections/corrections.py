"""A run's corrections: bind each to its sound, find that sound, change the clips, and say what did not fit."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.nearest import nearest
from ttsray.core.rows import AUDIO_REF_COLUMNS, VOICE
from ttsray.core.scratch import Scratch
from ttsray.core.tables import equals, with_columns
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted
from ttsray.plan.corrections.apply import BlockFixes, Reached, correct_block
from ttsray.plan.corrections.binding import bind
from ttsray.plan.corrections.follow import follow
from ttsray.plan.corrections.merges import implied_merges
from ttsray.plan.corrections.recordings import Recording, RecordingLookup
from ttsray.plan.corrections.recut import Fix
from ttsray.plan.corrections.search import Followed, Probe, Search
from ttsray.plan.ids import LACKS_TEXT, with_suffix
from ttsray.recipes.graph import Graph
from ttsray.sources.corpus import ChangeRows
from ttsray.steps.segmenter import Segmenter
from ttsray.store.corrections.bindings import Binding, Target, read_bindings
from ttsray.store.corrections.file import Edit, corrections_files, read_edits
from ttsray.store.corrections.sheet import NEW_AUDIO, TIMES
from ttsray.store.workspace import Workspace

_LISTED = 10

_NewIds = dict[tuple[int, int], str]
"""By the place of a recording."""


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

    def apply(
        self, blocks: list[str], graph: Graph, workspace: Workspace, probe: Probe, tasks: Tasks
    ) -> CorrectedClips:
        """The corrected blocks take the place of the given ones."""
        search = Search(RecordingLookup(blocks, workspace.out, workspace.last, tasks), graph.splits, probe)
        followed, to_rename = follow(self._bindings, search)
        new_ids = _new_ids(to_rename, followed)
        merges = {} if "speaker" in graph.made_labels else self._merges_of_labels(followed)
        correct = functools.partial(correct_block, tasks.scratch, graph, merges)
        results = list(tasks.map(correct, self._by_block(blocks, followed, new_ids)))
        tasks.scratch.drop(blocks)
        corrected = [result.block for result in results]

        reached: Reached = defaultdict(list)
        for result in results:
            for number, clips in result.reached.items():
                reached[number] += clips
        earlier = {binding.edit: binding for binding in self._earlier}
        bindings = [_to_store(each, reached[number], new_ids, earlier) for number, each in enumerate(followed)]

        unknown = [each.edit for each in followed if not (each.has_target or each.edit.merged_label)]
        unknown += [fix.edit for fix in merges.values() if not reached[fix.number]]
        return CorrectedClips(
            blocks=corrected,
            clips=sum(result.clips for result in results),
            bindings=bindings + self._implied,
            has_new_ids=bool(new_ids),
            notes=[*self._unknown_lines(unknown, corrected, tasks), *self._unapplied_lines(followed, graph.splits)],
            refusal=self._refusal(followed),
        )

    def _merges_of_labels(self, followed: Sequence[Followed]) -> dict[str, Fix]:
        """By the speaker that is merged into another."""
        merges = {}
        for number, correction in enumerate(followed):
            if label := correction.edit.merged_label:
                merges[label] = self._fix(number, correction.edit, Target("", ""))
        return merges

    def _by_block(self, blocks: list[str], followed: Sequence[Followed], new_ids: _NewIds) -> list[BlockFixes]:
        work = [BlockFixes(block, defaultdict(list), {}, set()) for block in blocks]
        for (block, row), new_id in new_ids.items():
            work[block].new_ids[row] = new_id
        for number, correction in enumerate(followed):
            if correction.recording:
                block, row = correction.recording.place
                work[block].fixes[row].append(self._fix(number, correction.edit, correction.target))
                if correction.state == "unread":
                    work[block].unread.add(row)
        return work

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
        bound = [each for each in followed if each.has_target and not each.would_be_lost]
        replaced = [each.edit for each in bound if each.state == "replaced"]
        absent = [each.edit for each in bound if each.state == "absent" and not each.recording]
        uncut = [each.edit for each in bound if splits and each.edit.field in TIMES and not each.target.cut]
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
        lost = [each.edit for each in followed if each.would_be_lost]
        if not lost:
            return None
        heading = (
            "The corrections of {ids} in {file} would be lost, since their audio has been trimmed, edited or renamed:"
        )
        advice = (
            "The dataset is unchanged. Put the earlier audio back, or delete these lines and review those clips again. "
            f"If a line is right for the new audio, give it the new clip's id or, if the id is the same, write yes "
            f"in a column {NEW_AUDIO}."
        )
        hints = {each.edit.id: f" (now in {each.suspect[:80]!r})" for each in followed if each.suspect}
        return "\n".join([*self._listed(heading, lost, hints), advice])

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
    is_textless = equals(rows["reason"], "empty_text")
    cleared = {name: pc.if_else(is_textless, None, rows[name]) for name in ("reason", "detail")}
    return with_columns(rows, **cleared, **{LACKS_TEXT: pc.if_else(is_textless, rows["detail"].fill_null(""), None)})


def _new_ids(recordings: Sequence[Recording], followed: Sequence[Followed]) -> _NewIds:
    """Ids by which no correction names a sound."""
    taken = set()
    for correction in followed:
        if correction.has_target:
            taken |= {correction.target.named, correction.target.recording}
    new_ids = {}
    for recording in recordings:
        place = {name: [cell] for name, cell in zip(AUDIO_REF_COLUMNS, recording.ref, strict=True)}
        new_id = recording.id
        while new_id in taken:
            new_id = with_suffix(pa.table(place | {"id": [new_id]}))[0].as_py()
        new_ids[recording.place] = new_id
    return new_ids


def _to_store(
    correction: Followed, reached: list[tuple[str, str | None]], new_ids: _NewIds, earlier: dict[Edit, Binding]
) -> Binding:
    binding = correction.binding
    if binding.state == "unread":  # the published rows stay, with the corrections that they have
        return earlier.get(binding.edit, binding)
    if correction.recording and correction.recording.place in new_ids:
        binding = binding._replace(target=correction.target._replace(recording=new_ids[correction.recording.place]))
    return binding._replace(clips=tuple(id for id, _ in reached), originals=tuple(label for _, label in reached))


def _nearest(scratch: Scratch, typed: list[str], block: str) -> dict[str, tuple[int, str]]:
    return nearest(typed, scratch.get(block, ["id", "recording"]).columns)
