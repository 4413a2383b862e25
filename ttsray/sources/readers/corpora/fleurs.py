"""FLEURS: ``LANGUAGE/SPLIT.tsv`` has seven columns and no header. Its number is the sentence's, not a speaker's."""

import posixpath
import re
from collections.abc import Iterator

from ttsray.sources.listing import Request
from ttsray.sources.names import stem
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, audio_folder
from ttsray.sources.tables.cells import Dialect
from ttsray.sources.tables.lines import read_lines

_LANGUAGE = re.compile(r"[a-z]{2,3}(_[a-z]{4})?_([a-z]{2}|\d{3})")
_CELLS = Dialect("\t", quoted=False)


def _entries(request: Request) -> Iterator[Entry]:
    place, name = posixpath.split(request.location)
    split = name.partition(".")[0]
    folder = audio_folder(request.location, f"audio/{split}", split)
    found = _LANGUAGE.fullmatch(posixpath.basename(place))
    language = found[0] if found else None
    for number, line in read_lines(request.location, request.options):
        match _CELLS.split(line):
            case [sentence, file, written, normalised, _, _, gender]:
                yield number, (stem(file), folder + file, written, normalised, sentence, gender, language)
            case _:
                yield number, None


CORPUS = KnownCorpus(
    name="fleurs",
    file_name=r"(train|dev|test)\.tsv",
    start=re.compile(r"\d+\t\d+\.wav(\t[^\t\n]*){3}\t\d+\t[A-Z]+\s*$", re.MULTILINE),
    columns=("id", "audio", "text", "normalized_text", "sentence_id", "gender", "language"),
    entries=_entries,
)
