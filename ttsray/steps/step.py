"""What a recipe is made of. A step is its settings: cheap to import, and loaded only where it runs."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from ttsray.core.columns import Column
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFile, ModelFinder

Files = Mapping[str, ModelFile]
"""Model files by role (``weights``, ``tokenizer``, ...). Each can be opened as a path."""

Batch = Mapping[str, Sequence[Any]]
"""A value per row, for each input or output."""

Run = Callable[[Batch], Batch]


@dataclass(frozen=True)
class Audio:
    """The input ``audio``: each clip as a read-only, mono float32 array at this rate."""

    rate: int
    _: KW_ONLY
    min_samples: int = 1
    """Shorter clips are rejected before they reach the step."""

    key: ClassVar[str] = "audio"

    def __post_init__(self) -> None:
        if not isinstance(self.rate, int) or not 1_000 <= self.rate <= 192_000:
            raise UsageError(f"Audio({self.rate!r}) needs a whole number of samples a second, from 1000 to 192000.")
        if not isinstance(self.min_samples, int):
            raise UsageError(f"Audio cannot have min_samples={self.min_samples!r}. Give a whole number.")


@dataclass(frozen=True)
class SourceAudio:
    """Each clip's samples and their rate, as the file holds them. They never leave the task that decodes them."""

    key: ClassVar[str] = "source_audio"


@dataclass(frozen=True)
class Sidecar:
    """The bytes of a file beside the audio. A change to it counts as a change to the audio."""

    suffix: str
    missing_reason: str

    key: ClassVar[str] = "sidecar"


Signal = Audio | SourceAudio | Sidecar
"""An input that is read from the corpus, and is no column."""


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())


class Part(Config):
    """What steps and segmenters share."""

    kind: str = ""

    version: ClassVar[int] = 1
    """Raise it when the code starts to give other values: reruns then compute the columns again."""

    not_fingerprinted: ClassVar[Collection[str]] = ()
    """Settings that change no value, such as where a model file lies: files count by their content."""

    earlier_values: ClassVar[Mapping[str, Any]] = {}
    """For a setting added later, the value that does what the code did before. With it, nothing is computed again."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise UsageError(f"It sets self.{name}, and its settings are frozen. Keep that in a variable of load.")
        super().__setattr__(name, value)

    def outputs(self) -> Sequence[Column]:
        raise UsageError("It has no method outputs, to declare the columns that it makes.")

    def for_device(self, has_gpu: bool) -> dict[str, Any]:
        """Values for the settings that the user left to the machine."""
        return {}

    def from_others(self, others: Sequence["Part"]) -> dict[str, Any]:
        """Values for the settings that the user left to the recipe's other parts."""
        return {}

    def companions(self, segmenter: "Part") -> dict[str, dict[str, Any]]:
        """The steps that come with this one, each as a recipe would write it. ``key`` runs as ``<section>.key``."""
        return {}

    def model_files(self) -> Mapping[str, str]:
        """A path, ``hf://owner/repo/file`` or URL for each file that ``load`` needs, by role."""
        return {}

    def find_files(self, finder: ModelFinder) -> Files:
        """Runs before Ray starts, so this is the place to refuse a wrong file or a missing package, without torch."""
        if not isinstance(references := self.model_files(), Mapping):
            raise UsageError(f'Its model_files are {references!r:.200}. Return a dict, such as {{"weights": PATH}}.')
        return {role: finder.file(str(reference)) for role, reference in references.items()}

    def final_outputs(self, files: Files) -> Sequence[Column]:
        """``outputs``, with the sizes that only the model files can tell."""
        return self.outputs()

    def stored_facts(self, files: Files) -> dict[str, Any]:
        """What else a reader of the dataset should know. It goes into ``dataset.json``."""
        return {}

    def stored_assets(self, files: Files) -> dict[str, bytes]:
        """Files to keep with the dataset, by name."""
        return {}


class Step(Part):
    """Makes columns from audio and other columns. Its settings are pydantic fields."""

    runs_on: ClassVar[Literal["device", "cpu"] | None] = None
    """``device`` is the actor pool, and ``cpu`` a task. By default a step runs on the device if it takes audio."""

    memory_bytes: ClassVar[int] = 200 << 20
    """Roughly what the loaded step and one batch add to a CPU actor."""

    is_quick: ClassVar[bool] = False
    """Whether it reads only columns, and so fast that a small rerun should not start Ray for it."""

    encodes: ClassVar[bool] = True
    """Whether the clips whose audio it takes count as encoded. Aligning follows each edit of a text, and does not."""

    def inputs(self) -> Sequence[Signal | str]:
        raise UsageError("It has no method inputs, to declare the audio and the columns that it reads.")

    def optional_inputs(self) -> Sequence[str]:
        """Columns of text that it reads too, if a step makes them or the source has them."""
        return ()

    def memory_needed(self, files: Files) -> int:
        """``memory_bytes``, for a step whose model files decide it."""
        return self.memory_bytes

    def check_inputs(self, available: Collection[str]) -> None:
        """Refuse a missing input with better advice than the engine can give."""

    def estimate_frames(self, column: Column, durations_s: np.ndarray) -> np.ndarray:
        """How many frames clips of these lengths get, for ``ttsray check``, which loads no model."""
        return np.asarray(np.ceil(durations_s * (column.frames_per_s or 0)), np.int64)

    def load(self, files: Files, device: str) -> Run:
        """Once per worker. The result maps a batch of the inputs to a batch of the outputs.

        A row's values must not depend on its batch-mates. A ``Rejection`` in place of a value rejects the row. A batch
        may hold many minutes of audio. The result may have ``notes``, a list of sentences for the run's summary.
        """
        raise NotImplementedError


class FittedStep(Step):
    """A step with a file that is fitted on the corpus unless the user gives one. ``load`` finds it in ``files``."""

    fitted_role: ClassVar[str]
    fitted_name: ClassVar[str]
    not_in_fit: ClassVar[Collection[str]] = ()
    """Settings that can change while the fitted file stays."""

    seed: int = 0
    fit_s: float
    """The seconds of audio in the sample."""

    def fit(self, files: Files, waves: Iterable[np.ndarray], device: str) -> bytes:
        """Make the file. Take the clips one at a time, so that a crash can be traced to its clip."""
        raise NotImplementedError


class NumberingStep(Step):
    """Numbers one of the source's labels while the run is planned. A label keeps its number in every later run."""

    def number(self, labels: pa.ChunkedArray, known: list[str | None]) -> list[str | None]:
        """The label of each number, given the usable rows' labels and the last run's answer."""
        raise NotImplementedError
