"""NeMo: its JSON Lines manifests."""

import json
import math
import re
from collections.abc import Mapping

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import checkout, command, quoted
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

    def training_steps(self) -> list[str]:
        train, rate = self.to / _LISTS["train"], self.clips.first.rate
        cache = self.cache_folder((clip.name, clip.key) for clip in self.clips)
        measure = _overrides({"manifest_filepath": train, "sup_data_path": cache, "dataset.sample_rate": rate})
        lists = {"train_dataset": train, "validation_datasets": self.to / _LISTS["valid"], "sup_data_path": cache}
        fit = _overrides(lists | {"sample_rate": rate, "pitch_mean": "PITCH_MEAN", "pitch_std": "PITCH_STD"})
        if self.speaker_count > 1:
            fit += [f"model.n_speakers={self.speaker_count}", "'sup_data_types=[align_prior_matrix,pitch,speaker_id]'"]
        return [
            "Install NeMo. These steps train its FastPitch, whose stock configs read English:",
            checkout("NVIDIA/NeMo"),
            "  pip install -e '.[tts]'",
            "Measure the pitch:",
            command("python scripts/dataset_processing/tts/extract_sup_data.py", measure),
            "Train with the PITCH_MEAN and PITCH_STD that this prints:",
            command("python examples/tts/fastpitch.py", fit),
        ]

    def _line(self, clip: ExportClip) -> str:
        """NeMo takes ``normalized_text`` as it is, so it is there only where it differs from the written text."""
        return json_line(
            audio_filepath=self.path(clip),
            text=clip.transcript,
            normalized_text=clip.text if clip.text != clip.transcript else None,
            duration=clip.duration_s,
            speaker=self.speaker_numbers[clip.speaker],
        )


def _overrides(values: Mapping[str, object]) -> list[str]:
    """Hydra parses each value after the shell has, and takes few characters without quotes of its own."""
    arguments = []
    for key, value in values.items():
        is_plain = re.fullmatch(r"[\w/.-]+", str(value), re.ASCII)
        arguments.append(quoted(f"{key}={value if is_plain else json.dumps(str(value), ensure_ascii=False)}"))
    return arguments
