"""Baker (CSMSC), one speaker's Mandarin: a line of id and text with prosody marks, then an indented one of pinyin."""

import itertools
import re
from collections.abc import Iterator

from ttsray.sources.listing import Request
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, audio_folder
from ttsray.sources.tables.lines import read_lines
from ttsray.sources.unspoken import without_prosody

_LINE = re.compile(r"(\d{6})\s+(.*)")


def _entries(request: Request) -> Iterator[Entry]:
    folder = audio_folder(request.location, "../Wave", "Wave")
    lines = itertools.chain(read_lines(request.location, request.options), [(0, "")])
    after_text = False
    for (number, text), (_, following) in itertools.pairwise(lines):
        if line := _LINE.fullmatch(text):
            pinyin = following if following[:1].isspace() else None
            yield number, (line[1], folder + line[1], without_prosody(line[2]), pinyin, line[2], "zh")
        elif not (after_text and text[0].isspace()):
            yield number, None
        after_text = line is not None


CORPUS = KnownCorpus(
    name="baker",
    file_name=r"\d{6}-\d{6}\.txt",
    start=re.compile(r"\d{6}[\t ].*\n[\t ]+[a-z]+[1-5]\s"),
    columns=("id", "audio", "text", "pinyin", "prosody", "language"),
    entries=_entries,
    adds_only_text=True,
)
