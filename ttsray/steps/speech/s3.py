"""Chatterbox's speech tokens: the whole clip with its stop token, and a prompt made from the clip's start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from ttsray.core.model_files import ModelFinder
from ttsray.nets.shapes import Shapes, s3_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.step import ENCODER_RATE, Encoder, EncoderPart, Facts, Files

CODES = 3**8
START_TOKEN = CODES
STOP_TOKEN = CODES + 1

_PREFIX = "tokenizer."
_SAMPLE_SAMPLES = 60 * ENCODER_RATE

Tokenize = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class S3(EncoderPart):
    kind: str = "s3"
    model: str = "hf://ResembleAI/chatterbox/s3gen.safetensors"
    prompt_s: float = Field(3.0, ge=0.04, le=30)
    precision: Literal["fp32", "tf32", "bf16"] = "fp32"

    batch_tokens: int | None = Field(None, ge=1)
    """The most tokens in one pass through the model. By default it follows from the device's memory."""

    not_fingerprinted = frozenset({"model", "batch_tokens"})
    min_samples = 201
    memory_bytes = 850 << 20

    def find_files(self, finder: ModelFinder) -> Files:
        files = {"weights": finder.file(self.model)}
        _tensor_names(files)
        return files

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"speech_tokens": pa.list_(pa.int32()), "prompt_tokens": pa.list_(pa.int32())}

    def facts(self, files: Files) -> Facts:
        columns = self.columns(files)
        return Facts(
            vocab_sizes=dict.fromkeys(columns, STOP_TOKEN + 1),
            pad_ids=dict.fromkeys(columns, 0),  # what Chatterbox's trainer pads with
            other={"start_token": START_TOKEN, "stop_token": STOP_TOKEN, "tokens_per_s": 25},
        )

    def load(self, files: Files, device: str) -> Encoder:
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.s3 import S3Net

        def tokenizer(precision: str) -> Tokenize:
            weights = read_weights(files["weights"].path(), _tensor_names(files))
            return S3Net(weights, Device(device), precision, self.batch_tokens).tokenize

        return _S3Encoder(self, tokenizer(self.precision), lambda: tokenizer("fp32"))


@dataclass
class _S3Encoder:
    part: S3
    tokenize: Tokenize
    load_exact: Callable[[], Tokenize]
    notes: list[str] = field(default_factory=list)

    def encode(self, waves: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
        if self.part.precision != "fp32" and waves and not self.notes:
            self.notes.append(self._compare_with_exact(waves))
        size = int(self.part.prompt_s * ENCODER_RATE)
        prompts = [wave[:size] if len(wave) >= size else np.pad(wave, (0, size - len(wave))) for wave in waves]
        tokens = self.tokenize([*waves, *prompts])
        return {
            "speech_tokens": [np.append(clip, np.int32(STOP_TOKEN)) for clip in tokens[: len(waves)]],
            "prompt_tokens": tokens[len(waves) :],
        }

    def _compare_with_exact(self, waves: Sequence[np.ndarray]) -> str:
        sample, room = [], _SAMPLE_SAMPLES
        for wave in waves:
            if room >= S3.min_samples:
                sample.append(wave[:room])
                room -= len(wave)
        changed = np.concatenate(self.tokenize(sample)) != np.concatenate(self.load_exact()(sample))
        return (
            f"speech.precision={self.part.precision} changed {changed.mean():.2%} of the speech tokens "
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
