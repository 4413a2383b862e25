"""VITS: its lists of text, and the ``.cleaned`` lists of IPA that its stock configs read."""

import json
from collections.abc import Callable, Iterator

from ttsray.targets.clips.lines import split_line
from ttsray.targets.clips.phonemes import PhonemeLayout
from ttsray.targets.clips.rows import ClipList, ExportClip
from ttsray.targets.export.commands import checkout, quoted
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest

_LISTS = {"train": "train.txt", "valid": "val.txt", "test": "test.txt"}
_SAMPLES = (32 * 256, 1000 * 256)  # the first and last bucket boundary, in hops


class Vits(PhonemeLayout):
    trainer = "VITS"
    rate = 22_050
    has_sides = True
    most_symbols = 190
    text_limit = f"{most_symbols} phoneme symbols"
    splits_at_bars = True
    not_in_path = r"[|\n\r\t]|\.wav"

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        rate = request.sample_rate or self.rate
        self.seconds = (_SAMPLES[0] + 1) / rate, (_SAMPLES[1] - 1) / rate

    def spelled(self, clip: ExportClip) -> str:
        return clip.text.lower()  # as VITS's cleaners do

    def trainer_files(self) -> dict[str, Content]:
        lists = self.speaker_list()
        for side, clips in self.sides.items():
            lists[_LISTS[side]] = self._lines(clips, lambda clip: clip.text)
            lists[f"{_LISTS[side]}.cleaned"] = self._lines(clips, self.symbols)
        return lists

    def training_steps(self) -> list[str]:
        many = self.speaker_count > 1
        data = {
            "training_files": f"{self.to / _LISTS['train']}.cleaned",
            "validation_files": f"{self.to / _LISTS['valid']}.cleaned",
            "cleaned_text": True,
            "sampling_rate": self.clips.first.rate,
            "n_speakers": self.speaker_count if many else 0,
        }
        config, script = ("vctk_base", "train_ms") if many else ("ljs_base", "train")
        lines = json.dumps(data, indent=2, ensure_ascii=False).split("\n")[1:-1]
        return [
            "Install VITS, and build its alignment kernel:",
            checkout("jaywalnut310/vits"),
            "  pip install -r requirements.txt",
            "  (cd monotonic_align && mkdir -p monotonic_align && python setup.py build_ext --inplace)",
            f'Set these under "data" in configs/{config}.json:',
            *lines,
            "Train with:",
            f"  python {script}.py -c configs/{config}.json -m {quoted(self.to.name)}",
        ]

    def _lines(self, clips: ClipList, text: Callable[[ExportClip], str]) -> Iterator[str]:
        for clip in clips:
            speaker = [self.speaker_numbers[clip.speaker]] if self.speaker_count > 1 else []
            yield split_line(self.path(clip), *speaker, text(clip))
