"""LibriSpeech: in each chapter's folder, ``SPEAKER-CHAPTER.trans.txt`` has lines of ``ID TEXT``."""

import re
from collections.abc import Iterator

from ttsray.sources.listing import Request
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, matched_lines

_LINE = re.compile(r"((\w+)-\w+-\w+)(?:\s+(.*))?")


def _entries(request: Request) -> Iterator[Entry]:
    for number, line in matched_lines(request, _LINE):
        yield number, line and (line[1], line[3], line[2])


CORPUS = KnownCorpus(
    name="librispeech",
    file_name=r".+\.trans\.txt",
    start=re.compile(r"\w+-\w+-\w+ [^|\t]"),
    is_at=lambda location: location.endswith(".trans.txt"),
    columns=("audio", "text", "speaker"),
    entries=_entries,
    other_files=("SPEAKERS.TXT", "CHAPTERS.TXT", "BOOKS.TXT"),
    adds_only_text=True,
)
