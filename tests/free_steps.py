"""Encoders that cost next to nothing, to measure and test the pipeline around them.

They give columns of the real sizes. `python -m tests.free_steps ARGS` is `ttsray ARGS` with the kind `free`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.steps.kinds import KINDS
from ttsray.steps.step import Encoder, EncoderPart, Facts, Files

SETTINGS = ["speaker=free", "speech=free"]
_SAMPLES_PER_TOKEN = 640


def tokens(wave: np.ndarray, size: int) -> np.ndarray:
    return (np.abs(wave[::_SAMPLES_PER_TOKEN]) * 1e6).astype(np.int32) % size


def embedding(wave: np.ndarray, stride: int) -> np.ndarray:
    values = np.abs(np.resize(wave[::stride][:256], 256)) + 1e-3
    return values / np.linalg.norm(values)


@dataclass
class _Tokens:
    size: int

    def encode(self, waves: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
        rows = [tokens(wave, self.size) for wave in waves]
        return {"speech_tokens": rows, "prompt_tokens": [row[:75] for row in rows]}


@dataclass
class _Embeddings:
    stride: int

    def encode(self, waves: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
        return {"speaker_emb": [embedding(wave, self.stride) for wave in waves]}


class FreeSpeech(EncoderPart):
    size: int = 6561

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return dict.fromkeys(("speech_tokens", "prompt_tokens"), pa.list_(pa.int32()))

    def facts(self, files: Files) -> Facts:
        return Facts(
            vocab_sizes=dict.fromkeys(self.columns(files), self.size), pad_ids=dict.fromkeys(self.columns(files), 0)
        )

    def load(self, files: Files, device: str) -> Encoder:
        return _Tokens(self.size)


class FreeVoice(EncoderPart):
    stride: int = 61

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"speaker_emb": pa.list_(pa.float32(), 256)}

    def load(self, files: Files, device: str) -> Encoder:
        return _Embeddings(self.stride)


def register() -> None:
    KINDS["speech"] = {**KINDS["speech"], "free": FreeSpeech}
    KINDS["speaker"] = {**KINDS["speaker"], "free": FreeVoice}


if __name__ == "__main__":
    from benchmarks import free_encoders  # under its own name, which is how workers will import it
    from ttsray.cli.app import main

    free_encoders.register()
    main()
