"""Audio files, or spans of them, to mono float32. Whatever is wrong with a file is raised as a ``Rejection``."""

import os
import re
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import numpy as np
import soundfile

from ttsray.audio.containers import ByteRange, open_bytes
from ttsray.audio.ffmpeg import FfmpegReader, demuxer_for
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR
from ttsray.core.storage import is_remote

SPAN_SLACK_S = 0.1
"""How far a span may run past the end of its file: manifests round their times."""

_SAMPLE_RATES = range(1_000, 768_001)
_SYSTEM_ERROR = 2  # libsndfile's code for a failed system call
_UNKNOWN_FRAMES = 1 << 60
_UNKNOWN_WAV_BYTES = 0x7F00_0000  # programs that write to a pipe put a size above this in the header
_SHORT_WAV = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_MP3_LEAD_IN_FRAMES = 32 * 1152  # an MP3 frame draws on the bytes of earlier ones


class AudioRef(NamedTuple):
    location: str
    member: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    channel: int | None = None


class Header(NamedTuple):
    sample_rate: int
    channels: int
    frames: int
    """Of the span, not of the file."""

    @property
    def duration_s(self) -> float:
        return self.frames / self.sample_rate


def read_header(ref: AudioRef) -> Header:
    with _open(ref) as reader:
        return Header(reader.sample_rate, reader.channels, len(_span(ref, reader)))


def decode(ref: AudioRef, start: int = 0, frames: int | None = None) -> tuple[np.ndarray, int]:
    """The samples and their rate. ``start`` and ``frames`` count within the span, and are cut at its end."""
    with _open(ref) as reader:
        span = _span(ref, reader)[start:][:frames]
        blocks = list(_mono_blocks(ref, reader, span, len(span)))
        return blocks[0] if len(blocks) == 1 else np.concatenate([np.empty(0, np.float32), *blocks]), reader.sample_rate


def iter_blocks(ref: AudioRef, frames: int) -> Iterator[np.ndarray]:
    """The span, ``frames`` samples at a time."""
    with _open(ref) as reader:
        yield from _mono_blocks(ref, reader, _span(ref, reader), frames)


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Keeps soundfile from seeking after each read, which is slow and corrupts MP3. ``seek`` still works."""
        return False


class _SndfileReader:
    def __init__(self, file: _SoundFile, name: str) -> None:
        self._file = file
        self._position = 0
        self.sample_rate, self.channels, self.frames = file.samplerate, file.channels, file.frames
        if self.frames > _UNKNOWN_FRAMES:  # written to a pipe
            self.frames = sum(map(len, self.blocks(0, self.frames, 1 << 16)))
        elif short := _SHORT_WAV.search(file.extra_info):
            promised, held = int(short[1]), int(short[2])
            if held < 0.98 * promised and promised < _UNKNOWN_WAV_BYTES:
                raise Rejection("audio_unreadable", f"{name} is cut short: it holds {held:,} of {promised:,} bytes")

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        if start != self._position:
            lead_in = min(start, _MP3_LEAD_IN_FRAMES) if self._file.format == "MP3" else 0
            self._file.seek(start - lead_in)
            self._file.read(lead_in, "float32")
            self._position = start
        while count and len(block := self._read(min(size, count))):
            count -= len(block)
            self._position += len(block)
            yield block

    def _read(self, frames: int) -> np.ndarray:
        if self._file.subtype != "PCM_16":
            return self._file.read(frames, "float32", always_2d=True)
        # The same values in one system call. To convert them itself, libsndfile reads 8 kB at a time.
        block = self._file.read(frames, "int16", always_2d=True).astype(np.float32)
        block *= 2**-15
        return block


_Reader = _SndfileReader | FfmpegReader

_LONG_MP3_S = 60
_MAX_OPEN_MP3S = 32
_OPEN_MP3S: dict[tuple[int, str, int, int], tuple[_Reader, ExitStack]] = {}
_OPEN_MP3S_LOCK = threading.Lock()


def _name(ref: AudioRef) -> str:
    return f"{ref.location} ({ref.member})" if ref.member else ref.location


def _span(ref: AudioRef, reader: _Reader) -> range:
    rate, length_s = reader.sample_rate, reader.frames / reader.sample_rate
    if rate not in _SAMPLE_RATES:
        raise Rejection("audio_unreadable", f"{_name(ref)} claims a sample rate of {rate} Hz")
    if ref.channel is not None and not 0 <= ref.channel < reader.channels:
        raise Rejection("no_such_channel", f"channel {ref.channel} (from 0), and {_name(ref)} has {reader.channels}")
    start_s, end_s = ref.start_s or 0.0, length_s if ref.end_s is None else ref.end_s
    if end_s > length_s + SPAN_SLACK_S or (start_s and start_s >= length_s):
        asked = f"{start_s:g} s to " + ("the end" if ref.end_s is None else f"{end_s:g} s")
        raise Rejection("span_past_end", f"{asked}, and {_name(ref)} lasts {length_s:.2f} s")
    return range(round(start_s * rate), min(round(end_s * rate), reader.frames))


def _mono_blocks(ref: AudioRef, reader: _Reader, span: range, size: int) -> Iterator[np.ndarray]:
    if not span:
        return
    missing = len(span)
    for block in reader.blocks(span.start, len(span), size):
        missing -= len(block)
        yield _mono(block, ref.channel)
    if missing > max(SPAN_SLACK_S * reader.sample_rate, 0.02 * len(span)):  # a lossy file's length is an estimate
        missing_s = missing / reader.sample_rate
        raise Rejection("audio_unreadable", f"{_name(ref)} is cut short: {missing_s:.2f} s are missing")


def _mono(block: np.ndarray, channel: int | None) -> np.ndarray:
    channels = block.shape[1]
    if channel is not None or channels == 1:
        return np.ascontiguousarray(block[:, channel or 0])
    with np.errstate(invalid="ignore", over="ignore"):
        total = block[:, 0] + block[:, 1]  # many times faster than a mean over the short axis
        for index in range(2, channels):
            total += block[:, index]
        total /= channels
    return total


@contextmanager
def _open(ref: AudioRef) -> Iterator[_Reader]:
    try:
        with ExitStack() as stack:
            is_local_mp3 = ref.location[-4:].lower() == ".mp3" and not is_remote(ref.location)
            yield stack.enter_context(_kept_open(ref)) if is_local_mp3 else _reader(ref, stack)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise Rejection("audio_missing", f"no file at {ref.location}") from error
    except OSError as error:
        raise Rejection(READ_ERROR, f"{_name(ref)}: {error.strerror or error}") from error
    except soundfile.LibsndfileError as error:
        if error.code == _SYSTEM_ERROR:
            raise Rejection(READ_ERROR, f"{_name(ref)}: {error.error_string}") from error
        raise Rejection("audio_unreadable", f"{_name(ref)} is damaged or cut short: {error.error_string}") from error


@contextmanager
def _kept_open(ref: AudioRef) -> Iterator[_Reader]:
    """An MP3 has no index, so a newly opened one is scanned up to each span. The last long ones stay open."""
    info = os.stat(ref.location)
    key = (os.getpid(), ref.location, info.st_size, info.st_mtime_ns)
    with ExitStack() as stack:
        with _OPEN_MP3S_LOCK:
            kept = _OPEN_MP3S.pop(key, None)  # taken out, so that nobody else moves its position
        if kept:
            stack.push(kept[1])
        reader = kept[0] if kept else _reader(ref, stack)
        yield reader
        if reader.frames > _LONG_MP3_S * reader.sample_rate:
            with _OPEN_MP3S_LOCK:
                if key not in _OPEN_MP3S:
                    _OPEN_MP3S[key] = reader, kept[1] if kept else stack.pop_all()
                    stack.pop_all()
                if len(_OPEN_MP3S) > _MAX_OPEN_MP3S:
                    _OPEN_MP3S.pop(next(iter(_OPEN_MP3S)))[1].close()


def _reader(ref: AudioRef, stack: ExitStack) -> _Reader:
    plain = ref.member is None and not is_remote(ref.location)
    data = None if plain else _open_bytes(ref, stack)
    try:
        return _SndfileReader(stack.enter_context(_SoundFile(data or _descriptor(ref.location))), _name(ref))
    except soundfile.LibsndfileError as error:
        if error.code == _SYSTEM_ERROR:
            raise
        complaint = error.error_string

    # libsndfile blames the format for a failed read too. Reading here lets the system speak for itself.
    data = data or _open_bytes(ref, stack)
    data.seek(0)
    head = data.read(16)
    data.check()
    if not head:
        raise Rejection("audio_empty", f"{_name(ref)} has no bytes")
    if demuxer := demuxer_for(head):
        return FfmpegReader(ref.location if plain else _local_copy(data, stack), demuxer, _name(ref))
    if plain and ref.location.lower().endswith(".mp3") and head.startswith((b"\0", b"ID3")):
        # Only when it has the name does libsndfile look past padding for the first MP3 frame.
        return _SndfileReader(stack.enter_context(_SoundFile(ref.location)), _name(ref))
    raise Rejection("audio_unreadable", f"{_name(ref)} is not audio, or is damaged: {complaint}")


def _open_bytes(ref: AudioRef, stack: ExitStack) -> ByteRange:
    data = stack.enter_context(closing(open_bytes(ref.location, ref.member)))
    stack.callback(data.check)  # a failed read outranks whatever the decoder made of it
    return data


def _descriptor(path: str) -> int:
    """libsndfile closes it. Opening here keeps the system's reason for a failure, and never waits on a pipe."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(path)
    return descriptor


def _local_copy(data: ByteRange, stack: ExitStack) -> str:
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="ttsray-"))  # noqa: SIM115
    data.seek(0)
    while chunk := data.read(1 << 20):
        copy.write(chunk)
    data.check()
    copy.flush()
    return copy.name
