"""A section with what its part declares, checked and kept as plain data."""

import inspect
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar, get_args

from ttsray.core.columns import Column
from ttsray.core.digest import digest
from ttsray.core.errors import UsageError
from ttsray.core.rows import LABELS, ROW_COLUMNS
from ttsray.recipes import outside
from ttsray.recipes.section import Section
from ttsray.steps.segmenter import Segmenter
from ttsray.steps.step import Audio, Files, FittedStep, NumberingStep, Part, Signal, Step

_P = TypeVar("_P", bound=Part)


@dataclass(frozen=True)
class Node:
    section: Section
    signals: tuple[Signal, ...]
    reads: tuple[str, ...]
    """The columns among its inputs."""
    outputs: tuple[Column, ...]
    place: str
    """``device``, ``cpu``, ``quick`` (a CPU, perhaps the driver's), or ``plan`` for a numbering step."""
    files: Files = field(default_factory=dict)

    @classmethod
    def of(cls, section: Section) -> Self:
        part = section.part
        with section.answering("cannot be used", UsageError):
            outputs = _checked_outputs(part.outputs())
            if isinstance(part, Segmenter):
                return cls(section, (), (), outputs, "cpu")
            assert isinstance(part, Step)
            signals, reads = _checked_inputs(part.inputs())
            _check_members(part)
        return cls(section, signals, reads, outputs, _place_of(part, signals))

    @property
    def name(self) -> str:
        return self.section.name

    @property
    def audio(self) -> Audio | None:
        return next((signal for signal in self.signals if isinstance(signal, Audio)), None)

    @property
    def encodes(self) -> bool:
        return self.audio is not None and self.part(Step).encodes

    @property
    def only_judges(self) -> bool:
        """Whether it reads no audio and makes no array, so that a row is of use without its columns."""
        return bool(self.reads) and not self.signals and not any(column.shape for column in self.outputs)

    @property
    def unfitted(self) -> bool:
        part = self.section.part
        return isinstance(part, FittedStep) and part.fitted_role not in self.files

    def part(self, kind: type[_P]) -> _P:
        assert isinstance(self.section.part, kind)
        return self.section.part

    def with_files(self, files: Files) -> Self:
        with self.section.answering("cannot be used", UsageError):
            return replace(self, files=files, outputs=_checked_outputs(self.section.part.final_outputs(files)))

    def own_fingerprint(self, ignore: Collection[str] = ()) -> str:
        """Covers the settings, the content of the model files, and the code."""
        node = replace(self, files={}) if isinstance(self.section.part, Segmenter) else self
        return node.settings_digest(leave_out={*self.section.part.not_fingerprinted, *ignore})

    def settings_digest(self, leave_out: Collection[str] = ()) -> str:
        part = self.section.part
        added = {name for name, value in part.earlier_values.items() if getattr(part, name) == value}
        settings = part.model_dump(mode="json", exclude={*leave_out, *added})
        # A set is dumped in an order that differs from one process to the next.
        settings |= {name: sorted(settings[name], key=str) for name in settings if _is_set(getattr(part, name, None))}
        code: list[Any] = []
        if self.section.origin:
            shapes = [(column.name, column.dtype, column.shape) for column in self.outputs]
            code = [outside.code_hashes(type(part), Part), repr(self.signals), self.reads, shapes]
        return digest(settings, {role: file.sha256 for role, file in self.files.items()}, part.version, *code)


def _place_of(step: Step, signals: Sequence[Signal]) -> str:
    if isinstance(step, NumberingStep):
        return "plan"
    if step.is_quick:
        return "quick"
    takes_audio = any(isinstance(signal, Audio) for signal in signals)
    return step.runs_on or ("device" if takes_audio else "cpu")


def _is_set(value: object) -> bool:
    return isinstance(value, set | frozenset)


def _check_members(step: Step) -> None:
    """What would otherwise show only in a worker, or never."""
    if step.runs_on not in (None, "device", "cpu"):
        raise UsageError(f"Its runs_on is {step.runs_on!r}. Give 'device' or 'cpu'.")
    if not isinstance(step.memory_bytes, int | float):
        raise UsageError(f"Its memory_bytes is {step.memory_bytes!r}. Give a number.")
    names = step.not_fingerprinted
    if isinstance(names, str) or not set(names) <= set(type(step).model_fields):
        raise UsageError(f"Its not_fingerprinted is {names!r}. Give a list of the names of its settings.")
    step.model_dump(mode="json")  # dataset.json will hold the settings
    if not (isinstance(step, NumberingStep) or _can_load(step)):
        raise UsageError("It has no method load(self, files, device), to give the function that computes its columns.")


def _can_load(step: Step) -> bool:
    try:
        inspect.signature(step.load).bind({}, "cpu")
    except TypeError:
        return False
    return type(step).load is not Step.load


def _checked_inputs(inputs: Any) -> tuple[tuple[Signal, ...], tuple[str, ...]]:
    if not (_is_list_of(inputs, (str, *get_args(Signal))) and inputs):
        raise UsageError(f"Its inputs are {inputs!r:.200}. Return a list of Audio(rate) and names of columns.")
    signals = tuple(dict.fromkeys(input for input in inputs if not isinstance(input, str)))
    if len({signal.key for signal in signals}) < len(signals):
        raise UsageError("It takes audio at two rates. Take the higher one, or make two steps.")
    if Audio.key in inputs:
        raise UsageError('Its inputs name "audio". Give the rate that it wants instead, as in Audio(16_000).')
    return signals, tuple(dict.fromkeys(input for input in inputs if isinstance(input, str)))


def _checked_outputs(outputs: Any) -> tuple[Column, ...]:
    if not (_is_list_of(outputs, (Column,)) and outputs):
        raise UsageError(f"Its outputs are {outputs!r:.200}. Return a list of Column(name, type, shape).")
    for column in outputs:
        if not (isinstance(column.name, str) and re.fullmatch(r"[^\W\d_]\w*", column.name)):
            raise UsageError(f"It names a column {column.name!r}. Use a letter, then letters, digits and _.")
        if column.name in LABELS and column.dtype != "string":
            raise UsageError(f"It makes {column.name} as {column.describe()}, and that column holds strings.")
        if column.name in ROW_COLUMNS and column.name not in LABELS:
            raise UsageError(f"It makes a column {column.name}, a name that every dataset keeps for itself.")
    return tuple(outputs)


def _is_list_of(values: object, types: tuple[type, ...]) -> bool:
    return isinstance(values, Sequence) and not isinstance(values, str) and all(isinstance(v, types) for v in values)
