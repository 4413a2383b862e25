"""A call or a podcast may have each person on a channel of their own. Such channels are cut apart, and not mixed."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ttsray.audio.decode import AudioRef, Header, iter_channels
from ttsray.audio.ffmpeg import GRID_S
from ttsray.steps.segmenter import Cut, ScansByChannel
from ttsray.steps.segmenters.pauses import FRAME_S

_BLOCK_FRAMES = 256
_SAMPLE_S, _SAMPLE_PLACES = 240, 12
_SAMPLE_GRID_S = GRID_S  # ffmpeg's formats are quickest to enter there

_LOUD_FRAMES = 16  # half a second: more than clicks fill
_FAINTEST_DB, _FLOOR_DB = -60, -90
_SPEECH_RANGE_DB = 20
# Sound that two channels share keeps its balance between them, wherever the microphones stand. With a person on each,
# the balance swings from side to side. By this much, each is 15 dB fainter on the other's channel.
_SWING_DB = 30

_ECHO_FRAMES = 48
_ECHO_CORRELATION = 0.75
_ECHO_UNDER_DB = 10


class MonoScanner(Protocol):
    """A ``Scanner`` of one channel, or of the mix."""

    def scan(self, ref: AudioRef, header: Header, part: int) -> bytes: ...

    def __call__(self, ref: AudioRef, header: Header, scans: Mapping[int, bytes] | None = None) -> list[Cut]: ...


class ByChannel:
    """A scanner that goes over each of a recording's separate channels, and over the mix of any others."""

    def __init__(self, scanner: MonoScanner) -> None:
        self._scanner = scanner

    def scan(self, ref: AudioRef, header: Header, part: int) -> bytes:
        return self._scanner.scan(ref, header, part)

    def __call__(self, ref: AudioRef, header: Header, scans: ScansByChannel | None = None) -> list[Cut]:
        scans = scans or {channel: {} for channel in scanned_channels(ref, header)}
        if ref.channel in scans:
            return self._scanner(ref, header, scans[ref.channel])
        channels = [channel for channel in scans if channel is not None]
        cuts = []
        for channel in channels:
            for cut in self._scanner(ref._replace(channel=channel), header, scans[channel]):
                cuts.append(cut._replace(channel=channel, name=cut.name and f"{cut.name}_ch{channel}"))
        levels_db = _levels_db(ref, header)
        judged = [_without_echo(cut, levels_db, channels) for cut in cuts if cut.reason != "no_speech"]
        return sorted(filter(None, judged), key=lambda cut: cut.offset_s) or cuts[:1]


def scanned_channels(ref: AudioRef, header: Header) -> Sequence[int | None]:
    return separate_channels(ref, header) or [ref.channel]


def separate_channels(ref: AudioRef, header: Header) -> list[int]:
    """The channels with speech, if each has its own. None at all if they are to be mixed."""
    if header.channels == 1 or ref.channel is not None:
        return []
    levels_db = np.concatenate([_levels_db(span, header) for span in _sample(ref, header)], axis=1)
    if levels_db.shape[1] < _LOUD_FRAMES:
        return []
    speaking = {}
    for channel, own_db in enumerate(levels_db):
        loud_db = np.sort(own_db)[-_LOUD_FRAMES]
        is_steady = loud_db - np.percentile(own_db, 5) < _SPEECH_RANGE_DB  # the hum of an unused input
        if loud_db > _FAINTEST_DB and not is_steady:
            speaking[channel] = own_db > loud_db - _SPEECH_RANGE_DB
    for one, other in itertools.combinations(speaking, 2):
        balance_db = levels_db[one] - levels_db[other]
        # Near the extremes, so that people who mostly speak at once are judged in each other's pauses.
        if np.percentile(balance_db[speaking[one]], 90) - np.percentile(balance_db[speaking[other]], 10) < _SWING_DB:
            return []
    return list(speaking) if len(speaking) > 1 else []


def _sample(ref: AudioRef, header: Header) -> list[AudioRef]:
    """Spans from all over the recording: a host may speak alone for minutes."""
    if header.duration_s <= _SAMPLE_S + _SAMPLE_GRID_S:
        return [ref]
    steps = np.unique(np.linspace(0, header.duration_s // _SAMPLE_GRID_S - 1, _SAMPLE_PLACES).round())
    starts_s = ((ref.start_s or 0) + steps * _SAMPLE_GRID_S).tolist()
    return [ref._replace(start_s=start_s, end_s=start_s + _SAMPLE_S / len(steps)) for start_s in starts_s]


def _levels_db(ref: AudioRef, header: Header) -> np.ndarray:
    """By channel and frame."""
    frame = FRAME_S * header.sample_rate
    powers = [np.zeros((0, header.channels))]
    for block in iter_channels(ref, round(frame * _BLOCK_FRAMES)):
        starts = np.arange(0, len(block), frame).astype(int)[:_BLOCK_FRAMES]
        with np.errstate(over="ignore", invalid="ignore"):  # the scanner rejects such samples
            powers.append(np.add.reduceat(block * block, starts) / frame)
    return np.asarray(10 * np.log10(np.nan_to_num(np.concatenate(powers).T) + 10 ** (_FLOOR_DB / 10)))


def _without_echo(cut: Cut, levels_db: np.ndarray, channels: list[int]) -> Cut | None:
    """A microphone also hears the other people, faintly. A cut of that alone is no clip: their own channel has it."""
    assert cut.channel is not None
    frames = slice(int(cut.offset_s / FRAME_S), math.ceil((cut.offset_s + cut.duration_s) / FRAME_S))
    own_db = levels_db[cut.channel, frames]
    others_db = {other: levels_db[other, frames] for other in channels if other != cut.channel}
    for other, other_db in others_db.items():
        # Of one voice that two channels have about alike, the first channel's copy stays.
        if _is_echo(own_db, other_db, under_db=-1 if other < cut.channel else 1):
            return None
    windows = [slice(start, start + _ECHO_FRAMES) for start in range(0, len(own_db) - _ECHO_FRAMES, _ECHO_FRAMES // 2)]
    for (other, other_db), window in itertools.product(others_db.items(), windows):
        if not cut.reason and _is_echo(own_db[window], other_db[window], _ECHO_UNDER_DB):
            detail = f"at {cut.offset_s:.1f} s: the person on channel {other} is heard on channel {cut.channel} too"
            return cut._replace(reason="two_voices", detail=detail)
    return cut


def _is_echo(own_db: np.ndarray, other_db: np.ndarray, under_db: float) -> bool:
    """Whether a channel rises and falls with another, and stays this far under it."""
    if len(own_db) < 2 or not (np.ptp(own_db) and np.ptp(other_db)):
        return False
    return bool(other_db.max() - own_db.max() > under_db and np.corrcoef(own_db, other_db)[0, 1] > _ECHO_CORRELATION)
