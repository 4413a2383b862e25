"""Listing folders and matching globs, on a disk or in an object store."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator

from ttsray.core import storage
from ttsray.manifests.names import is_hidden


def entries(folder: str) -> tuple[list[str], list[str]]:
    """The names of the subfolders and of the files, sorted."""
    if storage.is_remote(folder):
        found = [(info.base_name, not info.is_file) for info in storage.list_infos(folder)]
    else:
        with os.scandir(folder) as scan:
            found = [(entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()) for entry in scan]
    found.sort()
    return [name for name, is_folder in found if is_folder], [name for name, is_folder in found if not is_folder]


def walk(root: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like ``os.walk``, but sorted, through links, and past hidden names and prepared datasets."""
    pending, seen = [root], set()
    while pending:
        folder = pending.pop()
        real = folder if storage.is_remote(folder) else os.path.realpath(folder)
        if real in seen:
            continue
        seen.add(real)
        folders, files = entries(folder)
        if ".ttsray" in folders or ("dataset.json" in files and "rejected.parquet" in files):
            continue
        folders = [name for name in folders if not is_hidden(name) and name != "lost+found"]
        yield folder, folders, [name for name in files if not is_hidden(name)]
        pending += [f"{folder.rstrip('/')}/{name}" for name in reversed(folders)]


def matches(pattern: str) -> list[str]:
    """What a glob matches, sorted. ``**`` stands for any depth of folders."""
    if not storage.is_remote(pattern):
        return sorted(glob.glob(pattern, recursive=True))
    parts = pattern.split("/")
    first = next((index for index, part in enumerate(parts) if index > 2 and re.search(r"[*?[]", part)), None)
    return [] if first is None else sorted(set(_remote_matches("/".join(parts[:first]), parts[first:])))


def _remote_matches(folder: str, parts: list[str]) -> Iterator[str]:
    folders, files = entries(folder)
    part, rest = parts[0], parts[1:]
    if part == "**":
        yield from _remote_matches(folder, rest or ["*"])
        part, rest = "*", parts
    for name in fnmatch.filter(folders if rest else folders + files, part):
        if not is_hidden(name):
            yield from _remote_matches(f"{folder}/{name}", rest) if rest else [f"{folder}/{name}"]
