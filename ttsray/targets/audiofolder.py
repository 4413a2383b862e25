"""Hugging Face's ``audiofolder``, with the columns that notebooks for Sesame CSM take."""

import contextlib
import json
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.own_columns import OwnColumns
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content

_FOLDERS = {"train": "train", "valid": "validation", "test": "test"}
_LIST = "metadata.jsonl"
_CSM_LONGEST_S = 10
_UNDETERMINED = "und"
_PATHS = ("file_name", "file_names")
"""The loader opens the values of any column whose name ends so."""


class AudioFolder(ClipLayout):
    trainer = "Hugging Face datasets"
    rate = 24_000
    has_sides = True
    has_lines = False
    needs_text = False

    def file(self, clip: ExportClip) -> str:
        return f"{_FOLDERS[clip.side]}/{clip.name}.wav"

    def plan(self) -> None:
        super().plan()
        self._own_columns = OwnColumns(self)

    def trainer_files(self) -> dict[str, Content]:
        lists = {f"{_FOLDERS[side]}/{_LIST}": self._lines(side) for side in self.filled_sides}
        return self.speaker_list() | lists

    def earlier_numbers(self) -> dict[str, int]:
        """Release 0.1.0 had them only in the rows."""
        if numbers := super().earlier_numbers():
            return numbers
        for folder in _FOLDERS.values():
            with contextlib.suppress(OSError, ValueError, KeyError), (self.to / folder / _LIST).open("rb") as lines:
                numbers |= {row["speaker"]: row["speaker_id"] for row in map(json.loads, lines)}
        return numbers

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        if clip.duration_s > _CSM_LONGEST_S:
            yield f"longer than the {_CSM_LONGEST_S} s that Unsloth's CSM notebook takes, if that is your trainer"

    def training_steps(self) -> list[str]:
        return [
            "Install Hugging Face datasets, which decodes through ffmpeg:",
            "  pip install 'datasets[audio]'",
            "Load it with:",
            f"  datasets.load_dataset('audiofolder', data_dir={str(self.to)!r})",
        ]

    def _lines(self, side: str) -> Iterator[str]:
        """Every side must have the same columns, with a value that tells the type."""
        has_languages = self.database.value("SELECT bool_or(language IS NOT NULL) FROM clips")
        for clip, own in self._own_columns.of_side(side):
            row: dict[str, object] = {"file_name": f"{clip.name}.wav", "id": clip.id, "text": clip.text}
            row |= {"speaker": clip.speaker, "speaker_id": self.speaker_numbers[clip.speaker]}
            if has_languages:
                row["language"] = clip.language or _UNDETERMINED
            for name, value in own.items():
                row[f"{name}_" if name in row or name.endswith(_PATHS) else name] = value
            yield json.dumps(row) + "\n"
