"""Chatterbox's speech tokens: the whole clip with its stop token, and a prompt made from the clip's start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.nets.shapes import RATE, Shapes, s3_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.step import Audio, Batch, Files, Run, Step

CODES = 3**8
START_TOKEN = CODES
STOP_TOKEN = CODES + 1

_PREFIX = "tokenizer."
_TOKENS_PER_S = 25
_MIN_SAMPLES = 201
_COMPARED_SAMPLES = 60 * RATE

Tokenize = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class S3(Step):
    kind: str = "s3"
    model: str = "hf://ResembleAI/chatterbox/s3gen.safetensors"
    prompt_s: float = Field(3.0, ge=0.04, le=30)
    precision: Literal["fp32", "tf32", "bf16"] = "fp32"

    batch_tokens: int | None = Field(None, ge=1)
    """The most tokens in one pass through the model. By default it follows from the device's memory."""

    not_fingerprinted = ("model", "batch_tokens")
    memory_bytes = 850 << 20

    def inputs(self) -> list[Audio]:
        return [Audio(RATE, min_samples=_MIN_SAMPLES)]

    def outputs(self) -> list[Column]:
        ids = Column(
            "speech_tokens",
            "int32",
            (None,),
            vocab_size=STOP_TOKEN + 1,
            pad_id=0,  # what Chatterbox's trainer pads with
            special_ids=(START_TOKEN, STOP_TOKEN),
            frames_per_s=_TOKENS_PER_S,
        )
        return [ids, replace(ids, name="prompt_tokens", role="prompt", frames_per_s=None)]

    def find_files(self, finder: ModelFinder) -> Files:
        files = {"weights": finder.file(self.model)}
        _tensor_names(files)  # checks the weights
        return files

    def stored_facts(self, files: Files) -> dict[str, Any]:
        return {"start_token": START_TOKEN, "stop_token": STOP_TOKEN, "tokens_per_s": _TOKENS_PER_S}

    def estimate_frames(self, column: Column, durations_s: np.ndarray) -> np.ndarray:
        return super().estimate_frames(column, durations_s) + 1  # the stop token

    def load(self, files: Files, device: str) -> Run:
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.s3 import S3Net

        def tokenizer(precision: str) -> Tokenize:
            weights = read_weights(files["weights"].path(), _tensor_names(files))
            return S3Net(weights, Device(device), precision, self.batch_tokens).tokenize

        return _S3Encoder(self, tokenizer(self.precision), lambda: tokenizer("fp32"))


@dataclass
class _S3Encoder:
    step: S3
    tokenize: Tokenize
    load_exact: Callable[[], Tokenize]
    notes: list[str] = field(default_factory=list)

    def __call__(self, batch: Batch) -> Batch:
        waves = batch["audio"]
        if self.step.precision != "fp32" and waves and not self.notes:
            self.notes.append(self._compare_with_exact(waves))
        size = int(self.step.prompt_s * RATE)
        prompts = [wave[:size] if len(wave) >= size else np.pad(wave, (0, size - len(wave))) for wave in waves]
        tokens = self.tokenize([*waves, *prompts])
        return {
            "speech_tokens": [np.append(clip, np.int32(STOP_TOKEN)) for clip in tokens[: len(waves)]],
            "prompt_tokens": tokens[len(waves) :],
        }

    def _compare_with_exact(self, waves: Sequence[np.ndarray]) -> str:
        sample, room = [], _COMPARED_SAMPLES
        for wave in waves:
            if room >= _MIN_SAMPLES:
                sample.append(wave[:room])
                room -= len(wave)
        changed = np.concatenate(self.tokenize(sample)) != np.concatenate(self.load_exact()(sample))
        return (
            f"speech.precision={self.step.precision} changed {changed.mean():.2%} of the speech tokens "
            f"in a sample ({changed.sum()} of {changed.size}), compared with fp32."
        )


def _tensor_names(files: Files) -> dict[str, str]:
    checkpoint = Checkpoint(files["weights"])
    stored = checkpoint.shapes
    # The width and depth are the file's own, so that a small model of the same build runs too.
    width = stored.get(f"{_PREFIX}encoder.conv1.bias", (0,))[0]
    depth = sum(name.startswith(_PREFIX) and name.endswith(".attn_ln.weight") for name in stored)
    wanted = s3_shapes(width, depth) if width and depth and width % 64 == 0 else s3_shapes()
    optional: Shapes = {"_mel_filters": (128, 201), "window": (400,)}
    wanted |= {name: shape for name, shape in optional.items() if _PREFIX + name in stored}
    return checkpoint.locate(
        wanted, lambda name: [_PREFIX + name], "Chatterbox's s3gen.safetensors, s3gen_meanflow.safetensors or s3gen.pt"
    )
