"""Hugging Face's ``audiofolder``, with the columns that notebooks for Sesame CSM take."""

from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content

_FOLDERS = {"train": "train", "valid": "validation", "test": "test"}
_CSM_LONGEST_S = 10


class AudioFolder(ClipLayout):
    trainer = "Hugging Face datasets"
    rate = 24_000
    has_sides = True
    has_lines = False
    needs_text = False

    def file(self, clip: ExportClip) -> str:
        return f"{_FOLDERS[clip.side]}/{clip.name}.wav"

    def trainer_files(self) -> dict[str, Content]:
        return {f"{_FOLDERS[side]}/metadata.jsonl": map(self._line, own) for side, own in self.sides.items() if own}

    def doubts(self, clip: ExportClip) -> Iterator[str]:
        if clip.duration_s > _CSM_LONGEST_S:
            yield f"longer than the {_CSM_LONGEST_S} s that Unsloth's CSM notebook takes, if that is your trainer"

    def settings(self) -> list[str]:
        return ["Load it with:", f"  datasets.load_dataset('audiofolder', data_dir={str(self.to)!r})"]

    def _line(self, clip: ExportClip) -> str:
        """No value is null: a side with nothing but nulls in a column would get another type than the others."""
        labels = {"speaker": clip.speaker, "speaker_id": self.speakers[clip.speaker], "language": clip.language or ""}
        return json_line(file_name=f"{clip.name}.wav", id=clip.id, text=clip.text, **labels)
