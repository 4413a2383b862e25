"""Read a recipe by name or from a YAML file, and apply ``--set`` to it."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import PurePath
from typing import Any, NamedTuple

import yaml

from ttsray.core import conventions, storage
from ttsray.core.errors import UsageError
from ttsray.recipes.options import STEP_OPTIONS
from ttsray.recipes.recipe import Limits, Recipe
from ttsray.recipes.section import ACOUSTICS, SEGMENTER, Section, validated

_LIMITS = "limits"
_SECTION_NAME = re.compile(r"\w[\w-]*")
_RESERVED = ("name", "layout")
_OFF = ("", "null", "none", "off", "false")


class _Setting(NamedTuple):
    """A value of ``--set``, in its parts."""

    section: str
    key: str
    value: str

    @property
    def turns_off(self) -> bool:
        return self.key == "kind" and self.value.lower() in _OFF


def packaged_recipes() -> dict[str, str]:
    """The YAML text of each recipe that ships with the package."""
    files = resources.files("ttsray.recipes").iterdir()
    texts = {file.name.removesuffix(".yaml"): file.read_text("utf-8") for file in files if file.name.endswith(".yaml")}
    return dict(sorted(texts.items()))


def load_recipe(
    name_or_file: str | os.PathLike[str], settings: Sequence[str] = (), *, acoustics: bool = False
) -> Recipe:
    name, written = _read(os.fspath(name_or_file))
    written.setdefault(ACOUSTICS, {"kind": ACOUSTICS} if acoustics else None)
    changes = list(map(_split, settings))
    for section in (*written, *(change.section for change in changes)):
        if section in _RESERVED:
            raise UsageError(f"A section cannot be called {section}, a word that datasets use. Choose another name.")
    # A new kind starts its section afresh, so kinds go first wherever they were typed.
    for change in sorted(changes, key=lambda change: change.key != "kind"):
        written[change.section] = _apply(written, change)
    limits = validated(_LIMITS, Limits, written.pop(_LIMITS, None) or {})
    if written.get(SEGMENTER) is None:
        written[SEGMENTER] = {"kind": "clips"}
    sections = {section: Section.of(section, fields) for section, fields in written.items() if fields is not None}
    for made in sections.values():
        made.part  # noqa: B018  (refuses a wrong setting)
    return Recipe(name, sections, limits, frozenset(change.section for change in changes if change.key == "model"))


def later_settings(earlier: Sequence[str], later: Sequence[str], recipe: Mapping[str, Any]) -> list[str]:
    """One list that does what the two do in turn. ``recipe`` is what the earlier ones gave."""
    changed_keys, with_new_kind = set(), set()
    for section, key, value in map(_split, later):
        changed_keys.add((section, key))
        if key == "kind" and value != _kind_in(recipe, section):
            with_new_kind.add(section)
    kept = []
    for setting in earlier:
        section, key, _ = _split(setting)
        if (section, key) not in changed_keys and section not in with_new_kind:
            kept.append(setting)
    return [*kept, *later]


def remembered_settings(
    earlier: Sequence[str], later: Sequence[str], stored: Mapping[str, Any], name_or_file: str
) -> tuple[list[str], bool]:
    """The settings for a run of this recipe on a dataset, and whether it is the recipe that the dataset has."""
    name, written = _read(name_or_file)
    is_same = name == stored["name"]
    kept = [setting for setting in earlier if not _only_holds_back(_split(setting))]
    if not is_same:
        kept = _fitting(kept, stored, written)
    # A step that only a setting added is turned off by leaving that setting out: the recipe has no such section.
    optional = [setting for option in STEP_OPTIONS.values() for setting in option.settings]
    added = {section for section, key, _ in map(_split, [*earlier, *optional]) if key == "kind"}
    added -= {*written, ACOUSTICS}
    settings: list[str] = []
    for setting in later_settings(kept, later, stored):
        change = _split(setting)
        if change.section in added and change.turns_off:
            settings = [other for other in settings if _split(other).section != change.section]
        else:
            settings.append(setting)
    is_unchanged = sorted(settings) == sorted(earlier)  # then their order stays too, and so does dataset.json
    return (list(earlier) if is_unchanged else settings), is_same


def _only_holds_back(setting: _Setting) -> bool:
    """Without such a setting a step comes back, or rows that are flagged: nothing stored is lost or replaced."""
    return setting.turns_off or (setting.section, setting.key) == (_LIMITS, "reject_over")


def _kind_in(recipe: Mapping[str, Any], section: str) -> str | None:
    return (recipe.get(section) or {}).get("kind")


def _fitting(settings: Sequence[str], stored: Mapping[str, Any], written: Mapping[str, Any]) -> list[str]:
    """Those that hold under another recipe: of the steps that they add to it, and of its sections of the same kind."""
    kinds = {SEGMENTER: "clips"} | {name: fields.get("kind") for name, fields in written.items() if fields}
    added = {section for section, key, _ in map(_split, settings) if key == "kind" and section not in kinds}
    alike = {name for name, kind in kinds.items() if kind and kind == _kind_in(stored, name)}
    return [setting for setting in settings if _split(setting).section in added | alike]


def settings_for(recipe: Mapping[str, Any]) -> tuple[str, list[str]]:
    """A packaged recipe, and the settings that make it into a stored one."""
    name = recipe["name"] if recipe["name"] in packaged_recipes() else "clips"
    base = load_recipe(name).to_dict()
    settings = []
    for section in dict.fromkeys([*base, *recipe]):
        if section == "name":
            continue
        was, now = base.get(section) or {}, recipe.get(section) or {}
        if now.get("kind") != was.get("kind"):
            settings.append(f"{section}.kind={now['kind']}" if now else f"{section}=null")
            was = {"kind": now.get("kind")}
        for key, value in now.items():
            if key not in was or was[key] != value:
                settings.append(f"{section}.{key}={value if isinstance(value, str) else json.dumps(value)}")
    return name, settings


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
        if not (isinstance(section, str) and _SECTION_NAME.fullmatch(section)):
            raise UsageError(f"{name} has a section {section!r}. Name it with a word of letters, digits, _ and -.")
        if not isinstance(fields, dict | None):
            raise UsageError(f"In {name}, {section} must hold indented 'key: value' lines, not {fields!r}.")
    return title, sections


def _split(setting: str) -> _Setting:
    path, equals, value = setting.partition("=")
    section, _, key = path.strip().partition(".")
    if not (equals and _SECTION_NAME.fullmatch(section)) or (section == _LIMITS and not key):
        raise UsageError(f"--set {setting}: write SECTION.KEY=VALUE, such as audio.max_duration_s=30.")
    return _Setting(section, key or "kind", value.strip())


def _apply(written: dict[str, Any], setting: _Setting) -> dict[str, Any] | None:
    """The section's new fields, or None if it is turned off."""
    section, key, value = setting
    fields = written.get(section) or {}
    if section == _LIMITS:
        return fields | {key: _parsed(section, key, value)}
    if key == "kind" and not setting.turns_off:
        if value == fields.get("kind"):
            return dict(fields)
        new_class = Section.of(section, {"kind": value}).part_class
        keeps_cleaning = "clean" in fields and "clean" in new_class.model_fields
        return {"kind": value, "clean": fields["clean"]} if keeps_cleaning else {"kind": value}
    if section not in (*written, SEGMENTER, *conventions.SECTIONS):
        known = ", ".join(name for name in written if written[name])
        raise UsageError(
            f"The recipe has no section {section}. Its sections are: {known}. To add one, --set {section}.kind=KIND."
        )
    if setting.turns_off:
        return None
    if section == SEGMENTER:
        fields = {"kind": "clips"} | fields
    field = Section.of(section, fields).part_class.model_fields.get(key)
    if field and field.annotation in (str, str | None) and value != "null":
        return fields | {key: value}  # a path stays text, whatever YAML would make of it
    return fields | {key: _parsed(section, key, value)}


def _parsed(section: str, key: str, value: str) -> Any:
    try:
        return yaml.safe_load(value)
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"--set {section}.{key}={value}: the value is no number, word or [list].") from error
