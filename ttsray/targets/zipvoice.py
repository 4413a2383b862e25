"""ZipVoice: the lists that its ``prepare_dataset`` turns into manifests."""

import itertools
import re
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import HAN, one_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.clips.voices import VOICES, voice_of
from ttsray.targets.export.commands import checkout, command, options
from ttsray.targets.export.layout import Content

_LISTS = {"train": "train.tsv", "valid": "dev.tsv", "test": "test.tsv"}
_REPEATED = "dev_repeated.tsv"
_TRAIN_BUCKETS, _DEV_BUCKETS = 30, 10
"""Its samplers stop if they have fewer clips than buckets. Only the first number is an option."""

_PRETRAINED = ("en", "zh")
_TAG = re.compile(r"[<\[].*[>\]]")
_MODEL = {"checkpoint": "zipvoice/model.pt", "token-file": "zipvoice/tokens.txt", "model-config": "zipvoice/model.json"}


class ZipVoice(ClipLayout):
    trainer = "ZipVoice"
    rate = 24_000
    has_sides = True
    needs_language = True
    seconds = (1, 30)
    not_in_path = r"[\n\r\t]"

    def file(self, clip: ExportClip) -> str:
        return f"wavs/{clip.name.replace('.', '%2E')}.wav"  # it would take a.b and a_b for one recording

    def unfit(self, clip: ExportClip) -> str | None:
        return (self._misread(clip) if clip.language else None) or super().unfit(clip)

    def trainer_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {_LISTS[side]: map(self._line, clips) for side, clips in self.sides.items()}
        return files | ({_REPEATED: self._repeated()} if self._has_few_to_validate else {})

    def training_steps(self) -> list[str]:
        cache = self.cache_folder((clip.key, clip.side, clip.language_code, self._line(clip)) for clip in self.clips)
        tokenizer = {"tokenizer": "emilia"}
        if self.language not in _PRETRAINED:
            tokenizer = {"tokenizer": "espeak", "lang": voice_of(self.language_tag)}
        lines = [
            "Install ZipVoice, download the model, and make the manifests:",
            checkout("k2-fsa/ZipVoice"),
            "  pip install -r requirements.txt",
            f"  hf download k2-fsa/ZipVoice {' '.join(_MODEL.values())} --local-dir download",
        ]
        lists = {"train": _LISTS["train"], "dev": _REPEATED if self._has_few_to_validate else _LISTS["valid"]}
        manifests = {f"{subset}-manifest": f"{cache}/{subset}.jsonl.gz" for subset in lists}
        for subset, name in lists.items():
            reading = {"tsv-path": self.to / name, "subset": subset, "output-dir": cache}
            spelling = {"input-file": f"{cache}/custom_cuts_{subset}.jsonl.gz"}
            spelling["output-file"] = manifests[f"{subset}-manifest"]
            lines.append(command("python -m zipvoice.bin.prepare_dataset", options(reading)))
            lines.append(command("python -m zipvoice.bin.prepare_tokens", options(spelling | tokenizer)))
        train = command("python -m zipvoice.bin.train_zipvoice", options(self._training() | manifests | tokenizer))
        return [*lines, "Train with:", train]

    @property
    def _has_few_to_validate(self) -> bool:
        return len(self.sides["valid"]) < _DEV_BUCKETS

    def _misread(self, clip: ExportClip) -> str | None:
        if clip.language_code not in VOICES:
            return f"ZipVoice has no phonemes for the language {clip.language_code}"
        if clip.language_code == "ja" and HAN.search(clip.text):
            return "espeak-ng, which makes ZipVoice's phonemes, cannot read kanji"
        languages = _PRETRAINED if self.language in _PRETRAINED else (self.language,)
        if clip.language_code not in languages:
            return f"ZipVoice reads all text as {' or '.join(languages)}, and this is {clip.language_code}"
        if clip.language_code in _PRETRAINED and _TAG.search(one_line(clip.text)):
            return "ZipVoice skips text between [ and ], or < and >"
        return None

    def _training(self) -> dict[str, object]:
        values: dict[str, object] = {option: f"download/{file}" for option, file in _MODEL.items()}
        values |= {"finetune": 1, "base-lr": 0.0001, "num-iters": 10_000, "save-every-n": 1000, "use-fp16": 1}
        values |= {"dataset": "custom", "on-the-fly-feats": 1, "min-len": self.seconds[0], "max-len": self.seconds[1]}
        values["drop-last"] = 0  # else a bucket with less than a batch, 200 s, is never trained on
        if len(self.sides["train"]) < _TRAIN_BUCKETS:
            values["bucketing-sampler"] = 0
        return values | {"exp-dir": self.to / "checkpoints"}

    def _line(self, clip: ExportClip, suffix: str = "") -> str:
        return f"{clip.name}{suffix}\t{one_line(clip.text)}\t{self.path(clip)}\n"

    def _repeated(self) -> Iterator[str]:
        """The trainer always validates, so with no clip for that, it does on some that it trains on."""
        clips = itertools.cycle(self.sides["valid"] or self.sides["train"])
        for number, clip in enumerate(itertools.islice(clips, _DEV_BUCKETS)):
            yield self._line(clip, f"-{number}")
