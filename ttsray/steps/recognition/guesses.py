"""The languages that the recogniser takes each clip of a recording for. The plan settles on one by them."""

import numpy as np

from ttsray.core.columns import Column
from ttsray.core.rows import LANGUAGE_GUESSES
from ttsray.nets.shapes import RATE
from ttsray.nets.whisper_shapes import WINDOW
from ttsray.steps.recognition.model import WhisperModel
from ttsray.steps.recognition.whisper import WhisperStep
from ttsray.steps.step import Audio, Batch, Files, Run

_LEAST_LISTED = 0.005
_MOST_LISTED = 8


class LanguageGuesses(WhisperStep):
    """It follows ``Whisper`` in the actor, whose pass over a clip leaves these scores. Only a clip that was recognised
    in an earlier run goes through the encoder for them."""

    kind: str = "language-guesses"

    not_fingerprinted = ("model", "language")
    encodes = False

    def inputs(self) -> list[Audio]:
        return [Audio(RATE)]

    def outputs(self) -> list[Column]:
        return [Column(LANGUAGE_GUESSES, "string", role="measure")]

    def memory_needed(self, files: Files) -> int:
        return 0  # it shares the recogniser's model

    def load(self, files: Files, device: str) -> Run:
        model = WhisperModel(files)
        net = model.load(device, self.precision, self.padding == "thin")

        def run(batch: Batch) -> Batch:
            probabilities = model.language_probabilities(net, [wave[:WINDOW] for wave in batch["audio"]])
            return {LANGUAGE_GUESSES: [_listed(model.languages, row) for row in probabilities]}

        return run


def _listed(codes: list[str], probabilities: np.ndarray) -> str:
    likeliest = np.argsort(-probabilities, kind="stable")[:_MOST_LISTED]
    return " ".join(f"{codes[at]}:{probabilities[at]:.3f}" for at in likeliest if probabilities[at] >= _LEAST_LISTED)
