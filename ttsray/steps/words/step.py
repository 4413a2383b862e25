"""The kind ``words``: where each word of a clip's text lies, how it was said, and what else was said."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LANGUAGE_CODE, SCRIPT
from ttsray.nets.shapes import RATE
from ttsray.steps.recognition.model import WhisperModel
from ttsray.steps.recognition.whisper import Whisper, WhisperStep, languages_in
from ttsray.steps.step import Audio, Batch, Files, Part, Run
from ttsray.steps.voice_detector import find_voice_detector
from ttsray.text.chinese import with_script
from ttsray.text.words import SPOKEN_TEXT, UNWRITTEN_S

_COLUMNS = [
    Column("words", "strings", role="measure"),
    Column("word_starts_s", "float32", (None,), role="measure"),
    Column("word_ends_s", "float32", (None,), role="measure"),
    Column("spoken_words", "strings", role="measure"),
    Column(SPOKEN_TEXT, "string", role="measure"),
    Column(UNWRITTEN_S, "float32", role="measure"),
]
_DETECTOR = "pauses"


class Words(WhisperStep):
    kind: str = "words"
    after_asr: bool = False
    """Whether the recogniser made the text, and so tells its language."""
    max_unwritten_s: float | None = Field(0.75, gt=0)
    """With ``after_asr``: a text in the recogniser's own words is rejected if it leaves out more speech."""

    version = 2
    not_fingerprinted = ("model", "max_unwritten_s")
    encodes = False

    def from_others(self, others: Sequence[Part]) -> dict[str, Any]:
        """With the recogniser's settings, the two share one model and one pass of its encoder."""
        recogniser = next((part for part in others if isinstance(part, Whisper)), None)
        if recogniser is None or self.model != "auto":
            return {}
        unset = {"padding", "precision"} - self.model_fields_set
        return recogniser.model_dump(include={"model", *unset})

    def companions(self, segmenter: Part) -> dict[str, dict[str, Any]]:
        """Where recognised text is aligned, a quick step judges what it leaves out."""
        if not (self.after_asr and self.max_unwritten_s):
            return {}
        return {"skipped": {"kind": "skipped-speech", "max_unwritten_s": self.max_unwritten_s}}

    def inputs(self) -> list[Audio | str]:
        return [Audio(RATE), "text", "asr_language" if self.after_asr else LANGUAGE_CODE, SCRIPT]

    def outputs(self) -> list[Column]:
        return _COLUMNS

    def find_files(self, finder: ModelFinder) -> Files:
        detector = find_voice_detector(finder, "Finding the pauses between words")
        return {**super().find_files(finder), _DETECTOR: detector}

    def memory_needed(self, files: Files) -> int:
        """The weights in float32, and the encoder's outputs for a batch."""
        return 4 * sum(map(math.prod, WhisperModel(files).shapes.values())) + self.memory_bytes

    def load(self, files: Files, device: str) -> Run:
        from ttsray.nets.silero import SileroNet
        from ttsray.steps.words.aligner import Aligner

        model = WhisperModel({role: file for role, file in files.items() if role != _DETECTOR})
        net = model.load(device, self.precision, self.padding == "thin")
        aligner = Aligner(model, net, SileroNet(str(files[_DETECTOR])).speech)

        def run(batch: Batch) -> Batch:
            codes = batch["asr_language"] if self.after_asr else languages_in(batch)
            clips = zip(batch["audio"], batch["text"], codes, batch[SCRIPT], strict=True)
            with aligner.batch():
                rows = [
                    aligner.align(wave, text or "", with_script(self.language or code, script))
                    for wave, text, code, script in clips
                ]
            return {
                column.name: [row if isinstance(row, Rejection) else getattr(row, column.name) for row in rows]
                for column in _COLUMNS
            }

        return run
