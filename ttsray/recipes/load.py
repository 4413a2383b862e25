"""Read a recipe by name or from a YAML file, and apply ``--set`` to it."""

import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import PurePath
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.recipes.recipe import SECTIONS, Limits, Recipe
from ttsray.steps.kinds import KINDS
from ttsray.steps.step import Config, Part

_KEYS = (*SECTIONS, "limits")
_OFF = ("", "null", "none", "off", "false")
_C = TypeVar("_C", bound=Config)


def packaged_recipes() -> dict[str, str]:
    """The YAML text of each recipe that ships with the package."""
    files = resources.files("ttsray.recipes").iterdir()
    texts = {file.name.removesuffix(".yaml"): file.read_text("utf-8") for file in files if file.name.endswith(".yaml")}
    return dict(sorted(texts.items()))


def load_recipe(name_or_file: str | os.PathLike[str], settings: Sequence[str] = ()) -> Recipe:
    name, sections = _read(os.fspath(name_or_file))
    pairs = [_split(setting) for setting in settings]
    # A new kind starts its section afresh, so kinds go first wherever they were typed.
    for section, key, value in sorted(pairs, key=lambda pair: pair[1] != "kind"):
        sections[section] = _apply(section, sections.get(section), key, value)
    parts: dict[str, Any] = {s: make_part(s, sections[s]) for s in SECTIONS if sections.get(s) is not None}
    parts.setdefault("audio", make_part("audio", {"kind": "clips"}))
    if parts["audio"].splits and "text" in parts:
        raise UsageError("A transcript cannot follow its recording into slices. Add --set text=null.")
    limits = _validate("limits", Limits, sections.get("limits") or {})
    chosen = frozenset(section for section, key, _ in pairs if key == "model")
    return Recipe(name, limits=limits, chosen_models=chosen, **parts)


def make_part(section: str, fields: Mapping[str, Any]) -> Part:
    return _validate(section, _part_class(section, fields.get("kind")), fields)


def _read(name: str) -> tuple[str, dict[str, Any]]:
    packaged = packaged_recipes()
    if name.lower() in packaged:
        return name.lower(), yaml.safe_load(packaged[name.lower()])
    if not storage.stat(storage.absolute(name)):
        raise UsageError(f"There is no recipe {name}. Give a YAML file, or one of: {', '.join(packaged)}.")
    try:
        sections = yaml.safe_load(storage.read_bytes(storage.absolute(name)))
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(sections, dict):
        raise UsageError(f"{name} is no recipe. Start from the output of: ttsray recipes units")
    title = str(sections.pop("name", PurePath(name).stem))
    for section, fields in sections.items():
        if section not in _KEYS:
            raise UsageError(f"{name} has a section {section!r}. The sections are: {', '.join(_KEYS)}.")
        if not isinstance(fields, dict | None):
            raise UsageError(f"In {name}, {section} must hold indented 'key: value' lines, not {fields!r}.")
    return title, sections


def _split(setting: str) -> tuple[str, str, str]:
    path, equals, value = setting.partition("=")
    section, _, key = path.strip().partition(".")
    if not equals or section not in _KEYS or (section == "limits" and not key):
        raise UsageError(f"--set {setting}: write SECTION.KEY=VALUE, where SECTION is one of {', '.join(_KEYS)}.")
    return section, key or "kind", value.strip()


def _apply(section: str, fields: dict[str, Any] | None, key: str, value: str) -> dict[str, Any] | None:
    fields = fields or {}
    if key == "kind" and section != "limits":
        if value.lower() in _OFF:
            return None
        kept = fields if value == fields.get("kind") else {k: v for k, v in fields.items() if k == "clean"}
        return kept | {"kind": value}
    if section == "audio":
        fields = {"kind": "clips"} | fields
    config = Limits if section == "limits" else _part_class(section, fields.get("kind"))
    field = config.model_fields.get(key)
    if field and field.annotation in (str, str | None) and value != "null":
        return fields | {key: value}  # a path stays text, whatever YAML would make of it
    try:
        return fields | {key: yaml.safe_load(value)}
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"--set {section}.{key}={value}: the value is no number, word or [list].") from error


def _part_class(section: str, kind: object) -> type[Part]:
    if not isinstance(kind, str) or kind not in KINDS[section]:
        found = "is not set" if kind is None else f"cannot be {kind!r}"
        raise UsageError(f"{section}.kind {found}. Choose one of: {', '.join(KINDS[section])}.")
    return KINDS[section][kind]


def _validate(section: str, config: type[_C], fields: Mapping[str, Any]) -> _C:
    try:
        return config.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join([section, *map(str, problem["loc"][:1])])
        if problem["type"] in ("extra_forbidden", "invalid_key"):
            message = f"There is no setting {key}. The settings are: {', '.join(config.model_fields)}."
        elif problem["type"] == "missing":
            message = f"The recipe needs a value for {key}. Add --set {key}=VALUE."
        else:
            value = f" cannot be {problem['input']!r}" if problem["loc"] else ""
            message = f"{key}{value}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
        raise UsageError(message) from error
