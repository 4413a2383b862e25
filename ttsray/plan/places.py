"""The folder in which each source's audio was found, so that a run notices when it would look elsewhere."""

import json
import posixpath
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pyarrow as pa

from ttsray.core import storage
from ttsray.store.workspace import STATE, Workspace

_NAME = f"{STATE}/places.json"


class Shift(NamedTuple):
    before: str
    """Empty where it is not known."""
    now: str


class Places:
    """Only places other than the source's own folder are stored."""

    def __init__(self, workspace: Workspace, places: Mapping[str, str], audio_root: str | None) -> None:
        self._workspace, self._now = workspace, places
        try:
            self._before: dict[str, str] | None = json.loads(storage.read_bytes(f"{workspace.out}/{_NAME}"))
        except (FileNotFoundError, ValueError):
            self._before = None
        self.shifts: dict[str, Shift] = {}
        for source, now in places.items():
            own = posixpath.dirname(source)
            if audio_root and _is_within(now, storage.absolute(audio_root)):
                continue
            if self._before is None:
                if not _is_within(now, own):
                    self.shifts[source] = Shift("", now)
            elif self._before.get(source, own) != now:
                self.shifts[source] = Shift(self._before.get(source, own), now)

    def remember(self, but: Collection[str]) -> None:
        """The sources in ``but`` keep their old places, so that the next run compares their audio."""
        if but and self._before is None:
            return
        places = (self._before or {}) | {source: now for source, now in self._now.items() if source not in but}
        places = {source: place for source, place in places.items() if place != posixpath.dirname(source)}
        if places != self._before:
            self._workspace.write(_NAME, json.dumps(places, indent=2).encode())
            self._before = places


def former_paths(clips: pa.Table, shifts: Mapping[str, Shift]) -> pa.Array:
    """How each clip's path ended before its source's place shifted; null for the other clips."""

    def former(source: str, audio: str | None) -> str | None:
        shift = shifts.get(source)
        return shift.before + audio[len(shift.now) :] if shift and audio and _is_within(audio, shift.now) else None

    if not shifts:
        return pa.nulls(len(clips), pa.string())
    return pa.array(map(former, clips["source"].to_pylist(), clips["audio"].to_pylist()), pa.string())


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
