"""The kind ``clips``: each row is one clip."""

from typing import Self

from pydantic import Field

from ttsray.audio.decode import AudioRef, Header, decode
from ttsray.audio.measure import check_sound
from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.segmenter import DURATION, Clip, Cut, Cutter, Segmenter, Sound
from ttsray.steps.step import Files

LONGEST_CLIP_S = 3600


class WholeClips(Segmenter):
    kind: str = "clips"
    min_duration_s: float = Field(0.1, ge=0)
    max_duration_s: float = Field(600, gt=0, le=LONGEST_CLIP_S)

    not_fingerprinted = ("min_duration_s", "max_duration_s")

    def outputs(self) -> list[Column]:
        return [DURATION]

    def load(self, files: Files, device: str) -> Cutter:
        def cuts(ref: AudioRef, header: Header) -> list[Cut]:
            self._check_length(header.duration_s)
            return [Cut(0.0, header.duration_s)]

        return cuts

    def read(self, ref: AudioRef, cut: Cut) -> Clip:
        sound = Sound(*decode(ref))
        duration_s = len(sound.samples) / sound.rate
        self._check_length(duration_s)  # a header may promise more than the file holds
        check_sound(sound.samples)
        return Clip(sound, sound, {"duration_s": duration_s})

    def without_limits(self) -> Self:
        return self.model_copy(update={"min_duration_s": 0, "max_duration_s": LONGEST_CLIP_S})

    def _check_length(self, duration_s: float) -> None:
        if duration_s < self.min_duration_s or duration_s == 0:
            raise Rejection("too_short", f"{duration_s:.3f} s, and audio.min_duration_s is {self.min_duration_s:g}")
        if duration_s > self.max_duration_s:
            raise Rejection("too_long", f"{duration_s:.1f} s, and audio.max_duration_s is {self.max_duration_s:g}")
