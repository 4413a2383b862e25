"""CMU ARCTIC and other FestVox voices: ``etc/txt.done.data`` has lines of ``( ID "Text." )``, for clips in ``wav/``."""

import re
from collections.abc import Iterator

from ttsray.sources.listing import Request
from ttsray.sources.readers.known_corpus import Entry, KnownCorpus, audio_folder, matched_lines

_LINE = re.compile(r'\(\s*([^\s"]+)\s+"(.*)"\s*\)\s*')
_VOICE = re.compile(r"/(?:cmu_us_(\w+)_arctic|(cmu_\w+))/etc/[^/]+$")


def _entries(request: Request) -> Iterator[Entry]:
    voice = _VOICE.search(request.location)
    speaker = (voice[1] or voice[2]) if voice else None
    prefix = f"{speaker}/" if speaker else ""  # every voice has an arctic_a0001
    folder = audio_folder(request.location, "../wav") if "/etc/" in request.location else ""
    for number, line in matched_lines(request, _LINE):
        yield number, line and (prefix + line[1], folder + line[1], line[2].replace('\\"', '"'), speaker)


CORPUS = KnownCorpus(
    name="arctic",
    file_name=r"txt\.done\.data",
    start=_LINE,
    columns=("id", "audio", "text", "speaker"),
    entries=_entries,
    adds_only_text=True,
)
