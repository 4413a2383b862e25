"""A WebDataset tar: neighbouring members that share a name up to its first dot are one clip."""

import itertools
import posixpath
import tarfile
from collections.abc import Callable, Iterator

from ttsray.audio.containers import tar_member
from ttsray.core import storage
from ttsray.core.errors import Rejection, UsageError
from ttsray.sources.listing import Listing, Request, Row
from ttsray.sources.names import clips_among, is_hidden, is_media, speaker_from_path
from ttsray.sources.readers.transcripts import parse_description, parse_transcript
from ttsray.sources.tables.fields import choices_by_name
from ttsray.sources.tables.lines import MAX_LINE_CHARS

_TEXTS = (".txt", ".lab", ".json")


def open_webdataset(request: Request) -> Listing:
    choices = choices_by_name(request)
    columns = "each audio member, with text from its .txt or .json"
    listing: Listing = Listing(request.location, "webdataset", columns, lambda: _rows(request, choices, listing.note))
    return listing


def _rows(request: Request, choices: dict[str, str], note: Callable[[str], None]) -> Iterator[Row]:
    try:
        with storage.open_file(request.location) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            number = 0
            for key, group in itertools.groupby(_members(tar), _key):
                members = list(group)
                names = [member.name for member in members]
                if not any(map(_is_part, names)):
                    continue
                number += 1
                sounds = clips_among(names)
                for name in names:
                    if name not in sounds and not name.lower().endswith(_TEXTS):
                        note(f"members that end in {posixpath.splitext(name)[1] or 'no extension'} were left out")
                yield _row(tar, number, key, members, request, choices)
    except tarfile.TarError as error:
        raise UsageError(f"{request.location} is not a whole tar file ({error}). Copy it again.") from error


def _members(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header
        if member.isfile() and not any(is_hidden(part) for part in member.name.split("/") if part.strip(".")):
            yield member


def _key(member: tarfile.TarInfo) -> str:
    folder, slash, name = member.name.removeprefix("./").rpartition("/")
    return folder + slash + name.partition(".")[0]


def _is_part(name: str) -> bool:
    return is_media(name) or name.lower().endswith(_TEXTS)


def _row(
    tar: tarfile.TarFile,
    number: int,
    key: str,
    members: list[tarfile.TarInfo],
    request: Request,
    choices: dict[str, str],
) -> Row:
    def read(*suffixes: str) -> tuple[bytes, str] | None:
        for suffix, member in itertools.product(suffixes, members):
            if member.name.lower().endswith(suffix) and (file := tar.extractfile(member)):
                return file.read(MAX_LINE_CHARS + 1), member.name
        return None

    row = Row(number)
    try:
        if found := read(".json"):
            row = parse_description(*found, request.options, choices)
        if not (row.text and "text" in choices) and (found := read(".normalized.txt", ".txt", ".lab")):
            row.text = parse_transcript(*found, request.options) or row.text
    except Rejection as rejection:
        row.reject(rejection.reason, rejection.detail)
    *folders, name = key.split("/")
    row.line, row.name = number, key
    row.speaker = row.speaker or speaker_from_path(folders, name)
    names = clips_among([member.name for member in members])
    sounds = [member for member in members if member.name in names]
    if len(sounds) != 1:
        reason = "malformed_row" if sounds else "audio_missing"
        return row.reject(reason, f"{len(sounds)} audio files stand together under the name {key!r}")
    (sound,) = sounds
    row.audio, row.audio_member = request.location, tar_member(sound.name, sound.offset_data, sound.size)
    return row
