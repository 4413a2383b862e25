"""Audio or video files with no manifest: each is a clip, and its transcript is a file of the same name."""

import functools
import math
import pickle
import posixpath
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ttsray.core import storage
from ttsray.core.batching import batched, runs
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.core.threads import in_threads
from ttsray.core.wording import counted
from ttsray.sources.finding.texts import Texts
from ttsray.sources.finding.walk import entries
from ttsray.sources.listing import Listing, Request, Row
from ttsray.sources.names import clips_among, is_audio, is_media, speaker_from_path, split_among
from ttsray.sources.options import SourceOptions
from ttsray.sources.readers.transcripts import parse_description, read_small, read_transcript
from ttsray.text.files import TEXT_FILE

_SUFFIXES = (".normalized.txt", ".txt", ".lab", ".original.txt")
_JSON_SAMPLE = 3
_FILES_AT_ONCE = 1024
_MAX_RANGES = 32  # each lists its whole folder again
_MICROPHONE = re.compile(r"_mic\d$")


class TranscriptFinder:
    """Finds transcripts by listing each folder once."""

    def __init__(self, options: SourceOptions) -> None:
        self._options = options
        self._names = functools.lru_cache(maxsize=4)(self._list)

    def find(self, audio: str) -> str | None:
        found = list(self.all(audio))
        return next((path for path in found if not _is_json(path)), found[0] if found else None)

    def all(self, audio: str) -> Iterator[str]:
        folder, name = posixpath.split(audio)
        above, speaker = posixpath.split(folder)
        stem = name.rpartition(".")[0]
        places = [(folder, stem), (folder, name)]
        if posixpath.basename(above).startswith("wav"):  # VCTK's twin trees
            places.append((f"{posixpath.dirname(above)}/txt/{speaker}", _MICROPHONE.sub("", stem)))
        if speaker.lower().startswith(("wav", "audio")):
            places.append((f"{above}/txt", stem))
        for place, base in places:
            yield from (f"{place}/{found}" for found in self._names(place).get(base, ()))

    def count_beside(self, folder: str, names: list[str]) -> int:
        """How many of a folder's clips have a transcript of their stem right beside them."""
        found = self._names(folder)
        return sum(name.rpartition(".")[0] in found for name in names)

    def _list(self, folder: str) -> dict[str, list[str]]:
        """By the name that they share with a clip, best first."""
        files = entries(folder)[1] if storage.is_folder(folder) else []
        names: dict[str, list[str]] = {}
        suffixes = (*_SUFFIXES, ".json") if self._json_has_text(folder, files) else _SUFFIXES
        for suffix in suffixes:
            for name in files:
                if name.lower().endswith(suffix):
                    names.setdefault(name[: -len(suffix)], []).append(name)
        return names

    def _json_has_text(self, folder: str, files: list[str]) -> bool:
        """Emilia's do. Others hold what a recorder or a downloader knew."""
        described = list(filter(_is_json, files))
        if not described:
            return False
        media = list(filter(is_media, files))
        clips = {*media, *(name.rpartition(".")[0] for name in media)}
        sample = [name for name in described if name.rpartition(".")[0] in clips][:_JSON_SAMPLE]
        rows = (_description(f"{folder}/{name}", self._options) for name in sample)
        return any(row.text or row.reason == READ_ERROR for row in rows)


def _is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def _description(location: str, options: SourceOptions) -> Row:
    try:
        return parse_description(read_small(location), location, options, options.column_choices())
    except Rejection as rejection:
        return Row(None).reject(rejection.reason, rejection.detail)


class _NameRange(NamedTuple):
    """The clips of a folder from one name on, up to another or to the end."""

    folder: str
    first: str
    end: str | None

    def clips(self) -> list[str]:
        names = clips_among([name for name in entries(self.folder)[1] if not name.startswith(".")])
        return [f"{self.folder}/{n}" for n in names if self.first <= n and (self.end is None or n < self.end)]


@dataclass
class AudioFiles:
    """Which clips there are, kept small: the folders are listed again where the clips are read."""

    parts: list[tuple[bytes, int]] = field(default_factory=list)
    """Packed lists of paths or ranges of names, each with its number of clips."""

    passed_over: int = 0
    first_passed_over: str | None = None
    _open: list[tuple[str | _NameRange, int]] = field(default_factory=list)

    def add_folder(self, folder: str, names: list[str], part_rows: int) -> list[str]:
        """Returns the names that are clips."""
        clips = self._choose(names, folder + "/")
        step = max(part_rows, math.ceil(len(clips) / _MAX_RANGES))
        limits = clips[step::step]
        for index, (first, end) in enumerate(zip(["", *limits], [*limits, None], strict=True)):
            self._open.append((_NameRange(folder, first, end), min(step, len(clips) - index * step)))
        return clips

    def add_paths(self, paths: list[str]) -> None:
        self._open += [(path, 1) for path in self._choose(paths, "")]

    def pack(self, part_rows: int) -> None:
        for run in runs(self._open, lambda entry: entry[1], part_rows):
            items, counts = zip(*run, strict=True)
            self.parts.append((zlib.compress(pickle.dumps(items), 1), sum(counts)))
        self._open = []

    def extend(self, other: "AudioFiles") -> None:
        self.parts += other.parts
        self.passed_over += other.passed_over
        self.first_passed_over = self.first_passed_over or other.first_passed_over

    def _choose(self, media: list[str], prefix: str) -> list[str]:
        chosen = clips_among(media)
        if len(chosen) < len(media):
            self.extend(AudioFiles([], len(media) - len(chosen), prefix + min(set(media) - set(chosen))))
        return chosen


def _clips(packs: Sequence[bytes]) -> Iterator[str]:
    for packed in packs:
        for item in pickle.loads(zlib.decompress(packed)):
            yield from [item] if isinstance(item, str) else item.clips()


def list_audio(
    request: Request,
    files: AudioFiles,
    *,
    speaker: str | None = None,
    paired_only: bool = False,
    texts: Sequence[str] = (),
) -> Listing:
    """``request.location`` is the folder that ids and speakers count from; ``speaker`` is for files right in it.

    ``texts`` are the books and subtitles that were named as sources beside these recordings.
    """
    root, options = request.location, request.options
    is_single = sum(count for _, count in files.parts) == 1
    # A folder of recordings is as often an episode's or a book's as a speaker's.
    names_speakers = not options.recordings or options.column_choices().get("speaker", "").lower() == "folder"

    def row_for(pair: tuple[str, str | None]) -> Row:
        audio, transcript = pair
        *folders, name = audio[len(root) :].lstrip("/").split("/")
        row = Row(None)
        if options.recordings:
            row.carried = {TEXT_FILE: transcript}
        elif transcript and not _is_json(transcript):
            read_transcript(row, transcript, request.options)
        elif transcript and request.need_text:
            row = _description(transcript, request.options)
        elif request.need_text:
            row.reject("empty_text", f"no {name.rpartition('.')[0]}.txt or .lab beside {audio}")
        if not request.need_text:
            row.reason = row.detail = None
        row.audio = audio
        row.name = None if is_audio(name) else audio.rpartition(".")[0]
        if names_speakers:
            row.speaker = row.speaker or speaker_from_path(folders, name) or speaker
        elif folder := speaker_from_path(folders, name) or speaker:
            row.carried = {"folder": folder} | (row.carried or {})
        row.carried = {"split": split_among(folders)} | (row.carried or {})
        return row

    def rows(part: tuple[Sequence[bytes], bool] = ([packed for packed, _ in files.parts], True)) -> Iterator[Row]:
        packs, is_last = part
        find = TranscriptFinder(options).find
        if options.recordings:
            find = functools.partial(text_of, Texts(root, options.language, texts, is_single))
        found = ((audio, find(audio)) for audio in _clips(packs))
        pairs = (pair for pair in found if pair[1] or not paired_only)
        for some in batched(pairs, _FILES_AT_ONCE):
            yield from in_threads(row_for, some, root)
        if is_last and note:
            listing.note(note)

    def text_of(finder: Texts, audio: str) -> str | None:
        text, remarks = finder.of(audio)
        for remark in remarks:
            listing.note(remark)
        return text

    def parts(_: int) -> list[tuple[tuple[list[bytes], bool], int]]:
        return [(([packed], at == len(files.parts)), count) for at, (packed, count) in enumerate(files.parts, 1)]

    count, first = files.passed_over, files.first_passed_over
    note = first and f"passed over {counted(count, 'file')} for audio of the same name, such as {first}"
    columns = "each audio file, with text from a .txt, .lab or .json beside it and its subfolder as the speaker"
    if options.recordings:
        columns = "each recording, with the book or subtitles beside it"
        columns += " and its subfolder as the speaker" if names_speakers else ""
    listing = Listing(root, "folder", columns, rows, found_on_disk=True, ids_are_keys=False, parts=parts)
    return listing
