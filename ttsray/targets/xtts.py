"""XTTS: two lists for Coqui's formatter ``coqui``."""

import math
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import csv_line, plain_marks
from ttsray.targets.clips.rows import ClipList, ExportClip
from ttsray.targets.export.layout import Content

_LISTS = {"train": "metadata_train.csv", "valid": "metadata_eval.csv", "test": "metadata_test.csv"}
_MOST_CHARS = {
    **dict.fromkeys(["de", "en", "es", "fr", "nl"], 250),
    **dict.fromkeys(["hu", "it", "pl", "pt", "tr"], 210),
    **dict.fromkeys(["ar", "cs", "hi", "ru"], 170),
    **dict.fromkeys(["ja", "ko", "zh"], 80),
}
"""Its languages, each with about as many characters as 200 tokens spell."""


class Xtts(ClipLayout):
    trainer = "XTTS"
    rate = 22_050
    has_sides = True
    needs_language = True
    seconds = (0.5, 11)
    text_limit = "about 200 tokens"

    def trainer_files(self) -> dict[str, Content]:
        return {_LISTS[side]: self._lines(clips) for side, clips in self.sides.items()}

    def text_fill(self, clip: ExportClip) -> float:
        return len(clip.text) / _MOST_CHARS.get(clip.spoken, math.inf)

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.language and clip.spoken not in _MOST_CHARS:
            return f"XTTS lacks the language {clip.spoken}"
        if clip.language and clip.spoken != self.language:
            return f"XTTS reads all text as {self.language}, and this is {clip.spoken}"
        if "|" in clip.text:
            return "the text holds |, which XTTS may have no token for"
        return super().unfit(clip)

    def settings(self) -> list[str]:
        return [
            "Give XTTS this dataset, or give its fine-tuning demo the two lists:",
            f"  BaseDatasetConfig(formatter='coqui', path={str(self.to)!r}, language={self.language!r},",
            f"                    meta_file_train={_LISTS['train']!r}, meta_file_val={_LISTS['valid']!r})",
        ]

    def _lines(self, clips: ClipList) -> Iterator[str]:
        yield csv_line("audio_file", "text", "speaker_name")
        yield from (csv_line(self.file(clip), plain_marks(clip.text), clip.speaker) for clip in clips)
