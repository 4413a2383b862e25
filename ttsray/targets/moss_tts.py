"""MOSS-TTS Local v1.5: the list that its ``prepare_data.py`` encodes. Its trainer takes none for validation."""

from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.references import draw_references, with_references
from ttsray.targets.export.commands import checkout, command, options
from ttsray.targets.export.layout import Content
from ttsray.text.languages import LANGUAGES

_LIST = "train.jsonl"
_SCRIPTS = "moss_tts_local_v1.5/finetuning"
_MODEL = "OpenMOSS-Team/MOSS-TTS-Local-Transformer-v1.5"
_CODEC = "OpenMOSS-Team/MOSS-Audio-Tokenizer-v2"


class MossTts(ClipLayout):
    trainer = "MOSS-TTS"
    rate = 48_000
    has_lines = False
    takes_language = True
    as_spoken = False
    not_in_path = r"[,*?\[]"  # it takes a list's path for several, or for a pattern

    def plan(self) -> None:
        super().plan()
        self.remarks.append(draw_references(self.database))

    def trainer_files(self) -> dict[str, Content]:
        return {_LIST: self._lines()}

    def training_steps(self) -> list[str]:
        encoded = self.to / "train_with_codes.jsonl"
        encoding = {"model-path": _MODEL, "codec-path": _CODEC, "input-jsonl": self.to / _LIST, "output-jsonl": encoded}
        training = {
            "model-path": _MODEL,
            "train-jsonl": encoded,
            "output-dir": self.to / "checkpoints",
            "per-device-batch-size": 1,
            "gradient-accumulation-steps": 8,
            "mixed-precision": "bf16",
        }
        return [
            "Install MOSS-TTS, and encode the clips:",
            checkout("OpenMOSS/MOSS-TTS"),
            "  pip install uv && uv pip install --torch-backend cu128 -e '.[torch-runtime,finetune]'",
            command(f"python {_SCRIPTS}/prepare_data.py", options(encoding)),
            "Train with:",
            command(f"accelerate launch {_SCRIPTS}/sft.py", [*options(training), "--gradient-checkpointing"]),
        ]

    def _lines(self) -> Iterator[str]:
        for clip, reference in with_references(self, "train"):
            language = LANGUAGES.get(clip.language_code)
            yield json_line(audio=self.path(clip), text=clip.text, language=language, ref_audio=reference)
