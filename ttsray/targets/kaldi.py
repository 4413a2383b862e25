"""Kaldi's data folders, in the plain form that CosyVoice reads."""

import itertools
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import HAN, one_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import checkout, command, options, quoted
from ttsray.targets.export.layout import Content
from ttsray.targets.export.spool import Spool

_FOLDERS = {"train": "train", "valid": "dev", "test": "test"}
_INSTRUCTION = "You are a helpful assistant.<|endofprompt|>"
_LOWEST_RATE = 16_000
_MOST_WORDS = 150
_BASE_MODEL = "FunAudioLLM/CosyVoice2-0.5B"


class Kaldi(ClipLayout):
    trainer = "CosyVoice"
    rate = 24_000
    has_sides = True
    needs_text = False
    seconds = (1, 30)
    text_limit = "about 200 tokens"
    not_in_path = r"[\s|]"

    def trainer_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {}
        for side in self.filled_sides:
            files |= {f"{_FOLDERS[side]}/{name}": lines for name, lines in self._files(side).items()}
        return files

    def text_fill(self, clip: ExportClip) -> float:
        return len(HAN.sub(" x ", clip.text).split()) / _MOST_WORDS

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        yield from super().warnings(clip)
        if not clip.text:
            yield "there is no transcript, and CosyVoice drops such clips"
        if clip.rate < _LOWEST_RATE:
            yield f"CosyVoice drops audio below {_LOWEST_RATE} Hz"

    def training_steps(self) -> list[str]:
        """Its ``run.sh`` has LibriTTS's folders written into it, so these are the steps that it would take."""
        folders = [self.to / _FOLDERS[side] for side in self.filled_sides][:2]
        values = {
            "train_data": folders[0] / "parquet/data.list",
            "cv_data": folders[-1] / "parquet/data.list",
            "config": "examples/libritts/cosyvoice2/conf/cosyvoice2.yaml",
            "train_engine": "torch_ddp",
            "model": "llm",
            "checkpoint": "base/llm.pt",
            "qwen_pretrain_path": "base/CosyVoice-BlankEN",
            "onnx_path": "base",
            "model_dir": "exp/llm",
            "tensorboard_dir": "tensorboard/llm",
        }
        return [
            "Install CosyVoice, and download its model:",
            checkout("FunAudioLLM/CosyVoice", "--recursive"),
            "  pip install -r requirements.txt && export PYTHONPATH=.:third_party/Matcha-TTS",
            f"  hf download {_BASE_MODEL} --local-dir base",
            "Pack the clips, and again after each export:",
            f"  for side in {' '.join(map(quoted, folders))}; do",
            '    mkdir -p "$side/parquet"',
            '    python tools/make_parquet_list.py --src_dir "$side" --des_dir "$side/parquet"',
            "  done",
            "Train with:",
            command("torchrun --standalone cosyvoice/bin/train.py", options(values)),
        ]

    def _files(self, side: str) -> dict[str, Content]:
        clips, names = self.sides[side], self.speaker_names
        return {
            "wav.scp": (f"{clip.name} {self.path(clip)}\n" for clip in clips),
            "text": (f"{clip.name} {one_line(clip.text)}\n" for clip in clips),
            "utt2spk": (f"{clip.name} {names[clip.speaker]}\n" for clip in clips),
            "spk2utt": self._by_speaker(side),
            "instruct": (f"{clip.name} {_INSTRUCTION}\n" for clip in clips),
        }

    def _by_speaker(self, side: str) -> Iterator[str]:
        query = """SELECT speaker_names.name, clips.name FROM clips JOIN speaker_names ON speaker = label
            WHERE side = $side ORDER BY ALL"""
        for speaker, rows in itertools.groupby(Spool(self.database, query, side=side), lambda row: row[0]):
            yield speaker
            yield from (f" {name}" for _, name in rows)
            yield "\n"
