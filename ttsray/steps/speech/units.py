"""Speech units: each frame of a wav2vec2-family model's middle layer, as its nearest k-means centre."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.model_files import ModelFinder, within
from ttsray.nets.shapes import RATE
from ttsray.steps.speech.wav2vec2 import FRAMES_PER_S, MIN_SAMPLES, Wav2Vec2, find_model, wants_normalizing
from ttsray.steps.step import Audio, Batch, Files, FittedStep, Run

if TYPE_CHECKING:
    from ttsray.nets.wav2vec2 import Wav2Vec2Net

_FIT_ROUNDS = 30
_LEAST_FRAMES_PER_UNIT = 4


class Units(FittedStep):
    kind: str = "units"
    model: str = "facebook/wav2vec2-base-960h"
    layer: int = Field(6, ge=1)

    size: int = Field(256, ge=2, le=16_384)
    """The number of units to fit. A given codebook has its own."""

    codebook: str | None = None
    """A NumPy ``.npy`` file of shape ``[units, width]``, to use instead of fitting one."""

    prompt_s: float = Field(3.0, ge=0.02, le=30)
    seed: int = Field(0, ge=0, lt=2**32)
    fit_s: float = Field(180, ge=1, le=7200)

    not_fingerprinted = ("model", "codebook")
    not_in_fit = ("prompt_s",)
    fitted_role = "codebook"
    fitted_name = "codebook.npy"
    memory_bytes = 500 << 20

    def inputs(self) -> list[Audio]:
        return [Audio(RATE, min_samples=MIN_SAMPLES)]

    def outputs(self) -> list[Column]:
        return [
            Column("speech_tokens", "int32", (None,), frames_per_s=FRAMES_PER_S),
            Column("prompt_tokens", "int32", (None,), role="prompt"),
        ]

    def find_files(self, finder: ModelFinder) -> Files:
        files = find_model(self.model, finder)
        if preprocessor := finder.optional(within(self.model, "preprocessor_config.json")):
            files["preprocessor"] = preprocessor
            wants_normalizing(preprocessor)  # checks it
        Wav2Vec2(files, self.layer)  # checks the weights
        if self.codebook is not None:
            files[self.fitted_role] = finder.file(self.codebook)
            self._read_codebook(files)
        return files

    def final_outputs(self, files: Files) -> list[Column]:
        if self.fitted_role not in files:
            return self.outputs()
        units = len(self._read_codebook(files))
        return [replace(ids, vocab_size=units + 1, pad_id=units, special_ids=(units,)) for ids in self.outputs()]

    def stored_facts(self, files: Files) -> dict[str, Any]:
        return {"units": len(self._read_codebook(files)), "tokens_per_s": FRAMES_PER_S}

    def fit(self, files: Files, waves: Iterable[np.ndarray], device: str) -> bytes:
        net = self._net(files, device)
        features, room = [], int(self.fit_s * RATE)
        for wave in waves:
            if len(wave) >= MIN_SAMPLES:
                features += net.features([wave[:room]])
                room -= len(wave)
            if room < MIN_SAMPLES:
                break
        frames = [frame for clip in features for frame in clip[np.isfinite(clip).all(axis=1)]]
        if not frames:
            raise TtsrayError("No clip gave features to fit a codebook on. Check the audio, or set speech.codebook.")
        file = io.BytesIO()
        np.save(file, _cluster(frames, self.size, self.seed))
        return file.getvalue()

    def load(self, files: Files, device: str) -> Run:
        net, codebook = self._net(files, device), self._read_codebook(files)
        nearest, notes = net.nearest(codebook), []
        if self.codebook is None and len(codebook) < self.size:
            notes.append(
                f"The codebook has {len(codebook)} units instead of {self.size}, because its sample of audio was too "
                f"small for more. For the full number, fit it on at least "
                f"{self.size * _LEAST_FRAMES_PER_UNIT // FRAMES_PER_S + 1} s (speech.fit_s) in a new output folder."
            )
        return _UnitEncoder(lambda waves: net.features(waves, nearest), round(self.prompt_s * FRAMES_PER_S), notes)

    def _net(self, files: Files, device: str) -> "Wav2Vec2Net":
        normalize = "preprocessor" in files and wants_normalizing(files["preprocessor"])
        return Wav2Vec2(files, self.layer).load(device, normalize)

    def _read_codebook(self, files: Files) -> np.ndarray:
        file, width = files[self.fitted_role], Wav2Vec2(files, self.layer).width
        try:
            codebook = np.lib.format.open_memmap(file.path(), mode="r")
        except ValueError as error:
            raise UsageError(
                f"The codebook {file.reference} is not a NumPy .npy file of numbers. "
                f"Save the centres with numpy.save, as [units, {width}]."
            ) from error
        if codebook.ndim != 2 or codebook.shape[1] != width or not len(codebook):
            raise UsageError(
                f"The codebook {file.reference} has the shape {list(codebook.shape)}, and {self.model} needs "
                f"[units, {width}]. Use the model that it was fitted on, or unset speech.codebook to fit a new one."
            )
        if codebook.dtype.kind not in "fiu" or not np.isfinite(codebook).all():
            raise UsageError(f"The codebook {file.reference} holds values that are not finite numbers. Fit it again.")
        return np.array(codebook, np.float32)


@dataclass
class _UnitEncoder:
    units: Callable[[Sequence[np.ndarray]], list[np.ndarray]]
    prompt_units: int
    notes: list[str]

    def __call__(self, batch: Batch) -> Batch:
        clips = self.units(batch["audio"])
        return {"speech_tokens": clips, "prompt_tokens": [units[: self.prompt_units] for units in clips]}


def _cluster(frames: Sequence[np.ndarray], size: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    distinct = len({frame.tobytes() for frame in frames})
    units = max(1, min(size, distinct // _LEAST_FRAMES_PER_UNIT))
    with threadpool_limits(1):  # threads add up their shares in no fixed order
        fitted = KMeans(units, n_init=1, max_iter=_FIT_ROUNDS, random_state=seed).fit(np.stack(frames))
    return fitted.cluster_centers_.astype(np.float32)
