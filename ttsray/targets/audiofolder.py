"""Hugging Face's ``audiofolder``, with the columns that notebooks for Sesame CSM take."""

import contextlib
import json
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content

_FOLDERS = {"train": "train", "valid": "validation", "test": "test"}
_LIST = "metadata.jsonl"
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
        lists = {f"{_FOLDERS[side]}/{_LIST}": map(self._line, clips) for side, clips in self.sides.items() if clips}
        return self.speaker_list() | lists

    def earlier_numbers(self) -> dict[str, int]:
        """Release 0.1.0 had them only in the rows."""
        if numbers := super().earlier_numbers():
            return numbers
        for folder in _FOLDERS.values():
            with contextlib.suppress(OSError, ValueError, KeyError), (self.to / folder / _LIST).open("rb") as lines:
                numbers |= {row["speaker"]: row["speaker_id"] for row in map(json.loads, lines)}
        return numbers

    def doubts(self, clip: ExportClip) -> Iterator[str]:
        if clip.duration_s > _CSM_LONGEST_S:
            yield f"longer than the {_CSM_LONGEST_S} s that Unsloth's CSM notebook takes, if that is your trainer"

    def settings(self) -> list[str]:
        return ["Load it with:", f"  datasets.load_dataset('audiofolder', data_dir={str(self.to)!r})"]

    def _line(self, clip: ExportClip) -> str:
        """No value is null: a side with nothing but nulls in a column would get another type than the others."""
        number = self.speaker_numbers[clip.speaker]
        labels = {"speaker": clip.speaker, "speaker_id": number, "language": clip.language or ""}
        return json_line(file_name=f"{clip.name}.wav", id=clip.id, text=clip.text, **labels)
