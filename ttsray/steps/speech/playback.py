"""Turn a dataset's stored codes back into sound. It imports no outside step, and downloads nothing."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ttsray.core.errors import UsageError
from ttsray.steps.kinds import KINDS
from ttsray.steps.speech.codec import RATE, Codec, Decode, recall
from ttsray.steps.step import Files
from ttsray.store.dataset import DatasetInfo, PartRecord


@dataclass(frozen=True)
class Player:
    _step: Codec
    _record: PartRecord

    @property
    def column(self) -> str:
        return self._step.outputs()[0].name

    @property
    def title(self) -> str:
        return self._step.title

    @property
    def fingerprint(self) -> str:
        return self._record.fingerprint

    @functools.cached_property
    def problem(self) -> str | None:
        """Why ``play`` cannot be called here, if so."""
        missing = [model.reference for role, model in self._record.models.items() if role not in self._files]
        if missing:
            return f"Decoding needs {missing[-1]}. To fetch it, run ttsray update on this machine, then ttsray report."
        try:
            self._step.check_decoder(self._files)
        except UsageError as error:
            return str(error)
        return None

    def play(self, codes: np.ndarray, max_s: float = math.inf) -> tuple[np.ndarray, int]:
        """The start of a row's sound as mono float32, and its rate."""
        frames = min(max_s * (self._step.outputs()[0].frames_per_s or 0), codes.shape[1])
        return self._decode(codes[:, : math.ceil(frames)]), RATE

    @functools.cached_property
    def _files(self) -> Files:
        found = {role: recall(model.reference, model.sha256) for role, model in self._record.models.items()}
        return {role: file for role, file in found.items() if file}

    @functools.cached_property
    def _decode(self) -> Decode:
        return self._step.load_decoder(self._files)


def players(info: DatasetInfo) -> list[Player]:
    """One for each section that a built-in codec made."""
    found = []
    for name, record in info.parts.items():
        settings = info.recipe.get(name) or {}
        kind = KINDS.get(settings.get("kind", ""))
        if kind and issubclass(kind, Codec):
            found.append(Player(kind(**settings), record))
    return found
