"""Streams one after the other, as one recording at the first one's sample rate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

import numpy as np

from ttsray.audio.resample import MAX_RATE, period, resample
from ttsray.audio.streams.source import Stream
from ttsray.core.errors import Rejection
from ttsray.core.rows import CUT_SHORT

_MIN_RATE = 1000
_BLOCK_FRAMES = 1 << 18
_ZERO_CROSSINGS = 32


class AudioReader(Protocol):
    sample_rate: int
    channels: int
    frames: int

    def revision(self, span: range) -> int:
        """What ``Header.revision`` says."""
        ...

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        """Arrays of ``size`` frames by channels. They end early if the file does."""
        ...


class Link(NamedTuple):
    """A stream, and what its decoder says of it."""

    stream: Stream
    sample_rate: int
    channels: int
    frames: int


def check_rate(rate: int, name: str) -> None:
    if not _MIN_RATE <= rate <= MAX_RATE:
        raise Rejection("audio_unreadable", f"{name} claims a sample rate of {rate} Hz")


def check_missing(missing: int, frames: int, rate: int, name: str) -> None:
    if missing > max(0.1 * rate, 0.02 * frames):  # a lossy file's length is an estimate
        raise Rejection("audio_unreadable", f"{name} {CUT_SHORT}: {missing / rate:.2f} s are missing")


class Chain:
    """Only one stream is open at a time: there may be thousands."""

    def __init__(
        self,
        links: Sequence[Link],
        open_stream: Callable[[Stream, ExitStack], AudioReader],
        stated_frames: int,
        name: str,
        stack: ExitStack,
    ) -> None:
        """``stated_frames`` is the length by the file's first header alone."""
        self._links, self._open_stream, self._name = links, open_stream, name
        self._stack = stack.enter_context(ExitStack())
        self._current: tuple[int, AudioReader] | None = None
        for link in links:
            check_rate(link.sample_rate, name)
        self.sample_rate, channels = links[0].sample_rate, {link.channels for link in links}
        self._lengths = [link.frames * self.sample_rate // link.sample_rate for link in links]
        self.frames, self.channels = sum(self._lengths), max(channels)
        self._unchanged = min(stated_frames, self._lengths[0], self.frames - 1)
        if len(channels - {1}) > 1:
            counts = " and ".join(map(str, sorted(channels)))
            raise Rejection("audio_unreadable", f"{name} joins recordings with {counts} channels: split or convert it")

    def revision(self, span: range) -> int:
        return 1 if span.stop > self._unchanged else self._reader(0).revision(span)

    def blocks(self, start: int, count: int, size: int) -> Iterator[np.ndarray]:
        block, filled = np.empty((min(size, count), self.channels), np.float32), 0
        for piece in self._pieces(start, start + count):
            while len(piece):
                taken = min(len(piece), len(block) - filled)
                block[filled : filled + taken] = piece[:taken]  # a mono stream fills every channel
                piece, filled, count = piece[taken:], filled + taken, count - taken
                if filled == len(block):
                    yield block
                    block, filled = np.empty((min(size, count), self.channels), np.float32), 0
        if filled:
            yield block[:filled]

    def _pieces(self, start: int, stop: int) -> Iterator[np.ndarray]:
        for index, length in enumerate(self._lengths):
            if span := range(max(start, 0), min(stop, length)):
                reader, missing = self._reader(index), len(span)
                if reader.sample_rate == self.sample_rate:
                    pieces = reader.blocks(span.start, len(span), _BLOCK_FRAMES)
                else:
                    pieces = self._resampled(reader, span)
                for piece in pieces:
                    missing -= len(piece)
                    yield piece
                if missing and index + 1 < len(self._lengths):
                    check_missing(missing, len(span), self.sample_rate, self._name)
                    yield np.zeros((missing, 1), np.float32)  # so that the next stream starts at its time
            start, stop = start - length, stop - length

    def _resampled(self, reader: AudioReader, span: range) -> Iterator[np.ndarray]:
        """Each block starts where the two sample grids meet, and is read with the filter's reach around it."""
        period_in, period_out = period(reader.sample_rate, self.sample_rate)
        margin = 2 * _ZERO_CROSSINGS // min(period_in, period_out) + 1
        for start in span[::_BLOCK_FRAMES]:
            stop = min(start + _BLOCK_FRAMES, span.stop)
            first = max(start // period_out - margin, 0)
            count = min((stop // period_out + 1 + margin) * period_in, reader.frames) - first * period_in
            for block in reader.blocks(first * period_in, count, count):
                channels = [
                    resample(channel, reader.sample_rate, self.sample_rate, zero_crossings=_ZERO_CROSSINGS)
                    for channel in block.T
                ]
                yield np.stack(channels, axis=1)[start - first * period_out : stop - first * period_out]

    def _reader(self, index: int) -> AudioReader:
        if not self._current or self._current[0] != index:
            self._current = None
            self._stack.close()
            self._current = index, self._open_stream(self._links[index].stream, self._stack)
        return self._current[1]
