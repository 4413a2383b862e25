"""JSUT, one speaker's Japanese: each subset has ``transcript_utf8.txt`` with lines of ``ID:text``, beside ``wav/``."""

import re
from collections.abc import Iterator

from ttsray.sources.listing import Request
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, matched_lines

_LINE = re.compile(r"([\w-]{2,}):(.*)")


def _entries(request: Request) -> Iterator[Entry]:
    for number, line in matched_lines(request, _LINE):
        yield number, line and (line[1], line[2], "ja")


CORPUS = KnownCorpus(
    name="jsut",
    file_name=r"transcript_utf8\.txt",
    start=_LINE,
    is_at=lambda location: location.endswith("/transcript_utf8.txt"),
    columns=("audio", "text", "language"),
    entries=_entries,
)
