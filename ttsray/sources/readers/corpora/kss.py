"""KSS, one speaker's Korean: ``path|as written|as spoken|in jamo|seconds|in English``."""

import re
from collections.abc import Iterator

from ttsray.sources.listing import Request
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, audio_folder, matched_lines

_LINE = re.compile(r"(\d/\d_\d{4}\.wav)\|([^|\n]*)\|([^|\n]*)\|[^|\n]*\|([^|\n]*)(?:\|(.*))?")
_START = re.compile(r"\d/\d_\d{4}\.wav(\|[^|\n]*[\uac00-\ud7a3][^|\n]*){2}\|[^|\n]*\|\d")


def _entries(request: Request) -> Iterator[Entry]:
    folder = audio_folder(request.location, "kss")  # one archive has the list above the audio's folder
    for number, line in matched_lines(request, _LINE):
        yield number, line and (line[1][2:-4], folder + line[1], line[3], line[2], line[4], line[5], "ko")


CORPUS = KnownCorpus(
    name="kss",
    file_name=r"transcript(\.v[\d.]+)?\.txt",
    start=_START,
    columns=("id", "audio", "text", "raw_text", "duration", "translation", "language"),
    entries=_entries,
)
