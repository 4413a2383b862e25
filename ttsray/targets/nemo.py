"""NeMo: its JSON Lines manifests."""

import math
import shlex

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content

_LISTS = {"train": "train_manifest.json", "valid": "val_manifest.json", "test": "test_manifest.json"}


class Nemo(ClipLayout):
    trainer = "NeMo"
    rate = 22_050
    has_sides = True
    has_lines = False
    needs_text = False
    seconds = (0.1, math.inf)

    def trainer_files(self) -> dict[str, Content]:
        lists: dict[str, Content] = {_LISTS[side]: map(self._line, clips) for side, clips in self.sides.items()}
        return lists | self.speaker_list()

    def settings(self) -> list[str]:
        options = {
            "train_dataset": self.to / _LISTS["train"],
            "validation_datasets": self.to / _LISTS["valid"],
            "sample_rate": self.clips.first.rate,
            **({"+model.n_speakers": self.speaker_count} if self.speaker_count > 1 else {}),
        }
        words = (shlex.quote(f"{key}={value}") for key, value in options.items())
        return ["Give NeMo's examples/tts/fastpitch.py:", f"  {' '.join(words)}"]

    def _line(self, clip: ExportClip) -> str:
        """NeMo takes ``normalized_text`` as it is, so it is there only where it differs from the written text."""
        return json_line(
            audio_filepath=self.path(clip),
            text=clip.transcript,
            normalized_text=clip.text if clip.text != clip.transcript else None,
            duration=clip.duration_s,
            speaker=self.speaker_numbers[clip.speaker],
        )
