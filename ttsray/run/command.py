"""What a run was asked for. The dataset keeps it, so that ``update`` can repeat it and a run can say what differs."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from ttsray.store.dataset import DatasetInfo

CHECK_TRANSCRIPTS = ("asr.kind=whisper", "asr_check.kind=compare")
"""The settings that ``--check-transcripts`` stands for."""

_READING = ("format", "columns", "audio_root", "replace_prefix", "encoding", "corrections")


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
        words = ["ttsray", "prepare", *self.sources, "--out", out]
        for name, value in self.model_dump(exclude_defaults=True, exclude={"folder", "sources"}).items():
            for one in value if isinstance(value, list) else [value]:
                words += ["--set" if name == "settings" else _flag(name), str(one)]
        return shlex.join(words)


def differences(command: Command, recipe: Mapping[str, Any], stored: DatasetInfo) -> list[str]:
    """A line for each setting that is not the dataset's."""
    changes = list(_recipe_changes(stored.recipe, recipe))
    if stored.command:
        before = Command.model_validate(stored.command)
        changes += [(_flag(name), getattr(before, name), getattr(command, name)) for name in _READING]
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
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value, ensure_ascii=False)
