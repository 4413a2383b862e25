"""SOURCE arguments to listings."""

import functools
import itertools
import os
import posixpath
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.sources.finding.texts import COMPANIONS, Texts
from ttsray.sources.finding.walk import matches
from ttsray.sources.folders import is_recordings_text, open_folder
from ttsray.sources.formats import FORMATS, open_manifest
from ttsray.sources.listing import Listing, Request
from ttsray.sources.names import is_media
from ttsray.sources.options import SourceOptions
from ttsray.sources.readers.audio_files import AudioFiles, TranscriptFinder, list_audio
from ttsray.sources.readers.dataset import dataset_at, open_as_source
from ttsray.sources.recordings import text_advice, transcribe_advice, unread_text
from ttsray.sources.sharing import each_with_tasks
from ttsray.text.files import SUBTITLE_SUFFIXES

Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_SAMPLE_FILES = 20


class Group(NamedTuple):
    """One manifest or folder. Its listings may cover the same clips."""

    listings: list[Listing]
    folder: str | None = None
    """Where audio may lie that the listings do not name."""


def as_list(sources: Sources) -> list[str]:
    return [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]


def open_sources(sources: Sources, options: SourceOptions, need_text: bool, tasks: Tasks) -> list[Group]:
    _check(options)
    given = as_list(sources)
    if not given:
        raise UsageError("No SOURCE was given. Name a manifest, a folder or a glob.")
    locations = [location for source in given for location in _expand(source)]
    folders = set(itertools.compress(locations, in_threads(storage.is_folder, locations, locations[0])))
    clips = [location for location in locations if is_media(location) and location not in folders]
    others = any(not is_media(location) and location not in folders for location in locations)
    finder = TranscriptFinder(options)
    transcripts = {found for clip in clips for found in finder.all(clip)} if others else ()  # as clips/* gives them
    wanted = [at for at in locations if at in folders or not (is_media(at) or at in transcripts)]
    texts = _texts_among([at for at in wanted if at not in folders], options) if clips or folders else {}
    wanted = [at for at in wanted if at not in texts]
    requests = [(Request(location, options, need_text), location in folders) for location in wanted]
    opened = each_with_tasks(tasks, functools.partial(_open, len(folders) > 1, list(texts)), requests)
    groups: list[Group] = []
    opened_by: dict[str, str] = {}
    rows: Counter[bool] = Counter()  # apart for a folder's files and for manifests, which may name the same clips
    for location, group in zip(wanted, opened, strict=True):
        # Kaldi's and Lhotse's files lead to one listing.
        if location in folders or opened_by.setdefault(group.listings[0].source, location) == location:
            groups.append(group)
            for listing in group.listings:
                rows[listing.found_on_disk] += listing.least_rows
            tasks.expect(max(rows.values()))
    for remote in sorted(set(map(storage.is_remote, clips))):
        files = [clip for clip in clips if storage.is_remote(clip) == remote]
        listing = _list_clips(files, options, need_text, list(texts), tasks)
        if need_text and not any(map(finder.find, files[:_SAMPLE_FILES])):
            text = unread_text(files[:_SAMPLE_FILES], Texts(listing.source, given=list(texts), single=len(files) == 1))
            plain = f"no transcript lies beside {files[0]}. {transcribe_advice(given, options)}"
            listing.note(text_advice(text, given, options) if text else plain)
        groups.append(Group([listing]))
    return groups


def _texts_among(files: list[str], options: SourceOptions) -> dict[str, None]:
    """The books and subtitles that are named beside audio, as a shell's ``book/*`` names them."""

    def is_wanted(location: str) -> bool:
        if location.lower().endswith(SUBTITLE_SUFFIXES):
            return True
        if not options.recordings or dataset_at(location, False):
            return False
        request, name = Request(location, options, False), posixpath.basename(location)
        try:
            return is_recordings_text(open_manifest(request), name, request)
        except UsageError as error:
            return is_recordings_text(error, name, request) or name.lower().endswith(COMPANIONS)

    return dict.fromkeys(filter(is_wanted, files))


def _open(several_folders: bool, texts: list[str], tasks: Tasks, source: tuple[Request, bool]) -> Group:
    request, is_folder = source
    if dataset := dataset_at(request.location, is_folder):
        return Group([open_as_source(dataset)])
    if not is_folder and request.location.lower().endswith(SUBTITLE_SUFFIXES):
        advice = transcribe_advice([posixpath.dirname(request.location)], request.options)
        raise UsageError(f"{request.location} holds subtitles, and names no audio. Name its recording. {advice}")
    if not is_folder:
        return Group([open_manifest(request)])
    listings = open_folder(request, posixpath.basename(request.location) if several_folders else None, texts, tasks)
    return Group(listings, None if all(each.found_on_disk for each in listings) else request.location)


def _list_clips(clips: list[str], options: SourceOptions, need_text: bool, texts: list[str], tasks: Tasks) -> Listing:
    root = posixpath.commonpath([posixpath.dirname(clip) for clip in clips])
    if storage.is_remote(clips[0]):
        root = "s3://" + root.partition("/")[2]
    files = AudioFiles()
    files.add_paths(clips)
    files.pack(tasks.block_rows)
    tasks.expect(sum(count for _, count in files.parts))
    return list_audio(Request(root, options, need_text), files, texts=texts)


def _check(options: SourceOptions) -> None:
    options.codec(), options.prefixes(), options.column_choices()  # each refuses a wrong value
    if options.format is not None and options.format not in FORMATS:
        raise UsageError(f"--format {options.format} is not known. Choose from: {', '.join(FORMATS)}.")
    if options.audio_root and not storage.is_folder(options.audio_root):
        raise UsageError(f"--audio-root {options.audio_root} is not a folder.")


def _expand(source: str) -> list[str]:
    if not source.strip():
        raise UsageError("A SOURCE is empty. Name a manifest, a folder or a glob.")
    if source.encode(errors="replace").decode().replace("\0", "") != source:
        raise UsageError(f"The name {source!r} is not valid text. Rename the file or folder.")
    location = storage.absolute(source)
    if storage.stat(location) or storage.is_folder(location):
        return [location]
    if found := matches(location if storage.is_remote(source) else os.path.expanduser(source)):
        return [storage.absolute(match) for match in found]
    raise UsageError(f"{source} is no file or folder, and matches none. A SOURCE is a manifest, a folder or a glob.")
