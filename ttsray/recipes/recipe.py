"""A recipe as its user wrote it: named sections, and the target trainer's limits."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from ttsray.core import conventions
from ttsray.recipes.section import Section
from ttsray.steps.step import Config


class Limits(Config):
    """Any other key names a column, and says how many of its frames the target trainer keeps."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[int, Field(ge=1, le=10**9)] | None] = Field(init=False)

    reject_over: bool = False
    reject_lost: bool = False

    @property
    def by_column(self) -> dict[str, int | None]:
        """The first release's columns are always there, and come first."""
        return dict.fromkeys(conventions.LIMITED) | dict(sorted(self.__pydantic_extra__.items()))

    @property
    def lengths(self) -> dict[str, int]:
        return {column: limit for column, limit in self.by_column.items() if limit}

    def to_dict(self) -> dict[str, Any]:
        return self.by_column | {"reject_over": self.reject_over, "reject_lost": self.reject_lost}


@dataclass(frozen=True)
class Recipe:
    name: str
    sections: dict[str, Section]
    limits: Limits
    chosen_models: frozenset[str] = frozenset()
    """The sections whose ``model`` the user set on top of the recipe, or the run chose for its device."""

    def to_dict(self) -> dict[str, Any]:
        parts = {name: self.sections[name].part.model_dump(mode="json") for name in sorted(self.sections)}
        off = {name: None for name in conventions.SECTIONS if name not in parts}
        return {"name": self.name, **parts, **off, "limits": self.limits.to_dict()}
