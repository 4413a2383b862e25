"""Audio files with no manifest: each is a clip, and its transcript is a file of the same name."""

import functools
import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ttsray.core import storage
from ttsray.manifests.finding.walk import entries
from ttsray.manifests.listing import Listing, Request, Row
from ttsray.manifests.names import is_audio, speaker_from_path, split_among, stem
from ttsray.manifests.readers.transcripts import read_transcript

SIDECARS = (".normalized.txt", ".txt", ".lab", ".original.txt")

_MICROPHONE = re.compile(r"_mic\d$")


class Sidecars:
    """Finds transcripts by listing each folder once."""

    def __init__(self) -> None:
        self._names = functools.lru_cache(maxsize=4)(self._list)

    def find(self, audio: str) -> str | None:
        folder, name = posixpath.split(audio)
        above, speaker = posixpath.split(folder)
        places = [(folder, stem(name)), (folder, name)]
        if posixpath.basename(above).startswith("wav"):  # VCTK's twin trees
            places.append((f"{posixpath.dirname(above)}/txt/{speaker}", _MICROPHONE.sub("", stem(name))))
        if speaker.lower().startswith(("wav", "audio")):
            places.append((f"{above}/txt", stem(name)))
        for (place, base), suffix in itertools.product(places, SIDECARS):
            if found := self._names(place).get((base, suffix)):
                return f"{place}/{found}"
        return None

    @staticmethod
    def _list(folder: str) -> dict[tuple[str, str], str]:
        files = entries(folder)[1] if storage.is_folder(folder) else []
        return {(name[: -len(s)], s): name for name in files for s in SIDECARS if name.lower().endswith(s)}


def audio_in(folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        yield from (f"{folder}/{name}" for name in entries(folder)[1] if is_audio(name) and not name.startswith("."))


def list_audio(
    request: Request, files: Callable[[], Iterable[str]], *, speaker: str | None = None, paired_only: bool = False
) -> Listing:
    """``request.location`` is the folder that ids and speakers count from; ``speaker`` is for files right in it."""
    root = request.location

    def row_for(pair: tuple[str, str | None]) -> Row:
        audio, sidecar = pair
        *folders, name = audio[len(root) :].lstrip("/").split("/")
        row = Row(None, audio, speaker=speaker_from_path(folders, name) or speaker)
        row.carried = {"split": split_among(folders)}
        if sidecar:
            read_transcript(row, sidecar, request.options)
        elif request.need_text:
            row.reject("empty_text", f"no {stem(name)}.txt or .lab beside {audio}")
        if not request.need_text:
            row.reason = row.detail = None
        return row

    def rows() -> Iterator[Row]:
        sidecars = Sidecars()
        found = ((audio, sidecars.find(audio)) for audio in files())
        pairs = (pair for pair in found if pair[1] or not paired_only)
        if not storage.is_remote(root):
            yield from map(row_for, pairs)
            return
        with ThreadPoolExecutor(16) as pool:
            while chunk := list(itertools.islice(pairs, 1024)):
                yield from pool.map(row_for, chunk)

    columns = "each audio file, with text from a .txt or .lab beside it and its subfolder as the speaker"
    return Listing(root, "folder", columns, rows, found_on_disk=True)
