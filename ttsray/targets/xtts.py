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
        return len(clip.text) / _MOST_CHARS.get(clip.language_code, math.inf)

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.language and clip.language_code not in _MOST_CHARS:
            return f"XTTS lacks the language {clip.language_code}"
        if reason := self.other_language(clip):
            return reason
        if "|" in clip.text:
            return "the text holds |, which XTTS may have no token for"
        return super().unfit(clip)

    def training_steps(self) -> list[str]:
        extras = f"codec,{self.language}" if self.language in ("ja", "ko", "zh") else "codec"
        return [
            "Install Coqui, which needs ffmpeg:",
            f"  pip install 'coqui-tts[{extras}]' torch torchaudio",
            "Train with this Python script, which downloads XTTS v2:",
            "  from TTS.demos.xtts_ft_demo.utils.gpt_train import train_gpt",
            f"  train_gpt(language={self.language!r}, num_epochs=10, batch_size=4, grad_acumm=1, output_path='xtts',",
            f"            train_csv={str(self.to / _LISTS['train'])!r},",
            f"            eval_csv={str(self.to / _LISTS['valid'])!r})",
        ]

    def _lines(self, clips: ClipList) -> Iterator[str]:
        yield csv_line("audio_file", "text", "speaker_name")
        yield from (csv_line(self.file(clip), plain_marks(clip.text), clip.speaker) for clip in clips)
