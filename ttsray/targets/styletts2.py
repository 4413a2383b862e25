"""StyleTTS2: lists of IPA, and the texts that its adversarial stage speaks."""

import json
import math
import re
from collections.abc import Iterator

from ttsray.targets.clips.lines import split_line
from ttsray.targets.clips.phonemes import PhonemeLayout
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import checkout
from ttsray.targets.export.layout import Content

_LISTS = {"train": "Data/train_list.txt", "valid": "Data/val_list.txt", "test": "Data/test_list.txt"}
_OOD_TEXTS = "Data/OOD_texts.txt"
_LEAST_OOD_SYMBOLS = 50
_PUNCTUATION = re.compile(r'\.\.\.|[;:,.!?¡¿—…"«»“”]')


class StyleTts2(PhonemeLayout):
    trainer = "StyleTTS2"
    rate = 24_000
    has_sides = True
    seconds = (0.65, math.inf)  # a shorter clip stops its style encoder, or has its whole batch skipped
    most_symbols = 510
    text_limit = f"{most_symbols} phoneme symbols"

    def symbols(self, clip: ExportClip) -> str:
        return " ".join(_PUNCTUATION.sub(r" \g<0> ", super().symbols(clip)).split())

    def trainer_files(self) -> dict[str, Content]:
        lists: dict[str, Content] = {_LISTS[side]: map(self._line, clips) for side, clips in self.sides.items()}
        return lists | {_OOD_TEXTS: self._ood_lines()} | self.speaker_list()

    def training_steps(self) -> list[str]:
        paths = {"train_data": _LISTS["train"], "val_data": _LISTS["valid"], "root_path": "", "OOD_data": _OOD_TEXTS}
        return [
            "Install StyleTTS2, and download the model that it fine-tunes:",
            checkout("yl4579/StyleTTS2"),
            "  pip install -r requirements.txt pandas tensorboard",
            "  hf download yl4579/StyleTTS2-LibriTTS --include 'Models/*' --local-dir .",
            "Set these in Configs/config_ft.yml:",
            "  data_params:",
            *(f"    {key}: {json.dumps(str(self.to / name), ensure_ascii=False)}" for key, name in paths.items()),
            "Train with:",
            "  python train_finetune.py --config_path Configs/config_ft.yml",
        ]

    def _line(self, clip: ExportClip) -> str:
        return split_line(self.file(clip), self.symbols(clip), self.speaker_numbers[clip.speaker])

    def _ood_lines(self) -> Iterator[str]:
        """The loader draws until it finds a long line, and never draws the last one."""
        line = ""
        for clip in self.sides["train"] or self.clips:
            line = symbols = self.symbols(clip)
            while len(line) < _LEAST_OOD_SYMBOLS:
                line += f" {symbols}"
            yield split_line(line, 0)
        yield split_line(line, 0)
