"""One named section of a recipe: a kind and its settings."""

import contextlib
import functools
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import pydantic
from pydantic import BaseModel, ValidationError

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.recipes import outside
from ttsray.steps.kinds import KINDS
from ttsray.steps.segmenter import Segmenter
from ttsray.steps.step import Part, Step

SEGMENTER = "audio"
MEASURES = "audio.measures"
"""The section that every recipe gets. No section of a user's can have a dot in its name."""
ACOUSTICS = "acoustics"
"""The section, and kind, that a new dataset gets unless its recipe has one of that name."""

_ADDED_BY_ITSELF = ("measures", "language-guesses", "skipped-speech")
"""Kinds that are not offered to users: they come with the segmenter, or with another step."""

_OUTSIDE = re.compile(r"(?P<module>[\w-]+(\.\w+)*?)(\.py)?:(?P<name>\w+)")
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_M = TypeVar("_M", bound=BaseModel)


@dataclass(frozen=True)
class Section:
    """It pickles as plain data, so a process imports a user's module only if it runs that step."""

    name: str
    kind: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    origin: tuple[outside.StepModule, str] | None = None
    """For a class from outside the package."""

    @classmethod
    def of(cls, name: str, fields: Mapping[str, Any]) -> Self:
        base = Segmenter if name == SEGMENTER else Step
        kind = fields.get("kind")
        section = cls(name, str(kind), {key: value for key, value in fields.items() if key != "kind"})
        if named := _OUTSIDE.fullmatch(section.kind):
            with section.answering("could not be imported", UsageError):
                section = replace(section, origin=outside.find_class(named["module"], named["name"]))
            if not issubclass(section.part_class, base):
                wanted = "Segmenter" if base is Segmenter else "subclass of ttsray.steps.Step"
                raise UsageError(f"{section.title} cannot be used: {named['name']} is no {wanted}.")
            return section
        kinds = [known for known, part in KINDS.items() if issubclass(part, base)]
        if section.kind not in kinds:
            found = "is not set" if kind is None else f"cannot be {kind!r}"
            own = "" if base is Segmenter else ", or module:Class for a step of your own in the working directory"
            choices = ", ".join(known for known in kinds if known not in _ADDED_BY_ITSELF)
            raise UsageError(f"{name}.kind {found}. Choose one of: {choices}{own}.")
        return section

    @property
    def title(self) -> str:
        return f"The {'segmenter' if self.name == SEGMENTER else 'step'} {self.name} ({self.kind})"

    @functools.cached_property
    def part_class(self) -> type[Part]:
        if self.origin is None:
            return KINDS[self.kind]
        with self.answering("could not be imported", UsageError):
            found: type[Part] = getattr(self.origin[0].run(), self.origin[1])
            return found

    @functools.cached_property
    def part(self) -> Part:
        part_class = self.part_class
        with self.answering("failed on its settings", UsageError):
            return validated(self.name, part_class, {**self.settings, "kind": self.kind})

    @contextlib.contextmanager
    def answering(self, what: str, error_type: type[TtsrayError] = TtsrayError) -> Iterator[None]:
        """Around a part's own code. What it raises becomes a message with its name and its own traceback."""
        try:
            yield
        except TtsrayError as error:
            if self.origin is None and not _OUTSIDE.fullmatch(self.kind):
                raise  # a built-in step's message is whole
            raise type(error)(f"{self.title} {what}. {error}") from error
        except (Exception, SystemExit) as error:
            raise error_type(f"{self.title} {what}:\n{_own_traceback(error)}") from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("part", "part_class")}


def owner_of(section: str) -> str:
    """The section of the recipe that brings this one with it, such as ``asr`` for ``asr.language``, or else itself."""
    return section.partition(".")[0]


def validated(section: str, model: type[_M], fields: Mapping[str, Any]) -> _M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join([section, *map(str, problem["loc"][:1])])
        if problem["type"] in ("extra_forbidden", "invalid_key"):
            message = f"There is no setting {key}. The settings are: {', '.join(model.model_fields)}."
        elif problem["type"] == "missing":
            message = f"The recipe needs a value for {key}. Add --set {key}=VALUE."
        else:
            value = f" cannot be {problem['input']!r}" if problem["loc"] else ""
            message = f"{key}{value}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
        raise UsageError(message) from error


def _own_traceback(error: BaseException) -> str:
    """Without the frames of the engine that called the step, or of pydantic, which builds its class."""
    libraries = ("<frozen ", contextlib.__file__, os.path.dirname(pydantic.__file__) + os.sep)
    engine = (f"{_PACKAGE}run", f"{_PACKAGE}recipes", *libraries)
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(engine)]
    return "".join(shown.format()).rstrip()
