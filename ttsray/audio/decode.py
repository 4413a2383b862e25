"""Audio files, or spans of them, to mono float32. Whatever is wrong with a file is raised as a ``Rejection``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import soundfile

from ttsray.audio.chain import AudioReader, check_missing, check_rate
from ttsray.audio.channels import Mixer
from ttsray.audio.kept import reader_of
from ttsray.audio.readers import Opened
from ttsray.audio.sndfile import SYSTEM_ERROR
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR

SPAN_SLACK_S = 0.1
"""How far a span may run past the end of its file: manifests round their times."""

REVISION = 2
"""Raise it when some file starts to be read differently, or rejected: the next run then opens every file again."""

_CHECK_FRAMES = 1 << 20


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

    revision: int = 0
    """The last ``REVISION`` of the readers that gave this span other samples. What was stored before is out of date."""

    @property
    def duration_s(self) -> float:
        return self.frames / self.sample_rate


_HELD: ContextVar[tuple[AudioRef, Opened] | None] = ContextVar("held", default=None)


def read_header(ref: AudioRef) -> Header:
    with headers_of(ref) as header:
        return header(ref)


@contextmanager
def headers_of(file: AudioRef) -> Iterator[Callable[[AudioRef], Header]]:
    """Open a file once, for the headers of any of its spans."""
    with _open(file) as opened:
        yield lambda ref: _header(ref, opened)


@contextmanager
def holding(ref: AudioRef) -> Iterator[Header]:
    """Fetch a short file once, for its header and for whatever decodes it within the block."""
    with _open(ref, all_of_it=True) as opened:
        token = _HELD.set((ref, opened))
        try:
            yield _header(ref, opened)
        finally:
            _HELD.reset(token)


def decode(ref: AudioRef, start: int = 0, frames: int | None = None) -> tuple[np.ndarray, int]:
    """The samples and their rate. ``start`` and ``frames`` count within the span, and are cut at its end."""
    from_start, to_end = not (ref.start_s or start), ref.end_s is None and frames is None
    with _open(ref, all_of_it=from_start and to_end) as opened:
        reader, span = opened.reader, _span(ref, opened)[start:][:frames]
        blocks = list(_mono_blocks(ref, reader, span, len(span)))
        samples = blocks[0] if len(blocks) == 1 else np.concatenate([np.empty(0, np.float32), *blocks])
        return samples, reader.sample_rate


def iter_blocks(ref: AudioRef, frames: int) -> Iterator[np.ndarray]:
    """The span, ``frames`` samples at a time. A rejection may come after the last block."""
    with _open(ref) as opened:
        yield from _mono_blocks(ref, opened.reader, _span(ref, opened), frames)


def iter_channels(ref: AudioRef, frames: int) -> Iterator[np.ndarray]:
    """What there is of the span, unmixed and unchecked, in arrays of ``frames`` by channels."""
    with _open(ref) as opened:
        if span := _span(ref, opened):
            yield from opened.reader.blocks(span.start, len(span), frames)


def check_channels(ref: AudioRef) -> None:
    """Decode the span, only to reject it if its channels cancel."""
    for _ in iter_blocks(ref, _CHECK_FRAMES):
        pass


def _name(ref: AudioRef) -> str:
    return f"{ref.location} ({ref.member})" if ref.member else ref.location


def _header(ref: AudioRef, opened: Opened) -> Header:
    reader, span = opened.reader, _span(ref, opened)
    return Header(reader.sample_rate, reader.channels, len(span), reader.revision(span))


def _span(ref: AudioRef, opened: Opened) -> range:
    reader = opened.reader
    check_rate(reader.sample_rate, _name(ref))
    rate, length_s = reader.sample_rate, reader.frames / reader.sample_rate
    if ref.channel is not None and not 0 <= ref.channel < reader.channels:
        raise Rejection("no_such_channel", f"channel {ref.channel} (from 0), and {_name(ref)} has {reader.channels}")
    start_s, end_s = ref.start_s or 0.0, length_s if ref.end_s is None else ref.end_s
    if end_s >= length_s and (fault := opened.fault_at_end()):  # the spans before it are as good as ever
        raise Rejection("audio_unreadable", f"{_name(ref)} {fault}")
    if end_s > length_s + SPAN_SLACK_S or (start_s and start_s >= length_s):
        asked = f"{start_s:g} s to " + ("the end" if ref.end_s is None else f"{end_s:g} s")
        raise Rejection("span_past_end", f"{asked}, and {_name(ref)} lasts {length_s:.2f} s")
    return range(round(start_s * rate), min(round(end_s * rate), reader.frames))


def _mono_blocks(ref: AudioRef, reader: AudioReader, span: range, size: int) -> Iterator[np.ndarray]:
    if not span:
        return
    missing, mixer = len(span), Mixer(ref.channel, reader.sample_rate)
    for block in reader.blocks(span.start, len(span), size):
        missing -= len(block)
        yield mixer.mono(block)
    check_missing(missing, len(span), reader.sample_rate, _name(ref))
    mixer.check(_name(ref))


@contextmanager
def _open(ref: AudioRef, all_of_it: bool = False) -> Iterator[Opened]:
    held = _HELD.get()
    try:
        if held and held[0] == ref:
            yield held[1]
        else:
            with reader_of(ref.location, ref.member, _name(ref), all_of_it) as opened:
                yield opened
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise Rejection("audio_missing", f"no file at {ref.location}") from error
    except OSError as error:
        raise Rejection(READ_ERROR, f"{_name(ref)}: {error.strerror or error}") from error
    except soundfile.LibsndfileError as error:
        if error.code == SYSTEM_ERROR:
            raise Rejection(READ_ERROR, f"{_name(ref)}: {error.error_string}") from error
        raise Rejection("audio_unreadable", f"{_name(ref)} is damaged or cut short: {error.error_string}") from error
