"""Audio or video files with no manifest: each is a clip, and its transcript is a file of the same name."""

import functools
import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.core.wording import counted
from ttsray.manifests.finding.walk import entries
from ttsray.manifests.listing import Listing, Request, Row
from ttsray.manifests.names import clips_among, is_audio, is_media, speaker_from_path, split_among
from ttsray.manifests.options import SourceOptions
from ttsray.manifests.readers.transcripts import parse_description, read_small, read_transcript

_SIDECARS = (".normalized.txt", ".txt", ".lab", ".original.txt", ".json")
_JSON_SAMPLE = 3
_MICROPHONE = re.compile(r"_mic\d$")


class Sidecars:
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

    def _list(self, folder: str) -> dict[str, list[str]]:
        """By the name that they share with a clip, best first."""
        files = entries(folder)[1] if storage.is_folder(folder) else []
        names: dict[str, list[str]] = {}
        for suffix in _SIDECARS if self._json_has_text(folder, files) else _SIDECARS[:-1]:
            for name in files:
                if name.lower().endswith(suffix):
                    names.setdefault(name[: -len(suffix)], []).append(name)
        return names

    def _json_has_text(self, folder: str, files: list[str]) -> bool:
        """Emilia's do. Others hold what a recorder or a downloader knew."""
        described = list(filter(_is_json, files))
        clips = (
            {base for name in files if is_media(name) for base in (name, name.rpartition(".")[0])} if described else ()
        )
        sample = [name for name in described if name[:-5] in clips][:_JSON_SAMPLE]
        rows = (_description(f"{folder}/{name}", self._options) for name in sample)
        return any(row.text or row.reason == READ_ERROR for row in rows)


def _is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def _description(location: str, options: SourceOptions) -> Row:
    try:
        return parse_description(read_small(location), location, options, options.column_choices())
    except Rejection as rejection:
        return Row(None).reject(rejection.reason, rejection.detail)


def media_in(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in entries(folder)[1] if is_media(name) and not name.startswith(".")]


def list_audio(
    request: Request, files: Callable[[], Iterable[list[str]]], *, speaker: str | None = None, paired_only: bool = False
) -> Listing:
    """``request.location`` is the folder that ids and speakers count from; ``speaker`` is for files right in it.

    ``files`` gives the files of a folder in one list.
    """
    root = request.location

    def row_for(pair: tuple[str, str | None]) -> Row:
        audio, sidecar = pair
        *folders, name = audio[len(root) :].lstrip("/").split("/")
        row = Row(None)
        if sidecar and not _is_json(sidecar):
            read_transcript(row, sidecar, request.options)
        elif sidecar and request.need_text:
            row = _description(sidecar, request.options)
        elif request.need_text:
            row.reject("empty_text", f"no {name.rpartition('.')[0]}.txt or .lab beside {audio}")
        if not request.need_text:
            row.reason = row.detail = None
        row.audio, row.name = audio, None if is_audio(name) else audio.rpartition(".")[0]
        row.speaker = row.speaker or speaker_from_path(folders, name) or speaker
        row.carried = {"split": split_among(folders)} | (row.carried or {})
        return row

    def clips() -> Iterator[str]:
        count, first = 0, None
        for media in files():
            yield from (chosen := clips_among(media))
            if len(chosen) < len(media):
                count, first = count + len(media) - len(chosen), first or min(set(media) - set(chosen))
        if first:
            listing.note(f"passed over {counted(count, 'file')} for audio of the same name, such as {first}")

    def rows() -> Iterator[Row]:
        sidecars = Sidecars(request.options)
        found = ((audio, sidecars.find(audio)) for audio in clips())
        pairs = (pair for pair in found if pair[1] or not paired_only)
        if not storage.is_remote(root):
            yield from map(row_for, pairs)
            return
        with ThreadPoolExecutor(16) as pool:
            while chunk := list(itertools.islice(pairs, 1024)):
                yield from pool.map(row_for, chunk)

    columns = "each audio file, with text from a .txt, .lab or .json beside it and its subfolder as the speaker"
    listing = Listing(root, "folder", columns, rows, found_on_disk=True, ids_are_keys=False)
    return listing
