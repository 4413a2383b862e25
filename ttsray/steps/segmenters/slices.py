"""The kind ``slices``: long recordings, cut into the overlapping clips that voice conversion trains on.

Cutting streams over a recording once. ``read`` then takes one clip with enough audio around it that the resampler
and the high-pass give what they would over the whole recording, so that any worker can make any clip.
"""

import functools
import math
from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ttsray.audio import silences
from ttsray.audio.decode import AudioRef, Header, decode, iter_blocks, read_header
from ttsray.audio.measure import check_finite, check_sound
from ttsray.audio.resample import period, resample
from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.segmenter import DURATION, Clip, Cut, Cutter, Segmenter, Sound
from ttsray.steps.step import Files

RVC_CLIPS_S = (0.76, 6.75)
"""The bucket samplers of RVC and Applio drop, without a word, whatever lies outside these lengths."""
RVC_RATES = (32000, 40000, 48000)

_ZERO_CROSSINGS = 64  # the waveform is what the vocoder learns, so it gets a steeper filter than tokenizers do
_HIGH_PASS_HZ = 48
_HIGH_PASS_ORDER = 5
_SETTLING_S = 0.25  # the filter's slowest pole decays to 1e-10 in this time
_MAX_PEAK = 2.5
_BLOCK_S = 5


class Slices(Segmenter):
    """Each row is a recording: resample, high-pass, split at silences, window, and normalise each clip."""

    kind: str = "slices"
    sample_rate: int = Field(40000, ge=8000, le=96000)
    high_pass: bool = True
    normalize: bool = True
    silence_db: float = Field(-42, ge=-120, le=0)
    clip_s: float = Field(3.7, ge=1, le=60)
    overlap_s: float = Field(0.3, ge=0)
    min_duration_s: float = Field(0.76, ge=0.1)
    max_recording_s: float = Field(6 * 3600, gt=0, le=48 * 3600)

    trainer: Literal["rvc"] | None = Field(None, exclude=True)
    """Refuse the settings that this trainer cannot use. It changes no clip, so datasets do not record it."""

    splits = True
    zero_crossings = _ZERO_CROSSINGS
    not_fingerprinted = ("silence_db", "clip_s", "overlap_s", "min_duration_s", "max_recording_s")

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.overlap_s > self.clip_s / 2 or self.min_duration_s > self.clip_s:
            raise ValueError("clip_s must be at least min_duration_s, and at least twice overlap_s")
        shortest_s, longest_s = RVC_CLIPS_S
        needs = {
            f"clip_s plus overlap_s of at most {longest_s}": self.clip_s + self.overlap_s <= longest_s,
            f"a min_duration_s of at least {shortest_s}": self.min_duration_s >= shortest_s,
            f"one of the sample rates {', '.join(map(str, RVC_RATES))}": self.sample_rate in RVC_RATES,
        }
        if self.trainer and (unmet := [need for need, met in needs.items() if not met]):
            raise ValueError(f"RVC's trainers need {unmet[0]}. For another trainer, add --set audio.trainer=null")
        return self

    def outputs(self) -> list[Column]:
        return [DURATION, Column("waveform", "float32", (None,), frames_per_s=self.sample_rate)]

    def load(self, files: Files, device: str) -> Cutter:
        return self._cuts

    def _cuts(self, ref: AudioRef, header: Header) -> list[Cut]:
        self._check_recording(header.duration_s)
        hop = round(silences.HOP_S * self.sample_rate)
        energies, length = self._hop_energies(ref, header.sample_rate, hop)
        self._check_recording(length / self.sample_rate)  # a header may promise more than the file holds

        levels, threshold = silences.frame_levels(energies, hop), 10 ** (self.silence_db / 20)
        if levels.max() < threshold:
            loudest = f"reaches {20 * math.log10(levels.max()):.0f} dBFS" if levels.max() else "is digital silence"
            raise Rejection("silent", f"the recording {loudest}, and audio.silence_db is {self.silence_db:g}")
        pieces = [(start * hop, min(end * hop, length)) for start, end in silences.find_pieces(levels, threshold)]
        return [self._cut(start, end) for piece in pieces for start, end in self._windows(*piece)]

    def read(self, ref: AudioRef, cut: Cut) -> Clip:
        rate = read_header(ref).sample_rate
        period_in, period_out, margin = self._grid(rate)
        start, count = round(cut.offset_s * self.sample_rate), round(cut.duration_s * self.sample_rate)

        # Decoding starts where the two sample grids meet, and both ends lie beyond the reach of the filters.
        first = max((start - round(_SETTLING_S * self.sample_rate)) // period_out - margin, 0)
        start -= first * period_out
        own = slice(start * period_in // period_out, math.ceil((start + count) * period_in / period_out))
        samples, _ = decode(ref, first * period_in, own.stop + margin * period_in)
        if len(samples) < own.stop - 1 - period_in // period_out:
            raise Rejection("audio_unreadable", f"the recording ends inside the clip at {cut.offset_s:.2f} s")
        check_sound(samples[own])

        waveform = resample(samples, rate, self.sample_rate, zero_crossings=_ZERO_CROSSINGS, length=start + count)
        waveform = self._filter(waveform, _resting_state())[start:]
        peak = np.abs(waveform).max()
        if peak > _MAX_PEAK:
            raise Rejection("too_loud", f"the peak is {peak:.3g} times full scale, and the limit is {_MAX_PEAK}")
        if self.normalize:
            waveform = waveform * (0.675 / peak + 0.25)
        waveform = waveform.astype(np.float32)
        values = {"duration_s": len(waveform) / self.sample_rate, "waveform": waveform}
        return Clip(Sound(samples[own], rate), Sound(waveform, self.sample_rate), values)

    def _check_recording(self, duration_s: float) -> None:
        if duration_s < self.min_duration_s:
            raise Rejection("too_short", self._too_short(duration_s))
        if duration_s > self.max_recording_s:
            raise Rejection("too_long", f"{duration_s:.1f} s, and audio.max_recording_s is {self.max_recording_s:g}")

    def _too_short(self, duration_s: float) -> str:
        return f"{duration_s:.3f} s, and audio.min_duration_s is {self.min_duration_s:g}"

    def _grid(self, rate: int) -> tuple[int, int, int]:
        """The resampler's period on either side, and a number of periods that covers the reach of its filter."""
        period_in, period_out = period(rate, self.sample_rate)
        return period_in, period_out, math.ceil(1.1 * _ZERO_CROSSINGS / min(period_in, period_out))

    def _resampled(self, ref: AudioRef, rate: int) -> Iterator[np.ndarray]:
        period_in, period_out, margin = self._grid(rate)
        convert = functools.partial(resample, rate=rate, target_rate=self.sample_rate, zero_crossings=_ZERO_CROSSINGS)
        pending = np.zeros(margin * period_in, np.float32)
        for block in iter_blocks(ref, _BLOCK_S * rate):
            check_finite(block.min(initial=0), block.max(initial=0))
            pending = np.concatenate([pending, block])
            periods = len(pending) // period_in - 2 * margin
            if periods > 0:
                yield convert(pending, length=(margin + periods) * period_out)[margin * period_out :]
                pending = pending[periods * period_in :]
        yield convert(pending, length=math.ceil(len(pending) * period_out / period_in))[margin * period_out :]

    def _hop_energies(self, ref: AudioRef, rate: int, hop: int) -> tuple[np.ndarray, int]:
        """What ``silences.frame_levels`` takes, and the number of samples."""
        state = _resting_state()
        energies, rest, length = [], np.zeros(0), 0
        for block in self._resampled(ref, rate):
            length += len(block)
            samples = np.concatenate([rest, self._filter(block, state)])
            hops = samples[: len(samples) // hop * hop].reshape(-1, hop)
            energies.append(np.vecdot(hops, hops))
            rest = samples[hops.size :]
        return np.concatenate([*energies, [rest @ rest]]), length

    def _filter(self, samples: np.ndarray, state: np.ndarray) -> np.ndarray:
        """High-pass the samples, and advance ``state`` to their end."""
        if not self.high_pass:
            return samples
        import scipy.signal

        filtered, state[:] = scipy.signal.sosfilt(_high_pass_sections(self.sample_rate), samples, zi=state)
        state[np.abs(state) < 1e-200] = 0  # digital silence would leave it among the slow subnormal numbers
        return filtered

    def _windows(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        size, overlap = round(self.clip_s * self.sample_rate), round(self.overlap_s * self.sample_rate)
        while end - start > size + overlap:
            yield start, start + size
            start += size - overlap
        if end > start:
            yield start, end

    def _cut(self, start: int, end: int) -> Cut:
        offset_s, duration_s = start / self.sample_rate, (end - start) / self.sample_rate
        if duration_s < self.min_duration_s:
            return Cut(
                offset_s, duration_s, "too_short", f"the clip at {offset_s:.2f} s: {self._too_short(duration_s)}"
            )
        return Cut(offset_s, duration_s)


def _resting_state() -> np.ndarray:
    return np.zeros((math.ceil(_HIGH_PASS_ORDER / 2), 2))


@functools.cache
def _high_pass_sections(rate: int) -> np.ndarray:
    import scipy.signal

    return scipy.signal.butter(_HIGH_PASS_ORDER, _HIGH_PASS_HZ, "highpass", output="sos", fs=rate)
