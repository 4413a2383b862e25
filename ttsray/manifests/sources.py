"""SOURCE arguments to listings."""

import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.manifests.finding.walk import matches
from ttsray.manifests.folders import open_folder
from ttsray.manifests.formats import FORMATS, open_manifest
from ttsray.manifests.listing import Listing, Request
from ttsray.manifests.names import is_media
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.readers.audio_files import Sidecars, list_audio

Sources = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Group(NamedTuple):
    """One manifest or folder. Its listings may cover the same clips."""

    listings: list[Listing]
    folder: str | None = None
    """Where audio may lie that the listings do not name."""


def open_sources(sources: Sources, options: SourceOptions, need_text: bool) -> list[Group]:
    _check(options)
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not given:
        raise UsageError("No SOURCE was given. Name a manifest, a folder or a glob.")
    locations = [location for source in given for location in _expand(os.fspath(source))]
    folders = {location for location in locations if storage.is_folder(location)}
    clips = [location for location in locations if is_media(location) and location not in folders]
    others = any(not is_media(location) and location not in folders for location in locations)
    finder = Sidecars(options)
    sidecars = {found for clip in clips for found in finder.all(clip)} if others else ()  # as clips/* gives them
    groups = []
    opened_by: dict[str, str] = {}
    for location in locations:
        request = Request(location, options, need_text)
        if location in folders:
            listings = open_folder(request, posixpath.basename(location) if len(folders) > 1 else None)
            groups.append(Group(listings, None if all(each.found_on_disk for each in listings) else location))
        elif not is_media(location) and location not in sidecars:
            listing = open_manifest(request)
            if opened_by.setdefault(listing.source, location) == location:  # Kaldi's and Lhotse's files lead to one
                groups.append(Group([listing]))
    for remote in sorted(set(map(storage.is_remote, clips))):
        files = [clip for clip in clips if storage.is_remote(clip) == remote]
        groups.append(Group([_list_clips(files, options, need_text)]))
    return groups


def _list_clips(clips: list[str], options: SourceOptions, need_text: bool) -> Listing:
    root = posixpath.commonpath([posixpath.dirname(clip) for clip in clips])
    if storage.is_remote(clips[0]):
        root = "s3://" + root.partition("/")[2]
    return list_audio(Request(root, options, need_text), lambda: [clips])


def _check(options: SourceOptions) -> None:
    options.codec(), options.prefixes(), options.column_choices()
    if options.format is not None and options.format not in FORMATS:
        raise UsageError(f"--format {options.format} is not known. Choose from: {', '.join(FORMATS)}.")
    if options.audio_root and not storage.is_folder(storage.absolute(options.audio_root)):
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
