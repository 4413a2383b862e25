"""Multilingual LibriSpeech: each split has ``transcripts.txt``, and its clips in ``audio/SPEAKER/BOOK/``."""

import re
from collections.abc import Iterator

from ttsray.sources.finding.walk import entries
from ttsray.sources.listing import Request
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, audio_folder, matched_lines

_LINE = re.compile(r"((\d+)_(\d+)_\d+)\t(.*)")
_FOLDER = re.compile(r"/mls_([a-z]+)(?:_opus)?/[^/]+/[^/]+$")
_LANGUAGES = {
    **{"english": "en", "german": "de", "dutch": "nl", "french": "fr"},
    **{"spanish": "es", "italian": "it", "portuguese": "pt", "polish": "pl"},
}


def _entries(request: Request) -> Iterator[Entry]:
    found = _FOLDER.search(request.location)
    language = _LANGUAGES.get(found[1]) if found else None
    for number, line in matched_lines(request, _LINE):
        yield number, line and (line[1], f"audio/{line[2]}/{line[3]}/{line[1]}", line[4], line[2], language)


def _is_at(location: str) -> bool:
    """With its audio laid out otherwise, the same file is a plain table."""
    folder, _, name = location.rpartition("/")
    if name != "transcripts.txt" or not audio_folder(location, "audio"):
        return False
    return any(map(str.isdigit, entries(f"{folder}/audio")[0]))


CORPUS = KnownCorpus(
    name="mls",
    file_name=r"transcripts\.txt",
    start=_LINE,
    is_at=_is_at,
    columns=("id", "audio", "text", "speaker", "language"),
    entries=_entries,
    other_files=("metainfo.txt",),
    adds_only_text=True,
    splits=True,
)
