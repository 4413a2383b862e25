"""Fill in the language code that steps read: from a clip's label, else from its text or the recogniser's guesses."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import LANGUAGE_CODE, LANGUAGE_GUESSES, SCRIPT
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns, with_null_columns, with_rejections
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.plan import recording_languages as recordings
from ttsray.plan import text_languages as texts
from ttsray.plan.blocks import PlannedBlock
from ttsray.plan.clips import label_clips
from ttsray.plan.inventory import Inventory
from ttsray.plan.recording_languages import CLIP_GUESSES, GIVEN_CODE, GIVEN_LABEL, STORED_GUESSES, UNKNOWN_LANGUAGE
from ttsray.plan.spec import Spec
from ttsray.plan.stored_keys import KEY_ROWS_AT_ONCE, in_groups
from ttsray.recipes.node import Node
from ttsray.steps.recogniser import Recogniser, Settled
from ttsray.store import memos
from ttsray.text.chinese import script_of
from ttsray.text.languages import codes_of

_MEMO = pa.schema(dict.fromkeys(("audio_stamp", "scope", LANGUAGE_GUESSES), pa.string()))
_SETTLED = pa.struct(dict.fromkeys(Settled._fields, pa.string()))

_Change = Callable[[pa.Table], pa.Table]


def with_given_languages(clips: pa.Table, spec: Spec) -> pa.Table:
    """The codes that the labels, the settings and a fine-tuned model give. It comes before the clips are stamped."""
    if SCRIPT in spec.carried.names:
        labels = pc.unique(clips["language"])
        scripts = pa.array(map(script_of, labels.to_pylist()), pa.string())
        clips = with_columns(clips, **{SCRIPT: scripts.take(pc.index_in(clips["language"], labels))})
    if LANGUAGE_CODE not in spec.carried.names:
        return clips
    codes = codes_of(clips["language"])
    node = spec.graph.recogniser
    if node is None:
        return with_columns(clips, **{LANGUAGE_CODE: codes})
    distinct = pc.unique(codes)
    settled = node.part(Recogniser).given_languages(node.files, distinct.to_pylist())
    given = pa.array(settled, _SETTLED).take(pc.index_in(codes, distinct))
    given_codes, faults = given.flatten()
    clips = with_columns(clips, **{LANGUAGE_CODE: given_codes})
    if not spec.graph.settles_languages:
        return clips
    # The recogniser would write such speech down in some other language, and that would become its text.
    clips = with_rejections(clips, pc.if_else(faults.is_valid(), UNKNOWN_LANGUAGE, None), faults)
    no_guesses = pa.nulls(len(clips), pa.string())
    return with_columns(clips, **{GIVEN_LABEL: clips["language"], GIVEN_CODE: given_codes, CLIP_GUESSES: no_guesses})


class LanguageFinder:
    """For the clips that ``with_given_languages`` leaves open, and those of recordings, which may belie their label."""

    def __init__(self, inventory: Inventory, numbered: list[str | None], out: str, tasks: Tasks) -> None:
        self._inventory, self._numbered, self._out, self._tasks = inventory, numbered, out, tasks
        self._is_first = True
        self._stored: list[str] = []
        """Tables in the scratch space, with the guesses of the memo and of the shards so far."""
        self._shards_read = 0
        self._scope: str | None = None
        """The fingerprint of the guesses, in a recipe that makes them."""

    def changed_blocks(self, spec: Spec, blocks: Sequence[str]) -> dict[int, str]:
        """Before each plan. Returns new blocks, by the numbers of those that they replace."""
        is_first, self._is_first = self._is_first, False
        if LANGUAGE_CODE not in spec.carried.names:
            return {}
        if spec.graph.settles_languages:
            return self._by_guesses(spec, blocks, is_first)
        return self._by_texts(spec, blocks) if is_first else {}

    def rejected_guesses(self, blocks: Sequence[PlannedBlock]) -> list[str] | None:
        """The tables that are to become the memo, or None if it is right as it is."""
        if self._scope is None:
            return None
        tables = [_MEMO.empty_table()]
        for block in blocks:
            if not block.tally.rejected:
                continue
            clips = block.read(self._tasks.scratch, ["audio_stamp", CLIP_GUESSES])
            clips = clips.filter(pc.and_(clips["reason"].is_valid(), clips[CLIP_GUESSES].is_valid()))
            scopes = pa.repeat(self._scope, len(clips))
            tables.append(pa.table([clips["audio_stamp"], scopes, clips[CLIP_GUESSES]], schema=_MEMO))
        memo = pa.concat_tables(tables)
        remembered = pa.concat_tables([_MEMO.empty_table(), *self._memo()])
        return None if memo == remembered else [self._tasks.scratch.put(memo)]

    def _by_texts(self, spec: Spec, blocks: Sequence[str]) -> dict[int, str]:
        scratch = self._tasks.scratch
        if "text" in spec.graph.makers:
            return {}
        lacks = self._tasks.map(functools.partial(texts.any_unlabelled, scratch), blocks)
        lacking = {number: blocks[number] for number, is_lacking in enumerate(lacks) if is_lacking}
        if not lacking:
            return {}
        find = functools.partial(texts.find_text_languages, scratch, list(lacking.values()))
        change = functools.partial(texts.with_text_languages, languages=self._tasks.compare(find))
        return self._changed(spec, blocks, dict.fromkeys(lacking, change))

    def _by_guesses(self, spec: Spec, blocks: Sequence[str], is_first: bool) -> dict[int, str]:
        scratch = self._tasks.scratch
        self._scope = spec.fingerprints[spec.graph.makers[LANGUAGE_GUESSES]]
        if is_first:
            for memo in self._memo():
                memo = memo.filter(pc.equal(memo["scope"], self._scope))
                self._stored.append(scratch.put(with_null_columns(memo, STORED_GUESSES)))
        self._read_new_shards()
        if not self._stored:
            return {}
        guesses = self._tasks.compare(functools.partial(recordings.find_guesses, scratch, blocks, self._stored))
        assert spec.graph.recogniser
        settle = functools.partial(_settle, scratch, spec.graph.recogniser, guesses.usual)
        changes = {number: functools.partial(settle, name) for number, name in guesses.tables.items()}
        changed = self._changed(spec, blocks, changes)
        scratch.drop(guesses.tables.values())
        return changed

    def _read_new_shards(self) -> None:
        shards, lost = self._inventory.shards, self._inventory.lost
        new = [number for number in range(self._shards_read, len(shards)) if number not in lost]
        with_guesses = [number for number in new if self._scope in shards[number].fingerprints.values()]
        for group in in_groups(shards, with_guesses, KEY_ROWS_AT_ONCE):
            names = [shards[number].shard.name for number in group]
            tables = in_threads(functools.partial(recordings.read_stored_guesses, self._out), names, self._out)
            tables = [table.select(STORED_GUESSES.names).cast(STORED_GUESSES) for table in tables]
            self._stored.append(self._tasks.scratch.put(pa.concat_tables(tables)))
        self._shards_read = len(shards)

    def _memo(self) -> Iterator[pa.Table]:
        return memos.sound_tables(self._out, memos.names(self._out, memos.LANGUAGES), _MEMO)

    def _changed(self, spec: Spec, blocks: Sequence[str], changes: Mapping[int, _Change]) -> dict[int, str]:
        change = functools.partial(_change_block, self._tasks.scratch, spec, self._numbered)
        work = [(blocks[number], own) for number, own in changes.items()]
        return dict(zip(changes, self._tasks.map(change, work), strict=True))


def _settle(scratch: Scratch, recogniser: Node, usual: dict[str, str], guesses: str, clips: pa.Table) -> pa.Table:
    return recordings.with_settled_languages(clips, scratch.get(guesses), usual, recogniser.part(Recogniser))


def _change_block(scratch: Scratch, spec: Spec, numbered: list[str | None], work: tuple[str, _Change]) -> str:
    block, change = work
    return scratch.put(label_clips(change(scratch.get(block)), spec, numbered))
