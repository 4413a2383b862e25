"""An export of clips, from the selected rows to the closing lines. The lists are written after all their clips."""

import contextlib
import functools
import os
from collections import Counter
from typing import BinaryIO

from ttsray.core import storage
from ttsray.core.digest import digest
from ttsray.core.errors import Rejection, TtsrayError, UsageError
from ttsray.core.wording import counted, printable
from ttsray.store.split import given_column
from ttsray.targets.clips import cutting
from ttsray.targets.clips.layout import ClipLayout, Content
from ttsray.targets.clips.notes import NOTES_NAME, Notes
from ttsray.targets.clips.request import Request
from ttsray.targets.clips.rows import Clip, read_clips
from ttsray.targets.clips.written import Memo, Staged, Written, alone_in, set_aside, stage, staging_in
from ttsray.targets.folder import ExportFolder

_MEMO_NAME = ".ttsray_written"
_THREAD_JOB_S, _TASK_JOB_S = 60, 1800
_FAULTS_SHOWN = 5


def export_clips(kind: type[ClipLayout], request: Request) -> list[str]:
    """Returns the lines to print."""
    layout = kind(request)
    clips = read_clips(request, request.sample_rate or layout.rate, layout.has_sides)
    if layout.needs_text and not any(clip.text for clip in clips):
        raise UsageError(
            f"{layout.trainer} needs transcripts, and these rows of {request.dataset.location} have none. "
            "Make them with ttsray transcribe, or export the audio alone as audiofolder, lhotse, nemo or kaldi."
        )
    folder = ExportFolder(request.to, (), request.dataset)
    with alone_in(request.to):
        return _Export(layout, folder).run(clips)


class _Export:
    def __init__(self, layout: ClipLayout, folder: ExportFolder) -> None:
        self._layout, self._folder, self._request, self._to = layout, folder, layout.request, layout.to
        self._notes, self._memo = Notes(), Memo(self._to / _MEMO_NAME)
        self._changes: Counter[str] = Counter()
        self._remarks: list[str] = []
        self._set_aside: list[str] = []

    def run(self, clips: list[Clip]) -> list[str]:
        layout, folder = self._layout, self._folder
        layout.prepare(clips)
        clips = self._fit(clips)
        layout.clips = sorted(clips, key=lambda clip: clip.name)
        if layout.has_sides:
            self._fill_sides()
        files = {layout.file(clip): clip for clip in clips} if layout.writes_audio else {}
        folder.claim([*files, *layout.lists(), NOTES_NAME])
        folder.begin()
        with staging_in(folder.folders()):
            self._cut(files)
            self._doubt(files)
            lists = (layout.lists() | {NOTES_NAME: self._notes.text()}).items()
            self._publish({name: stage(f"{self._to}/{name}", functools.partial(_write, own)) for name, own in lists})
        self._changes["removed"] = sum(map(self._clear, folder.earlier - folder.names))
        folder.finish()
        self._memo.keep(folder.names)
        return [*self._summary(), "", *layout.settings()]

    def _fit(self, clips: list[Clip]) -> list[Clip]:
        fit, is_given = [], bool(given_column(self._request.dataset))
        for clip in clips:
            is_leaked = clip.side == "test" and not is_given
            if reason := "a validation speaker's copy of a training clip" if is_leaked else self._layout.unfit(clip):
                self._notes.left_out[reason].append(clip.id)
            else:
                fit.append(clip)
        if not fit:
            raise UsageError("\n".join([f"No clip is left for {self._layout.trainer}.", *self._notes.summary()]))
        return fit

    def _fill_sides(self) -> None:
        """Loaders fail on an empty list, and a small dataset often draws no clip for validation."""
        layout, selection = self._layout, self._request.selection
        if selection.split or not selection.valid_fraction or any(clip.side == "valid" for clip in layout.clips):
            return
        train = [clip for clip in layout.clips if clip.side == "train"]
        if selection.split_by == "clip" and len({clip.source.audio_hash for clip in train}) > 1:
            chosen = min(train, key=lambda clip: (any(layout.doubts(clip)), clip.source.audio_hash))
            for clip in train:
                clip.side = "valid" if clip.source.audio_hash == chosen.source.audio_hash else "train"
            self._remarks.append(
                f"The split drew no clip for validation, so {printable(chosen.id)} was moved there. "
                "For more, raise --valid-fraction."
            )

    def _cut(self, files: dict[str, Clip]) -> None:
        request, orders = self._request, []
        kept: dict[str, Written] = {}
        for file, clip in files.items():
            clip.key = digest(cutting.VERSION, clip.source.audio_hash, clip.rate, request.loudness, clip.trim_s)
            earlier = self._earlier(file)
            if earlier and earlier.key == clip.key and (found := earlier.found_at(f"{self._to}/{file}")):
                kept[file] = found
            else:
                orders.append(cutting.Order(file, clip.source, clip.trim_s, clip.rate, clip.key))
        self._changes["unchanged"] += len(kept)
        self._remember(kept)
        if not orders:
            return

        audio_s = sum(order.source.duration_s for order in orders)
        rows = max(len(orders), round(audio_s))  # a second of audio costs about what a row does
        request.begin("Cutting clips", len(orders), audio_s, rows)
        jobs = list(cutting.in_jobs(orders, _TASK_JOB_S if request.tasks.is_large else _THREAD_JOB_S))
        cut = functools.partial(cutting.cut, str(self._to), request.loudness)
        faults: dict[str, Rejection] = {}
        waits = storage.is_remote(orders[0].source.ref.location)
        with contextlib.closing(request.map(cut, jobs, waits=waits)) as results:
            for outcomes in results:
                faults |= {files[file].id: own for file, own in outcomes.items() if isinstance(own, Rejection)}
                self._publish({file: own for file, own in outcomes.items() if isinstance(own, Staged)})
                request.progress.advance(len(outcomes), sum(files[file].source.duration_s for file in outcomes))
        if faults:
            raise _refusal(faults)

    def _doubt(self, files: dict[str, Clip]) -> None:
        for file, clip in files.items():
            written = Written(*self._memo.values[file])
            clip.frames = written.frames
            if written.note:
                self._notes.doubts[written.note].append(clip.id)
            if clip.source.rate < clip.rate:
                reason = (
                    f"the source's sample rate, {clip.source.rate} Hz, is below {clip.rate} Hz: no treble is gained"
                )
                self._notes.doubts[reason].append(clip.id)
        for clip in self._layout.clips:
            for reason in self._layout.doubts(clip):
                self._notes.doubts[reason].append(clip.id)

    def _earlier(self, name: str) -> Written | None:
        with contextlib.suppress(KeyError, TypeError):
            return Written(*self._memo.values[name])
        return None

    def _publish(self, staged: dict[str, Staged]) -> None:
        """Old files go, the memo is told, new files come. So after a kill, no file of ours looks like an edited one."""
        files, moves = {}, {}
        for name, (temporary, file) in staged.items():
            same = file._replace(mtime_ns=-1).found_at(f"{self._to}/{name}")
            files[name] = same or file
            self._changes["unchanged" if same else "written"] += 1
            if same:
                os.unlink(temporary)
            else:
                self._clear(name)
                moves[temporary] = f"{self._to}/{name}"
        self._remember(files)
        for temporary, path in moves.items():
            os.replace(temporary, path)

    def _remember(self, files: dict[str, Written]) -> None:
        self._memo.add({name: file for name, file in files.items() if file != self._earlier(name)})

    def _clear(self, name: str) -> bool:
        """Make room for a file. Returns whether one of ours was deleted."""
        path = f"{self._to}/{name}"
        for cache in self._layout.caches(name) if name in self._folder.earlier else ():
            (self._to / cache).unlink(missing_ok=True)
        if kept := set_aside(path, self._earlier(name)):
            self._set_aside.append(kept)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
            return True
        return False

    def _summary(self) -> list[str]:
        layout, clips = self._layout, self._layout.clips
        rates, minutes = {clip.rate for clip in clips}, sum(clip.duration_s for clip in clips) / 60
        size = f"{minutes / 60:,.1f} h" if minutes >= 60 else f"{minutes:.1f} min"
        size += f" at {clips[0].rate} Hz" if layout.writes_audio and len(rates) == 1 else ""
        sides = ", ".join(f"{len(own):,} {side}" for side, own in layout.sides.items())
        changes = ", ".join(f"{self._changes[what]:,} {what}" for what in ("written", "unchanged", "removed"))
        exported = f"Exported {counted(len(clips), 'clip')} ({size}) for {layout.trainer} to {self._to}"
        lines = [f"{exported}: {sides}." if layout.has_sides else f"{exported}.", f"Files: {changes}.", *self._remarks]
        if layout.has_sides and (empty := [side for side, own in layout.sides.items() if not own]):
            lines.append(f"There is no {' or '.join(empty)} clip. See --split, --valid-fraction and --split-by.")
        if self._set_aside:
            kept = f"Kept {counted(len(self._set_aside), 'file')} that had been edited since the last export"
            lines.append(f"{kept}, with .edited added to the name: {printable(self._set_aside[0])}")
        if layout.needs_language and (guessed := [clip.spoken for clip in clips if not clip.language]):
            lines.append(
                f"No language is stored for {counted(len(guessed), 'clip')}. Going by the script, it is taken to be "
                f"{' or '.join(sorted(set(guessed)))}. To say otherwise, give --language."
            )
        notes = self._notes.summary()
        return [*lines, *notes, *([f"{NOTES_NAME} lists these clips."] if notes else [])]


def _write(content: Content, file: BinaryIO) -> None:
    if callable(content):
        content(file)
    else:
        file.writelines(piece.encode() for piece in content)


def _refusal(faults: dict[str, Rejection]) -> TtsrayError:
    shown = [f"  {printable(id)}: {printable(fault.detail)}" for id, fault in list(faults.items())[:_FAULTS_SHOWN]]
    first = f"The audio of {counted(len(faults), 'clip')} has changed since it was prepared, or cannot be read:"
    last = (
        "No list was written, and finished clips are kept. Put the audio back, or run prepare again "
        "(touch a changed file that has its old size and time). Then export again."
    )
    return TtsrayError("\n".join([first, *shown, last]))
