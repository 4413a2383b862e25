"""Files whose names differ from a path only in letter case or Unicode form, which Windows and macOS ignore."""

import functools
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping

from ttsray.core import storage
from ttsray.sources.finding.walk import entries
from ttsray.sources.names import folded


class Spellings:
    """Remembers the folders that it has seen, so use one for a short while only."""

    def __init__(self, listed: Mapping[str, list[str]] | None = None) -> None:
        """``listed`` has the names in folders that need no look."""
        self._listed = listed or {}
        self._folders: dict[str, list[tuple[str, dict[str, list[str]]]]] = {}

    def of(self, location: str) -> list[str]:
        """Every file or folder that fits. Raises ``OSError``."""
        folder, name = posixpath.split(location)
        if folder in self._listed and folder not in self._folders:
            self._folders[folder] = [(folder, _index(self._listed[folder]))]
        elif folder not in self._folders:
            self._folders[folder] = [(found, _names(found)) for found in self._find_folders(folder)]
        key = folded(name)
        return [posixpath.join(place, found) for place, names in self._folders[folder] for found in names.get(key, ())]

    def _find_folders(self, folder: str) -> list[str]:
        is_remote = storage.is_remote(folder)
        if is_remote and not folder.startswith("s3://"):
            return []
        is_folder: Callable[[str], bool] = storage.is_folder if is_remote else os.path.isdir
        if is_folder(folder):
            return [folder]
        is_top = folder.count("/") == 2 if is_remote else posixpath.dirname(folder) == folder
        return [] if is_top else list(filter(is_folder, self.of(folder)))


def _names(folder: str) -> dict[str, list[str]]:
    return _by_folded_name(folder) if storage.is_remote(folder) else _kept(folder, os.stat(folder).st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _kept(folder: str, mtime_ns: int) -> dict[str, list[str]]:
    """One folder may hold a million clips, and each batch of rows may miss one of them."""
    return _by_folded_name(folder)


def _by_folded_name(folder: str) -> dict[str, list[str]]:
    try:
        folders, files = entries(folder)
    except PermissionError:  # a folder may be open to those who know a name, and still refuse to be listed
        return {}
    return _index([*folders, *files])


def _index(names: Iterable[str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for name in names:
        index.setdefault(folded(name), []).append(name)
    return index
