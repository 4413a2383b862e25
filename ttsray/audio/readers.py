"""Open a file with the decoder that can read it, and mend it where that decoder would stop early."""

import functools
import os
import stat
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

import soundfile

from ttsray.audio.chain import AudioReader, Chain, Link
from ttsray.audio.containers import ByteRange, open_bytes
from ttsray.audio.ffmpeg import HEAD_BYTES, FfmpegReader, demuxer_for
from ttsray.audio.plain_wav import PlainWavReader
from ttsray.audio.sndfile import SYSTEM_ERROR, SndfileReader, SoundFile
from ttsray.audio.streams import ends, wav
from ttsray.audio.streams.find import find_streams
from ttsray.audio.streams.source import Source, Stream, StreamFile
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import CUT_SHORT

_DESCRIPTORS = "/proc/{pid}/fd"
_LONG_SEARCH_BYTES = 256 << 10
_MAX_SEARCHES = 64
_SEARCHES: dict[tuple[str, str | None], tuple[storage.FileStat | None, list[Link]]] = {}
_SEARCHES_LOCK = threading.Lock()


class Opened(NamedTuple):
    reader: AudioReader
    check: Callable[[], None]
    """Raises the ``OSError`` of a failed read, which a decoder takes for the end of the file."""
    fault_at_end: Callable[[], str | None] = lambda: None
    """Why the reader's last frame is not the end of the sound, in words that follow the file's name."""


def open_reader(location: str, member: str | None, name: str, stack: ExitStack, all_of_it: bool = False) -> Opened:
    """Raises ``Rejection``, ``OSError`` or ``LibsndfileError``. ``stack`` closes the reader."""
    file = _File(location, member, name, stack, all_of_it)
    if plain := file.open_plain_wav():
        return Opened(plain, file.check)
    whole: SndfileReader | FfmpegReader | None
    try:
        whole = file.open_sndfile()
    except soundfile.LibsndfileError as error:
        if error.code == SYSTEM_ERROR:
            raise
        whole = file.open_ffmpeg()
        complaint = error.error_string

    if links := file.links(whole):
        chain = Chain(links, file.open_stream, whole.frames if whole else 0, name, stack)
        return Opened(chain, file.check, functools.partial(file.fault_at_end, chain, links))
    if not whole:
        raise Rejection("audio_unreadable", f"{name} is not audio, or is damaged: {complaint}")
    return Opened(whole, file.check, functools.partial(file.fault_at_end, whole, []))


class _File:
    def __init__(self, location: str, member: str | None, name: str, stack: ExitStack, all_of_it: bool) -> None:
        self._location, self._member, self._name, self._stack = location, member, name, stack
        self._all_of_it = all_of_it
        self._bytes: ByteRange | None = None
        remote = storage.is_remote(location)
        if member is None and not remote:
            # Opening here keeps the system's reason for a failure, and never waits on a pipe.
            self._descriptor = descriptor = os.open(location, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            info = os.fstat(descriptor)
            if not stat.S_ISREG(info.st_mode):
                raise FileNotFoundError(location)
            self._source = Source(lambda offset, count: os.pread(descriptor, count, offset), info.st_size, False)
        else:
            self._bytes = stack.enter_context(closing(open_bytes(location, member, whole=all_of_it)))
            stack.callback(self._bytes.check)  # a failed read outranks whatever the decoder made of it
            self._source = Source(self._bytes.read_at, self._bytes.size, remote)
        if not self._source.size:
            raise Rejection("audio_empty", f"{name} has no bytes")

    def check(self) -> None:
        if self._bytes:
            self._bytes.check()

    def fault_at_end(self, reader: AudioReader, links: list[Link]) -> str | None:
        if any(link.stream.is_cut for link in links[:-1]):
            return f"{CUT_SHORT} where another stream is joined to it"
        return ends.fault_at_end(self._source, reader.frames / reader.sample_rate, is_chain=len(links) > 1)

    def open_plain_wav(self) -> PlainWavReader | None:
        plain = wav.plain(self._source)
        return PlainWavReader(self._source, plain) if plain else None

    def open_sndfile(self) -> SndfileReader:
        try:
            file = SoundFile(self._bytes or os.dup(self._descriptor))  # libsndfile closes it, even if it fails
        except soundfile.LibsndfileError:
            # Only when it has the name does libsndfile look past padding for the first MP3 frame.
            is_named = not self._bytes and self._location.lower().endswith(".mp3")
            if not is_named or not self._source.read(0, 3).startswith((b"\0", b"ID3")) or self._demuxer():
                raise
            file = SoundFile(self._location)
        return SndfileReader(self._stack.enter_context(file), self._name)

    def open_ffmpeg(self) -> FfmpegReader | None:
        demuxer = self._demuxer()
        return self._ffmpeg(Stream((range(self._source.size),)), demuxer, self._stack) if demuxer else None

    def open_stream(self, stream: Stream, stack: ExitStack) -> AudioReader:
        if stream.demuxer:
            return self._ffmpeg(stream, stream.demuxer, stack)
        file = StreamFile(self._source, stream)
        stack.callback(file.check)
        return SndfileReader(stack.enter_context(SoundFile(file)), self._name, stream.frames, stream.halved)

    def links(self, whole: SndfileReader | FfmpegReader | None) -> list[Link]:
        """None at all if ``whole``, the file as it is, leaves nothing out.

        A long recording is opened once for each of its spans, so the last long searches are remembered.
        """
        if self._all_of_it:
            return self._search(whole)
        key = self._location, self._member
        if (known := _SEARCHES.get(key)) and known[0] == self._stamp():
            return known[1]
        links = self._search(whole)
        if self._source.bytes_read > _LONG_SEARCH_BYTES:
            stamp = self._stamp()
            with _SEARCHES_LOCK:
                _SEARCHES[key] = stamp, links
                if len(_SEARCHES) > _MAX_SEARCHES:
                    del _SEARCHES[next(iter(_SEARCHES))]
        return links

    def _search(self, whole: SndfileReader | FfmpegReader | None) -> list[Link]:
        streams = find_streams(self._source, whole.format if whole else None)
        if whole and len(streams) == 1 and whole.frames in streams[0].fair_guesses:
            return []
        links = []
        for stream in streams:
            with ExitStack() as stack:
                reader = self.open_stream(stream, stack)
                links.append(Link(stream, reader.sample_rate, reader.channels, reader.frames))
        return [] if whole and [link.frames for link in links] == [whole.frames] else links

    def _stamp(self) -> storage.FileStat | None:
        if self._bytes:
            return storage.stat(self._location)
        info = os.fstat(self._descriptor)
        return storage.FileStat(info.st_size, info.st_mtime_ns)

    def _demuxer(self) -> str | None:
        return demuxer_for(self._source.read(self._source.skip_tags(0), HEAD_BYTES))

    def _ffmpeg(self, stream: Stream, demuxer: str, stack: ExitStack) -> FfmpegReader:
        if not self._bytes and stream.pieces == (range(self._source.size),):
            return stack.enter_context(closing(FfmpegReader(self._location, demuxer, self._name)))
        file = StreamFile(self._source, stream)
        # A file with no name ends with the process, even a killed one. Only /proc lets ffmpeg open it: macOS has none.
        is_nameless = os.path.isdir(_DESCRIPTORS.format(pid=os.getpid()))
        temporary_file = tempfile.TemporaryFile if is_nameless else tempfile.NamedTemporaryFile
        copy = stack.enter_context(temporary_file())
        while chunk := file.read(1 << 20):
            copy.write(chunk)
        file.check()
        copy.flush()
        path = f"{_DESCRIPTORS.format(pid=os.getpid())}/{copy.fileno()}" if is_nameless else copy.name
        return stack.enter_context(closing(FfmpegReader(path, demuxer, self._name)))
