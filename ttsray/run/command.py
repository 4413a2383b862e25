"""What a run was asked for. The dataset keeps it, so that ``update`` can repeat it and a run can say what differs."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel

from ttsray.core import storage
from ttsray.store.dataset import DatasetInfo

_COMPARED = ("models", "format", "columns", "audio_root", "replace_prefix", "encoding", "corrections")


class Command(BaseModel):
    """The options as they were typed."""

    folder: str | None
    """The working directory. A job's temporary one is not kept."""
    sources: list[str]
    recipe: str
    settings: list[str]
    models: str | None = None
    format: str | None = None
    columns: str | None = None
    audio_root: str | None = None
    replace_prefix: list[str] = []
    encoding: str = "utf-8"
    corrections: str | None = None
    """Absolute, since ``review`` opens it too."""
    shard_mb: float = 32
    device: str = "auto"
    actors: int | None = None
    gpus_per_actor: float = 1
    max_rejected: float | None = None

    def line(self, out: str) -> str:
        """For a shell."""
        options = [word for option in self._options() for word in option]
        return shlex.join(["ttsray", "prepare", *self.sources, "--out", out, *options])

    def options_beyond(self, other: Self) -> str:
        """Those that the other command lacks, for a shell."""
        others = other._options()
        return " ".join(shlex.join(option) for option in self._options() if option not in others)

    def with_absolute_paths(self) -> Self:
        """For use in another folder than its own."""
        folder = self.folder or "."
        return self.model_copy(
            update={
                "sources": [absolute_path(source, folder) for source in self.sources],
                "settings": [absolute_setting(setting, folder) for setting in self.settings],
                "models": self.models and absolute_path(self.models, folder),
                "audio_root": self.audio_root and absolute_path(self.audio_root, folder),
            }
        )

    def _options(self) -> list[tuple[str, str]]:
        options = []
        for name, value in self.model_dump(exclude_defaults=True, exclude={"folder", "sources"}).items():
            flag = "--set" if name == "settings" else _flag(name)
            options += [(flag, str(one)) for one in (value if isinstance(value, list) else [value])]
        return options


def absolute_path(path: str, folder: str) -> str:
    return path if storage.is_remote(path) else os.path.abspath(os.path.join(folder, os.path.expanduser(path)))


def absolute_setting(setting: str, folder: str) -> str:
    """If its value is a path in that folder. A bare word, such as a kind, is no path."""
    key, _, value = setting.partition("=")
    may_be_path = value and ("/" in value or "." in value or key.endswith("model"))
    path = absolute_path(value, folder)
    return f"{key}={path}" if may_be_path and os.path.exists(path) else setting


def differences(command: Command, recipe: Mapping[str, Any], stored: DatasetInfo) -> list[str]:
    """A line for each setting that is not the dataset's."""
    changes = list(_recipe_changes(stored.recipe, recipe))
    if stored.command:
        before = Command.model_validate(stored.command).with_absolute_paths()
        after = command.with_absolute_paths()
        changes += [(_flag(name), getattr(before, name), getattr(after, name)) for name in _COMPARED]
        changes += [(source, "a source", "left out") for source in before.sources if source not in after.sources]
    return [f"  {name}: {_shown(was)} before, {_shown(now)} now" for name, was, now in changes if was != now]


def _recipe_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for section in dict.fromkeys([*before, *after]):
        was, now = before.get(section), after.get(section)
        if section == "name":
            yield "--recipe", was, now
        elif not (was and now) or was.get("kind") != now.get("kind"):
            yield section, was and was.get("kind"), now and now.get("kind")
        else:  # a setting that the stored recipe lacks was added by a later release, unless it is a limit
            keys = dict.fromkeys([*was, *now]) if section == "limits" else [key for key in now if key in was]
            yield from ((f"{section}.{key}", was.get(key), now.get(key)) for key in keys)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _shown(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
