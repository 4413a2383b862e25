"""A trainer's part of an export of clips: its files, its limits and the steps to train."""

import contextlib
import functools
import hashlib
import json
import math
import re
import shlex
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import Rejection, TtsrayError, UsageError
from ttsray.core.wording import counted, printable
from ttsray.store.select import ALL_ROWS
from ttsray.targets.clips import cutting
from ttsray.targets.clips.languages import fill_languages
from ttsray.targets.clips.lines import BREAKS
from ttsray.targets.clips.names import load_safe_names
from ttsray.targets.clips.notes import LEFT_OUT, NOTES_NAME, WARNING, ClipNotes
from ttsray.targets.clips.pieces import Limits, is_too_long, split_long_clips
from ttsray.targets.clips.rows import (
    CUTTING_COLUMNS,
    NO_SPEAKER,
    ClipList,
    ExportClip,
    clips_in,
    has_word_times,
    load_clips,
    wav_to_cut,
)
from ttsray.targets.clips.speakers import SPEAKERS_NAME, read_numbers, with_new_labels
from ttsray.targets.clips.texts import ClipTexts
from ttsray.targets.export.layout import Content, ExportLayout
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.rows import with_stored
from ttsray.targets.export.spool import Spool, load_rows
from ttsray.targets.export.staging import Staged, StagedBatches

_THREAD_JOB_S, _TASK_JOB_S = 60, 1800
_FAULTS_SHOWN = _SPEAKERS_SHOWN = 5
_UNFIT = pa.schema({"id": pa.string(), "reason": pa.string()})
_FILES = pa.schema({"id": pa.string(), "file": pa.string()})


class ClipLayout(ExportLayout):
    """For a trainer that reads WAV files and lists. A subclass gives its limits, files and steps to train."""

    cuts_clips = True
    write_order = "audio, shard, row"

    trainer: ClassVar[str]
    rate: ClassVar[int | None]
    """Unless the user gives one. None keeps each clip's own."""

    seconds: tuple[float, float] = (0, math.inf)
    """The lengths that the trainer keeps."""

    outside_seconds: ClassVar[str] = "drops"
    """What it does with other clips, for the user."""

    writes_audio: ClassVar[bool] = True
    needs_text: ClassVar[bool] = True
    needs_language: bool = False

    takes_language: ClassVar[bool] = False
    """Whether the trainer is told a clip's language where that is known, and does without elsewhere."""

    as_spoken: ClassVar[bool] = True
    """Whether the trainer gets numbers and abbreviations in words. A language model learns to read them itself."""

    text_limit: ClassVar[str] = ""
    """What ``text_fill`` measures against, for the user."""

    has_lines: ClassVar[bool] = True
    """Whether a line break or a tab in a text would damage the list."""

    splits_at_bars: ClassVar[bool] = False
    """Whether the loader cuts a line at every ``|``, and knows no quoting."""

    not_in_path: ClassVar[str | None] = None
    """A pattern that the folder's path must not hold, where lists have absolute paths."""

    clips: ClipList
    """Those that go into the lists, in order of name."""

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        self._notes = ClipNotes(self.database)
        self.remarks: list[str] = []
        self.texts = ClipTexts(self.dataset, self.as_spoken)
        self._faults = 0
        self._first_faults: list[str] = []
        found = re.search(self.not_in_path, str(self.to)) if self.not_in_path else None
        if found:
            raise UsageError(f"{self.trainer} cannot read from a path with {found[0]!r} in it. Choose another --to.")
        if not self.writes_audio and request.shapes_audio:
            raise UsageError(f"{self.trainer} takes no audio. Leave out --sample-rate, --loudness and --trim.")

    def prepare(self) -> None:
        """Add to the table ``clips`` what ``unfit`` needs to know. It is called again for the pieces of long clips."""

    def text_fill(self, clip: ExportClip) -> float:
        """The text's length over the most that the trainer keeps."""
        return 0

    def unfit(self, clip: ExportClip) -> str | None:
        """Why the trainer would drop, cut or misread the clip, or the list be damaged. It is then left out."""
        if self.needs_text and not clip.text:
            return "there is no transcript"
        if self.needs_language and not clip.language:
            return "no language is stored, and the text does not tell it: see --language"
        if self.splits_at_bars and "|" in clip.text:
            return "the text holds |, at which the list is cut"
        if clip.duration_s < self.seconds[0]:
            return f"{self.trainer} {self.outside_seconds} clips shorter than {self.seconds[0]:.3g} s"
        if clip.duration_s > self.seconds[1]:
            return f"{self.trainer} {self.outside_seconds} clips longer than {self.seconds[1]:.3g} s"
        if self.text_fill(clip) > 1:
            return f"too long a text: {self.trainer} keeps {self.text_limit}"
        return None

    def other_language(self, clip: ExportClip) -> str | None:
        """For the ``unfit`` of a trainer that is told one language for all clips."""
        if clip.language and clip.language_code != self.language:
            return f"{self.trainer} reads all text as {self.language}, and this is {clip.language_code}"
        return None

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        """What the user should know of a clip that stays. Equal reasons are counted together."""
        if self.has_lines and BREAKS.search(clip.text):
            yield "a line break or a tab in the text is written as a space"

    def file(self, clip: ExportClip) -> str:
        return f"wavs/{clip.name}.wav"

    def stored_unfit(self) -> Iterator[tuple[str, str]]:
        """Further clips to leave out, for which ``stored`` columns are needed: an id and a reason."""
        return iter(())

    def stored_warnings(self) -> Iterator[tuple[str, str]]:
        """Further warnings, for which ``stored`` columns are needed: an id and a reason."""
        return iter(())

    def trainer_files(self) -> dict[str, Content]:
        """By file name. It is also called for the names alone, before the clips are cut, so be lazy."""
        raise NotImplementedError

    def training_steps(self) -> list[str]:
        """The closing lines: each step from the trainer's install to its first batch."""
        raise NotImplementedError

    def path(self, clip: ExportClip) -> str:
        return f"{self.to}/{self.file(clip)}"

    @functools.cached_property
    def sides(self) -> dict[str, ClipList]:
        """``train`` and ``valid``, and ``test`` if the source has such rows."""
        sides = {side: ClipList(self.database, side=side) for side in ("train", "valid", "test")}
        return {side: clips for side, clips in sides.items() if clips or side != "test"}

    @property
    def filled_sides(self) -> dict[str, ClipList]:
        """For a loader that fails on an empty list."""
        return {side: clips for side, clips in self.sides.items() if clips}

    @functools.cached_property
    def speakers(self) -> list[str]:
        """The labels of the clips."""
        return [label for (label,) in self.database.rows("SELECT DISTINCT speaker FROM clips ORDER BY speaker")]

    @functools.cached_property
    def speaker_names(self) -> dict[str, str]:
        """For each label, a name that is safe in a path or a list. They are also in the table ``speaker_names``."""
        return load_safe_names(self.database, "speaker_names", self.speakers)

    @functools.cached_property
    def speaker_numbers(self) -> dict[str, int]:
        """Of these speakers, and of all that this folder had before."""
        return with_new_labels(self.earlier_numbers(), self.speakers)

    @property
    def speaker_count(self) -> int:
        """The size of a model's table of speakers."""
        return max(self.speaker_numbers.values()) + 1

    @property
    def word_times_command(self) -> str:
        return f"ttsray update {shlex.quote(self.dataset.location)} --word-times"

    def earlier_numbers(self) -> dict[str, int]:
        return read_numbers(self.to)

    def require_one_speaker(self, otherwise: str = "") -> None:
        """For a trainer that would blend all speakers into one voice."""
        if len(self.speakers) > 1:
            most = self.database.rows("SELECT speaker, count(*) AS n FROM clips GROUP BY ALL ORDER BY -n, speaker")
            shown = ", ".join(f"{printable(label)} ({counted(n, 'clip')})" for label, n in most[:_SPEAKERS_SHOWN])
            largest, _ = most[0]
            chosen = "" if largest == NO_SPEAKER else printable(largest)
            raise UsageError(
                f"{self.trainer} would learn {len(most):,} speakers as one voice, among them {shown}. "
                f"Choose one, as with --where {shlex.quote(f'speaker={chosen}')}. "
                f"If several labels are one person, merge them with ttsray review. {otherwise}".rstrip()
            )

    @functools.cached_property
    def language(self) -> str:
        """That of most clips."""
        return statistics.mode(clip.language_code for clip in ClipList(self.database) if clip.language)

    @functools.cached_property
    def language_tag(self) -> str:
        """That language, with the region that most of its clips have."""
        return statistics.mode(clip.tag for clip in self.clips if clip.language_code == self.language)

    def cache_folder(self, entries: Iterable[Sequence[str]]) -> str:
        """A trainer's cache would outlive a changed clip or text. So each state of these entries gets its own."""
        state = hashlib.sha256(b"[[")  # the bytes that ``digest`` would hash, without a list of all entries
        for number, entry in enumerate(entries):
            state.update(f"{', ' if number else ''}{json.dumps(entry)}".encode())
        state.update(b"]]")
        return f"{self.to}/cache-{state.hexdigest()[:8]}"

    def speaker_list(self) -> dict[str, Content]:
        return {SPEAKERS_NAME: [json.dumps(self.speaker_numbers, indent=2), "\n"]}

    def stored(self, columns: Sequence[str], side: str | None = None) -> Iterator[tuple[ExportClip, dict[str, Any]]]:
        """Each clip with further columns of its row, in stored order and a part of a shard at a time."""
        for table in ClipList(self.database, "shard, row, name", side).tables():
            for clips, values in with_stored(self.dataset, table, columns):
                yield from zip(clips_in(clips), values.to_pylist(), strict=True)

    # What follows is the same for every trainer.

    def plan(self) -> None:
        database = self.database
        load_clips(self.request, self.request.sample_rate or self.rate, self.has_sides, self.texts)
        if self.needs_text and not database.value("SELECT bool_or(text != '') FROM clips"):
            raise UsageError(
                f"{self.trainer} needs transcripts, and these rows of {self.dataset.location} have none. "
                "Make them with ttsray transcribe, or export the audio alone as audiofolder, lhotse, nemo or kaldi."
            )
        if self.needs_language or self.takes_language:
            self.remarks += fill_languages(database, self.needs_language)
        self.prepare()
        self._split_long_clips()
        self._leave_out_unfit()
        if self.has_sides:
            self._fill_valid_side()
        files = ((clip.id, self.file(clip)) for clip in self.clips) if self.writes_audio else ()
        load_rows(database, "clip_files", _FILES, files)
        columns = ", ".join(["file AS name", "key", "shard", "row", *CUTTING_COLUMNS])
        database.create("wanted", f"SELECT {columns} FROM clips JOIN clip_files USING (id)")

    def before_files(self) -> None:
        ((clips, audio_s),) = self.database.rows("SELECT count(audio), sum(source_duration_s) FROM due")
        if clips:
            rows = max(clips, round(audio_s))  # a second of audio costs about what a row does
            self.request.begin("Cutting clips", clips, audio_s, rows)

    def write_files(self, due: pa.Table) -> StagedBatches:
        request = self.request
        rows = due.select(["name", "key", *CUTTING_COLUMNS]).to_pylist()
        wavs = {row["name"]: wav_to_cut(row) for row in rows}
        jobs = list(cutting.in_jobs(wavs.values(), _TASK_JOB_S if request.tasks.is_large else _THREAD_JOB_S))
        cut = functools.partial(cutting.cut, str(self.to), request.loudness)
        with contextlib.closing(request.map(cut, jobs, waits=storage.is_remote(rows[0]["audio"]))) as results:
            for outcomes in results:
                for file, outcome in outcomes.items():
                    if isinstance(outcome, Rejection):
                        self._note_fault(wavs[file].id, outcome)
                yield {file: outcome for file, outcome in outcomes.items() if isinstance(outcome, Staged)}
                request.progress.advance(len(outcomes), sum(wavs[file].source.duration_s for file in outcomes))

    def after_files(self) -> None:
        database = self.database
        if self._faults:
            raise self._refusal()
        if self.writes_audio:
            database.create("cut", "SELECT id, frames, note FROM clip_files JOIN written ON file = written.name")
            database.create("clips", "SELECT clips.* REPLACE (cut.frames AS frames) FROM clips JOIN cut USING (id)")
            self._read_clips()
            self._notes.add(WARNING, Spool(database, "SELECT id, note FROM cut WHERE note != ''"))
        self._notes.add(WARNING, self._all_warnings())

    def lists(self) -> dict[str, Content]:
        return self.trainer_files() | {NOTES_NAME: self._notes.text()}

    def report(self) -> list[str]:
        ((minutes, rates),) = self.database.rows("SELECT sum(frames / rate) / 60, count(DISTINCT rate) FROM clips")
        size = f"{minutes / 60:,.1f} h" if minutes >= 60 else f"{minutes:.1f} min"
        if self.writes_audio and rates == 1:
            size += f" at {self.clips.first.rate} Hz"
        exported = f"Exported {counted(len(self.clips), 'clip')} ({size}) for {self.trainer} to {self.to}"
        if self.has_sides:
            exported += ": " + ", ".join(f"{len(clips):,} {side}" for side, clips in self.sides.items())
        lines = [f"{exported}.", *self.remarks]
        empty = [side for side, clips in self.sides.items() if not clips] if self.has_sides else []
        if empty:
            lines.append(f"There is no {' or '.join(empty)} clip. See --split, --valid-fraction and --split-by.")
        if notes := self._notes.summary():
            lines += [*notes, f"{NOTES_NAME} lists these clips."]
        return [*lines, "", *self.training_steps()]

    def _read_clips(self) -> None:
        """After each change to the table ``clips``."""
        self.clips = ClipList(self.database)
        vars(self).pop("sides", None)

    def _split_long_clips(self) -> None:
        def limits(clip: ExportClip) -> Limits:
            return self.seconds, self.text_fill(clip)

        if not any(is_too_long(clip, limits(clip)) for clip in ClipList(self.database)):
            return
        if not has_word_times(self.dataset):
            update = self.word_times_command
            self.remarks.append(f"To split the long clips between words, and not lose them, first run: {update}")
        elif count := split_long_clips(self.request, self.texts, limits):
            self.remarks.append(f"Cut {counted(count, 'long clip')} in pauses between words, to fit {self.trainer}.")
            self.prepare()

    def _leave_out_unfit(self) -> None:
        def unfit_clips() -> Iterator[tuple[str, str]]:
            for clip in self.clips:
                if clip.side == "copy":
                    yield clip.id, "its audio is also on another side of the split"
                elif reason := self.unfit(clip):
                    yield clip.id, reason

        self._read_clips()
        for find in (unfit_clips, self.stored_unfit):
            if load_rows(self.database, "unfit", _UNFIT, find()):
                self._notes.add(LEFT_OUT, Spool(self.database, "FROM unfit"))
                self.database.create("clips", "FROM clips ANTI JOIN unfit USING (id)")
                self._read_clips()
        if not self.clips:
            lines = [f"No clip is left for {self.trainer}.", *self._notes.summary(), *self.remarks]
            raise UsageError("\n".join(lines))

    def _fill_valid_side(self) -> None:
        """Loaders fail on an empty list, and a small dataset often draws no clip for validation."""
        selection, database = self.request.selection, self.database
        may_move = selection.split == ALL_ROWS and selection.valid_fraction and selection.split_by == "clip"
        if not may_move or database.value("SELECT bool_or(side = 'valid') FROM clips"):
            return
        if not database.value("SELECT min(audio_hash) != max(audio_hash) FROM clips WHERE side = 'train'"):
            return
        chosen = min(self.sides["train"], key=lambda clip: (any(self.warnings(clip)), clip.audio_hash))
        database.create(
            "clips",
            "SELECT * REPLACE (if(side = 'train' AND audio_hash = $chosen, 'valid', side) AS side) FROM clips",
            chosen=chosen.audio_hash,
        )
        self._read_clips()
        self.remarks.append(
            f"The split drew no clip for validation, so {printable(chosen.id)} was moved there. "
            "For more, raise --valid-fraction."
        )

    def _all_warnings(self) -> Iterator[tuple[str, str]]:
        for clip in self.clips:
            if self.writes_audio and clip.source_rate < clip.rate:
                rates = f"{clip.source_rate} Hz, is below {clip.rate} Hz"
                yield clip.id, f"the source's sample rate, {rates}: no treble is gained"
            for reason in self.warnings(clip):
                yield clip.id, reason
        yield from self.stored_warnings()

    def _note_fault(self, id: str, fault: Rejection) -> None:
        self._faults += 1
        if self._faults <= _FAULTS_SHOWN:
            self._first_faults.append(f"  {printable(id)}: {printable(fault.detail)}")

    def _refusal(self) -> TtsrayError:
        first = f"The audio of {counted(self._faults, 'clip')} has changed since it was prepared, or cannot be read:"
        last = (
            "No list was written, and finished clips are kept. Put the audio back, or run prepare again "
            "(touch a changed file that has its old size and time). Then export again."
        )
        return TtsrayError("\n".join([first, *self._first_faults, last]))
