"""Which sound track of a file a player plays, and when it plays each part of it.

A decoder gives a track's samples end to end. A player keeps to their time stamps, and so do subtitles: it is silent
before sound that starts late, and wherever a recorder dropped some.
"""

import functools
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ttsray.audio.ffmpeg_programs import MediaFile, TrackFormat, decoding, probe
from ttsray.audio.streams.ends import MAX_MISSING_S
from ttsray.core.errors import Rejection
from ttsray.core.rows import CUT_SHORT, READ_ERROR

_ENTRIES = (
    "stream=codec_name,sample_rate,channels,duration,start_time,nb_frames"
    ":stream_disposition=default,comment,visual_impaired:format=start_time"
)
_SILENT_PEAK = 1e-3  # -60 dBFS: an input with nothing plugged in stays under it
_READ_BYTES = 1 << 18
_MAX_SEEK_S = 100 * 3600  # a damaged header may claim years
_CLOCK_SLACK_S = 0.03  # time stamps are rounded, and a codec's delay is counted in different ways
_MIN_GAP_S, _MAX_GAP_S = 0.15, 600  # less is a codec's delay, and more a damaged time stamp
_JUMP_S = 0.25
_PROOF_PACKETS = 3  # a decoder stamps what it flushes at the end as it likes
_COUNTED = ("wv", "ape")  # their headers count the samples, and give no size
_PACKET_FRAMES = {"aac": (1024, 2048), "alac": (4096,), "mp3": (576, 1152), "ac3": (1536,), "eac3": (1536,)}


class UnbrokenSound(NamedTuple):
    """Sound with no gap in it."""

    played: range
    """Its frames, as a player counts them."""
    decoded_start: int
    """Its first frame, as the decoder counts them."""


class Track(NamedTuple):
    format: TrackFormat
    stretches: Sequence[UnbrokenSound]
    clock: Sequence[float]
    """The file's time at each whole second of decoded sound. A ``range`` if the two never differ."""


@functools.lru_cache(maxsize=1024)
def find_track(file: MediaFile, stamp: tuple[int, int]) -> Track:
    """``stamp`` tells the cache that the file has changed."""
    answer = probe(file, _ENTRIES)
    if not (streams := answer.get("streams")):
        raise Rejection("no_sound_track", f"{file.name} has no sound track")
    format = _choose(file, streams)
    stream, rate = streams[format.number], format.sample_rate
    start_s = float(answer.get("format", {}).get("start_time", 0))

    # Most containers state no length, or guess it from the bit rate.
    stated = round(float(stream.get("duration", 0)) * rate)
    is_mp4 = file.demuxer == "mov" and stated > 0
    if not (is_mp4 and _packets_fill(stream, stated, rate)):
        frames, clock, gaps = _measure(file, format, start_s)
        if file.demuxer in _COUNTED and (missing_s := (stated - frames) / rate) > MAX_MISSING_S:
            raise Rejection("audio_unreadable", f"{file.name} {CUT_SHORT}: {missing_s:.2f} s are missing")
        if gaps or not is_mp4:
            return _track(format, frames, clock, gaps)
    late_s = float(stream.get("start_time", start_s)) - start_s
    return _track(format, stated, np.arange(min(stated // rate, _MAX_SEEK_S) + 1) + late_s, {})


def _choose(file: MediaFile, streams: list[dict[str, Any]]) -> TrackFormat:
    """The default track, else the first that is no commentary. One without sound gives way to the next."""

    def rank(format: TrackFormat) -> tuple[bool, bool]:
        marks = streams[format.number].get("disposition", {})
        return not marks.get("default"), bool(marks.get("comment") or marks.get("visual_impaired"))

    formats = []
    for number, stream in enumerate(streams):
        format = TrackFormat(number, int(stream.get("sample_rate", 0)), int(stream.get("channels", 0)))
        if format.sample_rate and format.channels:
            formats.append(format)
    if not formats:
        raise Rejection("audio_unreadable", f"the sound track of {file.name} is empty, or in an unknown format")
    if len(formats) == 1:
        return formats[0]
    formats.sort(key=rank)
    return next((format for format in formats if _has_sound(file, format)), formats[0])


def _has_sound(file: MediaFile, format: TrackFormat) -> bool:
    try:
        with decoding(file, format, "f32le") as output:
            while data := output.read(_READ_BYTES):
                if (np.abs(np.frombuffer(data, np.float32, len(data) // 4)) > _SILENT_PEAK).any():
                    output.close()
                    return True
    except Rejection as rejection:
        if rejection.reason == READ_ERROR:
            raise
    return False


def _packets_fill(stream: dict[str, Any], frames: int, rate: int) -> bool:
    """Whether an MP4's count of packets accounts for its length. It then has no gap, and need not be decoded."""
    codec, packets = stream.get("codec_name", ""), int(stream.get("nb_frames", 0))
    sizes = (1,) if codec.startswith("pcm_") else _PACKET_FRAMES.get(codec, ())
    return any(abs(frames - packets * size) < _MIN_GAP_S * rate + size for size in sizes)


def _measure(file: MediaFile, format: TrackFormat, start_s: float) -> tuple[int, np.ndarray, dict[int, int]]:
    """Decode the track for its length, its clock, and the frames of silence that are due before some of its frames."""
    rate, frames, firsts, stamps = format.sample_rate, 0, array("q"), array("q")
    with decoding(file, format, "framecrc", ["-copyts"]) as output:
        for line in output:
            if not line.startswith(b"#"):
                _, _, stamp, _, size = map(int, line.split(b",")[:5])
                firsts.append(frames)
                stamps.append(stamp)
                frames += size // (4 * format.channels)
    if not frames:
        return 0, np.zeros(0), {}
    # For each packet: how much later it is played than it would be with no gap before it.
    delays_s = (np.array(stamps) - np.array(firsts)) / rate - start_s
    seconds = np.arange(-(-frames // rate))
    clock = seconds + delays_s[np.searchsorted(firsts, seconds * rate, side="right") - 1]
    if (delays_s <= np.maximum.accumulate(delays_s) - _JUMP_S).any():
        clock = clock[:1]  # joined files: a time names several places, so every span is decoded from the start
    return frames, clock, {firsts[packet]: round(gap_s * rate) for packet, gap_s in _gaps_s(delays_s).items()}


def _gaps_s(delays_s: np.ndarray) -> dict[int, float]:
    """The silence before some packets. Gaps that are too short to tell from a codec's delay add up until they count."""
    gaps_s = {}
    restarts = (np.flatnonzero(np.diff(delays_s) < -_JUMP_S) + 1).tolist()  # where joined files meet
    for first, own_s in zip([0, *restarts], np.split(delays_s, restarts), strict=True):
        # Stamps jitter, so a delay counts only if no later packet takes it back.
        lasting_s = np.minimum.accumulate(own_s[::-1])[::-1][:-_PROOF_PACKETS]
        filled_s = own_s[0]
        while (packet := int(np.searchsorted(lasting_s, filled_s + _MIN_GAP_S))) < len(lasting_s):
            if lasting_s[packet] - filled_s < _MAX_GAP_S:
                gaps_s[first + packet] = float(lasting_s[packet] - filled_s)
            filled_s = lasting_s[packet]
    return gaps_s


def _track(format: TrackFormat, frames: int, clock: np.ndarray, gaps: dict[int, int]) -> Track:
    rate = format.sample_rate
    late_s = float(clock[0]) if len(clock) else 0
    silence = round(late_s * rate) if _MIN_GAP_S < late_s < _MAX_GAP_S else 0
    stretches = []
    for start, stop in zip([0, *gaps], [*gaps, frames], strict=True):
        silence += gaps.get(start, 0)
        stretches.append(UnbrokenSound(range(start + silence, stop + silence), start))
    is_even = len(clock) >= frames // rate and (np.abs(clock - np.arange(len(clock))) < _CLOCK_SLACK_S).all()
    return Track(format, stretches, range(len(clock)) if is_even else array("d", clock))
