"""Listing folders and matching globs, on a disk or in an object store."""

import fnmatch
import functools
import glob
import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ttsray.core import storage
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.sources.names import is_hidden

Folders = Iterator[tuple[str, list[str], list[str]]]
"""Each with the names of its subfolders, which may be cleared to skip them, and of its files."""

_NAMES_PER_LISTING = {False: 10, True: 200}  # what opening a folder costs, on a disk and in an object store
_WALKERS = 64
_EXPORT_MARK = ".ttsray_written"
_T = TypeVar("_T")


def entries(folder: str) -> tuple[list[str], list[str]]:
    """The names of the subfolders and of the files, sorted."""
    folders: list[str] = []
    files: list[str] = []
    if storage.is_remote(folder):
        for info in storage.list_infos(folder):
            (files if info.is_file else folders).append(info.base_name)
    else:
        with os.scandir(folder) as scan:
            for entry in scan:
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).append(entry.name)
    return sorted(folders), sorted(files)


@dataclass
class _Walk:
    root: str
    pending: list[str]
    """The last comes next."""

    seen: set[str] = field(default_factory=set)
    links: list[str] = field(default_factory=list)
    """Where the folders that are links lead."""

    def folders(self, budget: float = math.inf) -> Folders:
        """Stops once it has listed about ``budget`` names."""
        while self.pending and budget > 0:
            folder = self.pending.pop()
            is_remote = storage.is_remote(folder)
            real = folder if is_remote else os.path.realpath(folder)
            if not is_remote and os.path.islink(folder):
                self.links.append(real)
            if real in self.seen:
                continue
            self.seen.add(real)
            folders, files = entries(folder)
            budget -= len(folders) + len(files) + _NAMES_PER_LISTING[is_remote]
            if ".ttsray" in folders or ("dataset.json" in files and "rejected.parquet" in files):
                continue
            if _EXPORT_MARK in files and folder != self.root:
                continue
            folders = [name for name in folders if not is_hidden(name) and name != "lost+found"]
            yield folder, folders, [name for name in files if not is_hidden(name)]
            self.pending += [f"{folder.rstrip('/')}/{name}" for name in reversed(folders)]


def walk(root: str) -> Folders:
    """Like ``os.walk``, but sorted, through links, and past hidden names, prepared datasets and exports."""
    return _Walk(root, [root]).folders()


def walk_all(roots: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    """The folders of several walks, in no order: each with its root's number and the names of its files."""

    def list_one(item: tuple[int, str]) -> tuple[list[str], list[str]]:
        own = _Walk(roots[item[0]], [item[1]])
        files = [name for _, _, names in own.folders(budget=1) for name in names]
        return files, own.pending

    remote = []
    for number, root in enumerate(roots):
        if storage.is_remote(root):
            remote.append((number, root))
        else:
            yield from ((number, folder, files) for folder, _, files in walk(root))
    while remote:  # an object store has no links, so its folders can be listed at once
        some = remote[-_WALKERS:]
        del remote[-_WALKERS:]
        for (number, folder), (files, subfolders) in zip(some, in_threads(list_one, some, some[0][1]), strict=True):
            yield number, folder, files
            remote += [(number, subfolder) for subfolder in subfolders]


def walk_in_tasks(tasks: Tasks, root: str, visit: Callable[[Folders], _T]) -> Iterator[_T]:
    """What ``visit`` makes of each stretch of the walk, in order. This process walks until the work is large."""
    own = _Walk(root, [root])
    while own.pending and not tasks.is_large:
        yield visit(own.folders(tasks.block_rows))
    if not own.pending:
        return
    found: dict[tuple[int, ...], _T] = {}
    left: dict[tuple[int, ...], list[str]] = {(): own.pending}
    tops = own.links + ([] if os.path.islink(root) else [os.path.realpath(root)])
    while left and not _overlap(tops):
        ways = max(_WALKERS // len(left), 2)
        stacks = {(*key, at): part for key, stack in left.items() for at, part in enumerate(_split(stack, ways))}
        left = {}
        steps = tasks.map(functools.partial(_step, root, visit, tasks.block_rows), stacks.values())
        for key, (result, pending, links) in zip(stacks, steps, strict=True):
            found[key] = result
            left |= {key: pending} if pending else {}
            tops += links
    if _overlap(tops):  # a folder has two names, and only the order of one walk tells which counts
        yield from tasks.map(lambda rest: visit(rest.folders()), [own])
    else:
        yield from (found[key] for key in sorted(found))


def _step(root: str, visit: Callable[[Folders], _T], budget: int, stack: list[str]) -> tuple[_T, list[str], list[str]]:
    own = _Walk(root, stack)
    return visit(own.folders(budget)), own.pending, own.links


def _split(stack: list[str], ways: int) -> list[list[str]]:
    size = math.ceil(len(stack) / ways)
    return [stack[start : start + size] for start in reversed(range(0, len(stack), size))]


def _overlap(folders: list[str]) -> bool:
    ordered = sorted(folder.rstrip("/") + "/" for folder in folders)
    return any(later.startswith(earlier) for earlier, later in itertools.pairwise(ordered))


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
