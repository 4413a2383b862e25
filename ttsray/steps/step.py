"""The parts that a recipe is made of. A part is settings; it is cheap to import, pickle and send to a worker."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from ttsray.core.model_files import ModelFile, ModelFinder

Files = Mapping[str, ModelFile]
"""A part's model files, by role (``weights``, ``tokenizer``, ...)."""

ENCODER_RATE = 16_000
"""The sample rate that every encoder takes, so that one waveform serves them all."""


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Facts(Config):
    """What a reader of the dataset must know about a part's columns. Stored in ``dataset.json``."""

    vocab_sizes: dict[str, int] = {}
    pad_ids: dict[str, int] = {}
    other: dict[str, Any] = {}


class Part(Config):
    kind: str

    version: ClassVar[int] = 1
    """Raise it when the code starts to give other values: reruns then compute the part's columns again."""

    not_fingerprinted: ClassVar[frozenset[str]] = frozenset({"model"})
    """Settings that change no value. Model files count by their content, not by where they lie."""

    def find_files(self, finder: ModelFinder) -> Files:
        """Find the model files and check that what the part needs is installed. Runs before Ray starts."""
        return {}

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        """The columns that the part makes, in plain Arrow types."""
        raise NotImplementedError

    def facts(self, files: Files) -> Facts:
        """Runs before Ray starts, so this is also the place to refuse a wrong model file. It must not need torch."""
        return Facts()

    def assets(self, files: Files) -> dict[str, bytes]:
        """Files to store with the dataset, by file name."""
        return {}


class Encoder(Protocol):
    def encode(self, waves: Sequence[np.ndarray]) -> Mapping[str, Sequence[np.ndarray]]:
        """Map mono float32 clips at ``ENCODER_RATE`` to one array per clip and column.

        The clips are read-only and may be many minutes in all: the encoder cuts them into batches itself. A clip's
        values do not depend on the others. An encoder may also have ``notes``, a list of sentences for the summary.
        """


class EncoderPart(Part):
    """A model that runs in the actor pool."""

    min_samples: ClassVar[int] = 1
    """Shorter clips are rejected before they reach the model."""

    memory_bytes: ClassVar[int] = 200 << 20
    """Roughly what the loaded model and one batch add to a CPU actor."""

    def load(self, files: Files, device: str) -> Encoder:
        raise NotImplementedError


class FittedPart(EncoderPart):
    """An encoder with a file that is fitted on the corpus unless the user gives one. ``load`` finds it in ``files``."""

    fitted_role: ClassVar[str]
    fitted_name: ClassVar[str]
    not_in_fit: ClassVar[frozenset[str]] = frozenset({"prompt_s"})
    """Settings that can change while the fitted file stays."""

    seed: int = 0
    fit_s: float
    """The seconds of audio in the sample."""

    def fit(self, files: Files, waves: Iterable[np.ndarray], device: str) -> bytes:
        """Make the file. Take the clips one at a time, so that a crash can be traced to its clip."""
        raise NotImplementedError


class SidecarPart(Part):
    """Columns that CPU tasks read from a file beside the audio."""

    suffix: ClassVar[str]
    missing_reason: ClassVar[str]

    def parse(self, data: bytes) -> Mapping[str, np.ndarray]:
        """One row's columns. Raises ``Rejection`` for a malformed file."""
        raise NotImplementedError


class SpeakerIds(Part):
    """Numbers the speaker labels. A speaker keeps its number in every later run."""

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {"speaker_id": pa.int64()}
