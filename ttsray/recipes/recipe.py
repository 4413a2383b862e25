"""A recipe: which parts make a dataset's columns."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from ttsray.steps.segmenters.clips import AudioPart
from ttsray.steps.step import Config, Part
from ttsray.steps.text.tokenize import TextPart

SECTIONS = ("audio", "speaker", "speech", "pitch", "energy", "text")


class Limits(Config):
    """How many ids the target trainer keeps, and whether rows that would lose something are rejected."""

    text_tokens: int | None = Field(default=None, ge=1, le=10**9)
    speech_tokens: int | None = Field(default=None, ge=1, le=10**9)
    reject_over: bool = False
    reject_lost: bool = False


@dataclass(frozen=True)
class Recipe:
    name: str
    audio: AudioPart
    speaker: Part | None = None
    speech: Part | None = None
    pitch: Part | None = None
    energy: Part | None = None
    text: TextPart | None = None
    limits: Limits = field(default_factory=Limits)
    chosen_models: frozenset[str] = frozenset()
    """The sections whose ``model`` the user set on top of the recipe."""

    @property
    def needs_text(self) -> bool:
        return self.text is not None

    @property
    def parts(self) -> dict[str, Part]:
        return {section: part for section in SECTIONS if (part := getattr(self, section)) is not None}

    def to_dict(self) -> dict[str, Any]:
        parts = {section: part.model_dump(mode="json") for section, part in self.parts.items()}
        return {"name": self.name, **dict.fromkeys(SECTIONS), **parts, "limits": self.limits.model_dump()}
