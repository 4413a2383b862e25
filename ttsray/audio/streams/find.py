"""Which streams a file holds, whatever its format."""

import itertools
from collections.abc import Iterator

from ttsray.audio.streams import flac, mp3, ogg, wav
from ttsray.audio.streams.source import Source, Stream

_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")


def find_streams(source: Source, format: str | None) -> list[Stream]:
    """None at all if the file is best read as it is.

    ``format`` is libsndfile's or ffmpeg's name for the file, if one of them could open it.
    """
    start, recognised = source.skip_tags(0), format is not None
    head = source.read(start, 12)
    if head.startswith(wav.MARKS) and head[8:] == b"WAVE":
        return wav.streams(source, start, recognised)
    if head.startswith(flac.MARK):
        return flac.streams(source, start, recognised)
    if head.startswith(ogg.MARK):
        return ogg.streams(source, start, recognised)
    if format in ("MP3", None):
        return mp3.streams(source, start, recognised)
    # ffmpeg plays on through joined files in its other containers.
    starts = {"mov": _mp4_starts(source), "asf": source.find(_ASF, 1)}.get(format or "", ())
    ends = list(itertools.pairwise([0, *starts, source.size]))
    return [Stream((range(*pair),), demuxer=format) for pair in ends] if len(ends) > 1 else []


def _mp4_starts(source: Source) -> Iterator[int]:
    at, movies, start = 0, 0, 0
    while len(box := source.read(at, 16)) >= 8:
        if box[4:8] == b"ftyp":
            start = at
        elif box[4:8] == b"moov":
            if movies and start:
                yield start
            movies, start = movies + 1, 0
        size = int.from_bytes(box[:4])
        size = int.from_bytes(box[8:]) if size == 1 else size
        if size < 8:
            return
        at += size
