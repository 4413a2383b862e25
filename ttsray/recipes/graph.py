"""A recipe with its model files found, and the fingerprints that follow from both."""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFile, ModelFinder
from ttsray.recipes.load import make_part
from ttsray.recipes.recipe import Recipe
from ttsray.steps.step import Files, FittedPart, Part
from ttsray.store.dataset import StoredDataset


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class ResolvedPart:
    part: Part
    files: Files
    columns: dict[str, pa.DataType]

    @property
    def unfitted(self) -> bool:
        return isinstance(self.part, FittedPart) and self.part.fitted_role not in self.files

    def fingerprint(self, ignore: Collection[str] = ()) -> str:
        """Covers all that decides the values: settings, the content of the model files, and the code's version."""
        settings = self.part.model_dump(mode="json", exclude={*self.part.not_fingerprinted, *ignore})
        return digest(settings, {role: file.sha256 for role, file in self.files.items()}, self.part.version)


@dataclass(frozen=True)
class ResolvedRecipe:
    recipe: Recipe
    parts: dict[str, ResolvedPart]

    def sections(self, kind: type[Part]) -> list[str]:
        return [section for section, resolved in self.parts.items() if isinstance(resolved.part, kind)]

    def fingerprints(self) -> dict[str, str]:
        """By section. Whatever is computed from audio also depends on how the audio was loaded."""
        own = {section: resolved.fingerprint() for section, resolved in self.parts.items()}
        return {section: value if section == "text" else digest(value, own["audio"]) for section, value in own.items()}

    def with_file(self, section: str, role: str, file: ModelFile) -> "ResolvedRecipe":
        resolved = self.parts[section]
        return replace(self, parts=self.parts | {section: replace(resolved, files={**resolved.files, role: file})})


def resolve(
    recipe: Recipe, models: str | os.PathLike[str] | None, sections: Collection[str] | None = None
) -> ResolvedRecipe:
    """Find, and if need be download, the model files. A wrong one is refused here, before any work."""
    parts = {
        section: _resolve_part(part, _finder(models, by_name=section not in recipe.chosen_models))
        for section, part in recipe.parts.items()
        if sections is None or section in sections
    }
    return ResolvedRecipe(recipe, parts)


def resolve_stored(dataset: StoredDataset, section: str, models: str | None = None) -> ResolvedPart:
    """The part that made a dataset's columns, with the very same model files."""
    resolved = _resolve_part(make_part(section, dataset.info.recipe[section]), _finder(models, by_name=True))
    for role, file in resolved.files.items():
        stored = dataset.info.parts[section].models.get(role)
        if stored is None or stored.sha256 != file.sha256:
            raise UsageError(f"{file.local} is not the file that made this dataset. Pass its folder as --models.")
    return resolved


def _finder(models: str | os.PathLike[str] | None, by_name: bool) -> ModelFinder:
    if models is None:
        return ModelFinder()
    folder = Path(storage.absolute(models))
    if not folder.is_dir():
        raise UsageError(f"--models {os.fspath(models)} is no folder on this machine.")
    return ModelFinder(folder, by_name)


def _resolve_part(part: Part, finder: ModelFinder) -> ResolvedPart:
    files = part.find_files(finder)
    resolved = ResolvedPart(part, files, part.columns(files))
    if not resolved.unfitted:
        part.facts(files)
    return resolved
