"""The layout of LJSpeech, which Coqui, Lhotse and many others read."""

import re

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import plain_marks, split_line
from ttsray.targets.export.layout import Content


class LJSpeech(ClipLayout):
    trainer = "LJSpeech loaders"
    rate = 22_050
    splits_at_bars = True

    def plan(self) -> None:
        """The list names no speaker."""
        super().plan()
        if not any(re.match(r"\s*speaker\s*=", condition, re.IGNORECASE) for condition in self.request.selection.where):
            self.require_one_speaker("If your trainer takes the voice from each clip, name all: --where speaker=A,B.")

    def trainer_files(self) -> dict[str, Content]:
        lines = (split_line(clip.name, clip.transcript, plain_marks(clip.text)) for clip in self.clips)
        return {"metadata.csv": lines}

    def settings(self) -> list[str]:
        return [
            f"Point the trainer at {self.to} as an LJSpeech corpus. In Coqui:",
            f"  BaseDatasetConfig(formatter='ljspeech', path={str(self.to)!r}, meta_file_train='metadata.csv')",
        ]
