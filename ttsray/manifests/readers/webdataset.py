"""A WebDataset tar: neighbouring members that share a name up to its first dot are one clip."""

import itertools
import json
import tarfile
from collections.abc import Iterator

from ttsray.audio.containers import tar_member
from ttsray.core import storage
from ttsray.core.errors import Rejection, UsageError
from ttsray.manifests.listing import Listing, Request, Row
from ttsray.manifests.names import is_audio, is_hidden, speaker_from_path
from ttsray.manifests.readers.transcripts import parse_transcript
from ttsray.manifests.tables.fields import Fields, choices_by_name
from ttsray.manifests.tables.lines import MAX_LINE_CHARS, decode_small


def open_webdataset(request: Request) -> Listing:
    # The JSON's own path and times tell where the clip was cut from.
    choices = {"start": "", "end": ""} | choices_by_name(request)
    columns = "each audio member, with text from its .txt or .json"
    return Listing(request.location, "webdataset", columns, lambda: _rows(request, choices))


def _rows(request: Request, choices: dict[str, str]) -> Iterator[Row]:
    try:
        with storage.open_file(request.location) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            samples = ((key, list(members)) for key, members in itertools.groupby(_members(tar), _key))
            clips = (sample for sample in samples if any(_is_part(member.name) for member in sample[1]))
            for number, (key, members) in enumerate(clips, 1):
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
    return is_audio(name) or name.lower().endswith((".txt", ".lab", ".json"))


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
            record = _json_object(decode_small(*found, request.options), found[1])
            row = Fields(["audio", *record], {**choices, "audio": "audio"}).row(number, [None, *record.values()])
        if not (row.text and "text" in choices) and (found := read(".normalized.txt", ".txt", ".lab")):
            row.text = parse_transcript(*found, request.options) or row.text
    except Rejection as rejection:
        row.reject(rejection.reason, rejection.detail)
    *folders, name = key.split("/")
    row.name, row.speaker = key, row.speaker or speaker_from_path(folders, name)
    sounds = [member for member in members if is_audio(member.name)]
    if len(sounds) != 1:
        reason = "malformed_row" if sounds else "audio_missing"
        return row.reject(reason, f"{len(sounds)} audio files stand together under the name {key!r}")
    row.audio, row.audio_member = request.location, tar_member(sounds[0].name, sounds[0].offset_data, sounds[0].size)
    return row


def _json_object(text: str, name: str) -> dict[str, object]:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise Rejection("malformed_row", f"{name} is not a JSON object")
    return record
