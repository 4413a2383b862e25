"""What a run is to make: the recipe's parts, the dataset's columns, and the fingerprints of both."""

import functools
from dataclasses import dataclass

import pyarrow as pa

from ttsray.core.rows import ROW_SCHEMA
from ttsray.recipes.graph import ResolvedRecipe, digest
from ttsray.steps.step import EncoderPart, SpeakerIds

LAYOUT = "layout"
"""The fingerprint of the columns' names and types, and of the limits that reject rows."""


@dataclass(frozen=True)
class Layout:
    resolved: ResolvedRecipe
    carried: pa.Schema

    @functools.cached_property
    def audio_sections(self) -> list[str]:
        """The sections whose columns follow from the audio alone, and so outlive any edit of the row."""
        labels = self.resolved.sections(SpeakerIds)
        return [section for section in self.resolved.parts if section != "text" and section not in labels]

    @functools.cached_property
    def encoder_sections(self) -> list[str]:
        return self.resolved.sections(EncoderPart)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        parts = self.resolved.parts
        fields = {name: ROW_SCHEMA.field(name).type for name in ("id", "audio", "text", "speaker", "language")}
        fields["duration_s"] = pa.float64()
        for section in ("text", "speech", "speaker", "pitch", "energy", "audio"):
            fields |= parts[section].columns if section in parts else {}
        fields |= {"recording": pa.string()} if self.resolved.recipe.audio.splits else {}
        fields |= {name: ROW_SCHEMA.field(name).type for name in ("audio_member", "start_s", "end_s", "channel")}
        fields |= {field.name: field.type for field in self.carried}
        return pa.schema(fields | {"audio_stamp": pa.string(), "row_stamp": pa.string()})

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        limits = self.resolved.recipe.limits
        rejects = [limits.reject_lost, limits.reject_over and [limits.text_tokens, limits.speech_tokens]]
        columns = [(field.name, str(field.type)) for field in self.schema]
        return self.resolved.fingerprints() | {LAYOUT: digest(columns, rejects)}

    @functools.cached_property
    def audio_scope(self) -> str:
        """A rejection of a clip's audio holds while this stays the same."""
        settings = self.resolved.recipe.audio.model_dump(mode="json")
        return digest(settings, [self.fingerprints[section] for section in self.audio_sections])

    @functools.cached_property
    def row_scope(self) -> str:
        """A rejection of a row's text or tokens holds while this stays the same."""
        return digest(self.fingerprints)

    def needs(self, fingerprints: dict[str, str]) -> int:
        """A bit for each audio section that a shard with these fingerprints lacks."""
        sections = enumerate(self.audio_sections)
        return sum(1 << bit for bit, section in sections if fingerprints.get(section) != self.fingerprints[section])

    def needed_sections(self, needs: int) -> list[str]:
        return [section for bit, section in enumerate(self.audio_sections) if needs >> bit & 1]

    def columns(self, sections: list[str]) -> dict[str, pa.DataType]:
        return {name: type for section in sections for name, type in self.resolved.parts[section].columns.items()}
