"""The languages that the recogniser takes each clip of a recording for. The plan settles on one by them."""

from typing import Self

import numpy as np

from ttsray.core.columns import Column
from ttsray.nets.shapes import RATE
from ttsray.nets.whisper_shapes import WINDOW
from ttsray.steps.recognition.model import WhisperModel
from ttsray.steps.recognition.whisper import Whisper, WhisperStep
from ttsray.steps.step import Audio, Batch, Files, Run

GUESSES = "asr_language_guesses"
"""The likeliest languages with their probabilities, as in ``zh:0.912 en:0.05``."""

_LEAST_LISTED = 0.005
_MOST_LISTED = 8


class LanguageGuesses(WhisperStep):
    """It follows ``Whisper`` in the actor, whose pass over a clip leaves these scores. Only a clip that was recognised
    in an earlier run goes through the encoder for them."""

    kind: str = "language-guesses"

    not_fingerprinted = ("model", "language")
    encodes = False

    @classmethod
    def beside(cls, whisper: Whisper, language: str | None) -> Self:
        """``language`` is the recordings', which the model must know."""
        shared = whisper.model_dump(include={"model", "padding", "precision"})
        return cls(**shared, language=whisper.language or language)

    def inputs(self) -> list[Audio]:
        return [Audio(RATE)]

    def outputs(self) -> list[Column]:
        return [Column(GUESSES, "string", role="measure")]

    def memory_needed(self, files: Files) -> int:
        return 0  # it shares the recogniser's model

    def load(self, files: Files, device: str) -> Run:
        model = WhisperModel(files)
        net = model.load(device, self.precision, self.padding == "thin")

        def run(batch: Batch) -> Batch:
            probabilities = model.language_probabilities(net, [wave[:WINDOW] for wave in batch["audio"]])
            return {GUESSES: [_listed(model.languages, row) for row in probabilities]}

        return run


def read_guesses(guesses: str) -> dict[str, float]:
    pairs = (guess.split(":") for guess in guesses.split())
    return {code: float(probability) for code, probability in pairs}


def _listed(codes: list[str], probabilities: np.ndarray) -> str:
    likeliest = np.argsort(-probabilities, kind="stable")[:_MOST_LISTED]
    return " ".join(f"{codes[at]}:{probabilities[at]:.3f}" for at in likeliest if probabilities[at] >= _LEAST_LISTED)
