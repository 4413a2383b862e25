"""Kaldi's data folders, in the plain form that CosyVoice reads."""

import functools
import shlex
from collections import defaultdict
from collections.abc import Iterator

from ttsray.targets.clips.languages import HAN
from ttsray.targets.clips.layout import ClipLayout, Content, one_line
from ttsray.targets.clips.rows import Clip, safe_names

_FOLDERS = {"train": "train", "valid": "dev", "test": "test"}
_INSTRUCTION = "You are a helpful assistant.<|endofprompt|>"
_LOWEST_RATE = 16_000
_MOST_WORDS = 150


class Kaldi(ClipLayout):
    trainer = "CosyVoice"
    rate = 24_000
    has_sides = True
    needs_text = False
    seconds = (1, 30)
    not_in_path = r"[\s|]"

    def lists(self) -> dict[str, Content]:
        sides = ((_FOLDERS[side], self._files(clips)) for side, clips in self.sides.items() if clips)
        return {f"{folder}/{name}": lines for folder, files in sides for name, lines in files.items()}

    def doubts(self, clip: Clip) -> Iterator[str]:
        yield from super().doubts(clip)
        if not clip.text:
            yield "there is no transcript, and CosyVoice drops such clips"
        if len(HAN.sub(" x ", clip.text).split()) > _MOST_WORDS:
            yield f"too long a text: over {_MOST_WORDS} words may pass the 200 tokens that CosyVoice keeps"
        if clip.rate < _LOWEST_RATE:
            yield f"CosyVoice drops audio below {_LOWEST_RATE} Hz"

    def settings(self) -> list[str]:
        folders = " ".join(shlex.quote(str(self.to / _FOLDERS[side])) for side, clips in self.sides.items() if clips)
        return [
            "Start CosyVoice's run.sh at stage 1, with these as its data folders (--dir, --src_dir):",
            f"  {folders}",
        ]

    @functools.cached_property
    def _speaker_names(self) -> dict[str, str]:
        return dict(zip(self.speakers, safe_names(list(self.speakers)), strict=True))

    def _files(self, clips: list[Clip]) -> dict[str, Content]:
        return {
            "wav.scp": (f"{clip.name} {self.path(clip)}\n" for clip in clips),
            "text": (f"{clip.name} {one_line(clip.text)}\n" for clip in clips),
            "utt2spk": (f"{clip.name} {self._speaker_names[clip.speaker]}\n" for clip in clips),
            "spk2utt": self._by_speaker(clips),
            "instruct": (f"{clip.name} {_INSTRUCTION}\n" for clip in clips),
        }

    def _by_speaker(self, clips: list[Clip]) -> Iterator[str]:
        names = defaultdict(list)
        for clip in clips:
            names[self._speaker_names[clip.speaker]].append(clip.name)
        yield from (f"{speaker} {' '.join(own)}\n" for speaker, own in sorted(names.items()))
