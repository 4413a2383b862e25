"""Merges that no line states: the user has given one name to every clip of a voice, as in merging by hand."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ttsray.core.rows import VOICE
from ttsray.store.corrections.bindings import Binding
from ttsray.store.corrections.file import MERGE, Edit
from ttsray.store.corrections.published import read_published
from ttsray.store.dataset import DatasetInfo


def implied_merges(edits: Collection[Edit], earlier: Sequence[Binding], out: str, info: DatasetInfo) -> list[Binding]:
    """Such a merge lasts while any line that implied it is unchanged, and no line merges that voice itself."""
    speakers = {edit.id: edit.value for edit in edits if edit.field == "speaker"}
    merges = {binding.edit.merged_label: binding for binding in earlier if binding.is_implied_by(speakers)}
    seen = {binding.edit for binding in earlier}
    if any(edit.field == "speaker" and edit not in seen for edit in edits):
        for voice, (name, clips) in _named_voices(speakers, out, info).items():
            merges[voice] = Binding(Edit(MERGE + voice, "speaker", name), None, "implied", clips=tuple(sorted(clips)))
    stated = {edit.merged_label for edit in edits}
    return [merges[voice] for voice in sorted(merges.keys() - stated, key=str)]


def _named_voices(speakers: dict[str, str], out: str, info: DatasetInfo) -> dict[str, tuple[str, list[str]]]:
    """The voices whose published clips are all given one name, with that name and those clips."""
    names, clips = defaultdict(set), defaultdict(list)
    for shard in info.shards:
        rows = read_published(out, shard, [VOICE])
        for voice, id in zip(rows[VOICE].to_pylist(), rows["id"].to_pylist(), strict=True):
            names[voice].add(speakers.get(id))
            if id in speakers:
                clips[voice].append(id)
    named_alike = [voice for voice in clips if voice and len(names[voice]) == 1]
    return {voice: (speakers[clips[voice][0]], clips[voice]) for voice in named_alike}
