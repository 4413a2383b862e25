"""Qwen3-TTS: the list with codes that its ``prepare_data.py`` would write, and one reference clip for all rows."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ttsray.core.errors import UsageError
from ttsray.core.wording import printable
from ttsray.targets.clips.codes import CODES, require_codes
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import NO_SPEAKER, ExportClip
from ttsray.targets.export.commands import checkout, command, options
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest

_LIST = "train_with_codes.jsonl"
_REFERENCE = "reference.wav"
_REFERENCE_S = 8
_RATE = 24_000
_BASE_MODEL = "Qwen/Qwen3-TTS-12Hz-1.7B-Base"


class Qwen3Tts(ClipLayout):
    trainer = "Qwen3-TTS"
    rate = _RATE
    has_lines = False
    as_spoken = False

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        require_codes(request, self.trainer, "qwen3-tts", "qwen3")
        if request.trim or request.loudness is not None or request.sample_rate not in (None, _RATE):
            raise UsageError(
                f"{self.trainer} learns from the stored codes, and takes its reference at {_RATE} Hz. "
                "Leave out --sample-rate, --loudness and --trim, or apply them in an export that you then prepare."
            )

    def plan(self) -> None:
        super().plan()
        self.require_one_speaker()

    def trainer_files(self) -> dict[str, Content]:
        return {_LIST: self._lines(), _REFERENCE: self._write_reference}

    def training_steps(self) -> list[str]:
        values = {"init_model_path": "base", "train_jsonl": self.to / _LIST}
        if self._reference.speaker != NO_SPEAKER:
            values["speaker_name"] = printable(self._reference.speaker).lower()  # as it is looked up
        return [
            f"{_REFERENCE} is a copy of {printable(self._reference.id)}.",
            "Install Qwen3-TTS in a new environment: its script stops at once where tensorboard is installed.",
            checkout("QwenLM/Qwen3-TTS"),
            "  pip install -e . && pip install --no-build-isolation flash-attn && cd finetuning",
            "Download the model. The script can save a checkpoint only if it starts from a folder:",
            f"  hf download {_BASE_MODEL} --local-dir base",
            "Train with:",
            command("python sft_12hz.py", options(values)),
        ]

    @functools.cached_property
    def _reference(self) -> ExportClip:
        """One for all rows, since the trainer stacks the references of a batch without padding."""
        return min(self.clips, key=lambda clip: (clip.source_rate < _RATE, abs(clip.source_duration_s - _REFERENCE_S)))

    def _write_reference(self, file: BinaryIO) -> None:
        file.write(Path(self.path(self._reference)).read_bytes())

    def _lines(self) -> Iterator[str]:
        reference = str(self.to / _REFERENCE)
        for clip, row in self.stored([CODES]):
            frames = list(zip(*row[CODES], strict=True))
            yield json_line(audio=self.path(clip), text=clip.text, ref_audio=reference, audio_codes=frames)
