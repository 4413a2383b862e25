"""From an audio path as a manifest writes it to the file.

Where a manifest's paths count from is settled once, from a sample of its rows. If each row searched every folder for
itself, a missing ``001.wav`` would be replaced in silence by another corpus's.
"""

import errno
import functools
import os
import posixpath
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ttsray.core import storage
from ttsray.sources.finding.spelling import Spellings
from ttsray.sources.names import is_absolute, is_audio
from ttsray.sources.options import SourceOptions

SUBFOLDERS = ("", "wavs/", "wav/", "clips/", "audio/", "wav/{:.7}/", "{:.4}/")
"""The last two take the start of the file's name: AISHELL-3's speaker and VoxPopuli's year."""

_EXTENSIONS = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")
_SUFFIXES = (*_EXTENSIONS, "", ".ogg.wav", *map(str.upper, _EXTENSIONS))
_REMOTE_SAMPLE = 6
_MOST_DROPPED = 30
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


def file_stamp(location: str) -> str | None:
    """``size:mtime_ns``, or None where there is no file. Raises ``OSError`` if that cannot be told."""
    if storage.is_remote(location):
        found = storage.stat(location) if location.startswith("s3://") else None
        return f"{found.size}:{found.mtime_ns}" if found else None
    try:
        info = os.stat(location)
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise
    return f"{info.st_size}:{info.st_mtime_ns}" if stat.S_ISREG(info.st_mode) else None


@dataclass(frozen=True)
class PathRule:
    root: str
    prefixes: tuple[tuple[str, str], ...] = ()
    dropped: int = 0
    """How many leading folders of a path are stale. The file's name always stays."""

    subfolders: tuple[str, ...] = SUBFOLDERS
    suffixes: tuple[str, ...] = _SUFFIXES
    """For a name that has no audio extension."""

    def rewrite(self, written: str) -> str:
        path = written.replace("\\", "/")
        for old, new in self.prefixes:
            # DUMMY does not match DUMMY2/a.wav, unless it is replaced by part of a name.
            rest = path[len(old) :]
            if path.startswith(old) and (old[-1:] in ("", "/") or rest[:1] == "/" or "/" not in rest):
                joint = "/" if new and old[-1:] in ("", "/") else ""
                return (new.rstrip("/") + joint if joint else new) + (rest if new else rest.lstrip("/"))
        return path

    def tail(self, written: str) -> str:
        path = self.rewrite(written)
        return path.lstrip("/").split("/", self.dropped - 1)[-1] if self.dropped else path

    def options(self, written: str) -> Iterator[tuple[str, str, str]]:
        """Each place where the file may be, likeliest first, with the subfolder and suffix that lead there."""
        path = self.tail(written)
        is_whole = is_absolute(path)
        subfolders = ("",) if is_whole else self.subfolders
        for subfolder in subfolders:
            base = _tidy(path if is_whole else f"{self.root}/{subfolder.format(path)}{path}")
            if is_audio(base):
                stem, _, extension = base.rpartition(".")
                other_case = extension.upper() if extension.islower() else extension.lower()
                for location in (base, f"{stem}.{other_case}", base + ".wav"):
                    yield location, subfolder, ".wav"
            else:
                for suffix in self.suffixes:
                    yield base + suffix, subfolder, suffix
        if self.dropped and is_absolute(whole := self.rewrite(written)):
            yield _tidy(whole), "", ".wav"

    def locations(self, written: str) -> Iterator[str]:
        return (location for location, _, _ in self.options(written))

    def first(self, written: str) -> str:
        return next(self.options(written))[0]


def _parent(folder: str) -> str:
    """A bucket is its own parent, as the root of a disk is."""
    return folder if storage.is_remote(folder) and folder.count("/") == 2 else posixpath.dirname(folder)


def _tidy(location: str) -> str:
    scheme, mark, path = location.rpartition("://")
    return scheme + mark + posixpath.normpath(path)


class PathFinder:
    """Chooses the rule for each manifest."""

    def __init__(self, options: SourceOptions) -> None:
        self._audio_root = options.audio_root
        self._cwd = options.cwd
        self._prefixes = (*options.prefixes(), ("~/", options.home), ("file:///", "/"))
        self._is_folder = functools.lru_cache(maxsize=4096)(storage.is_folder)
        self._spellings = Spellings()

    def choose(
        self, source: str, sample: Sequence[str], keeps_apart: Callable[[PathRule], bool] = lambda rule: True
    ) -> tuple[PathRule, bool]:
        """The rule, and whether it finds any of the sample. ``keeps_apart`` vets a rule that drops folders."""
        rule, found = self._choose(source, sample, keeps_apart, self._is_file)
        if found:
            return rule, True
        for look in (self._is_spelled_otherwise, self._is_out_of_reach):
            other, found = self._choose(source, sample, keeps_apart, look)
            if found:
                return other, True
        return rule, False

    def _choose(
        self, source: str, sample: Sequence[str], keeps_apart: Callable[[PathRule], bool], look: Callable[[str], bool]
    ) -> tuple[PathRule, bool]:
        base = posixpath.dirname(source)
        if storage.is_remote(self._audio_root or base) or any(map(storage.is_remote, sample)):
            sample = sample[:: max(1, len(sample) // _REMOTE_SAMPLE)]
        if self._audio_root and (rule := self._under_root(self._audio_root, sample, keeps_apart, look)):
            return rule, True

        beside = PathRule(base, self._prefixes)
        relative = [path for path in sample if not is_absolute(beside.rewrite(path))]
        above = _parent(base)
        for root in dict.fromkeys([base, self._cwd, above, _parent(above)]):
            rule = beside
            if root != base:
                rule = PathRule(root, self._prefixes, subfolders=("", "wavs/") if root == above else ("",))
            if hits := self._hits(rule, relative, look):
                return _narrowed(rule, hits), True

        # No relative path was found. This rule gives the likeliest place, for the message.
        rule = PathRule(self._audio_root or base, self._prefixes)
        present = [name for name in SUBFOLDERS[1:5] if self._exists(self._is_folder, f"{rule.root}/{name[:-1]}")]
        are_bare_names = not any("/" in rule.rewrite(path) for path in relative)
        rule = replace(rule, subfolders=(*present, "") if are_bare_names else ("", *present))
        absolute = [path for path in sample if path not in relative]
        return _narrowed(rule, []), bool(self._hits(rule, absolute[:8], look))

    def _under_root(
        self, root: str, sample: Sequence[str], keeps_apart: Callable[[PathRule], bool], look: Callable[[str], bool]
    ) -> PathRule | None:
        """Of the rules that drop ever more leading folders, that which finds the most."""
        whole = PathRule(root, self._prefixes)
        depth = max((whole.rewrite(path).count("/") for path in sample), default=0)
        relative = [path for path in sample if not is_absolute(whole.rewrite(path))]
        tried = [(whole, self._hits(whole, relative, look))]
        for dropped in range(1, min(depth, _MOST_DROPPED) + 2):
            if max(len(hits) for _, hits in tried) < len(sample):
                rule = replace(whole, dropped=dropped)
                tried.append((rule, self._hits(rule, sample, look)))
        for rule, hits in sorted(tried, key=lambda pair: -len(pair[1])):
            if hits and (not rule.dropped or keeps_apart(rule)):
                return _narrowed(rule, hits)
        return None

    def _hits(self, rule: PathRule, sample: Sequence[str], look: Callable[[str], bool]) -> list[tuple[str, str]]:
        """The subfolder and suffix of each path that is found under the rule's root."""
        hits = []
        for written in sample:
            for location, subfolder, suffix in rule.options(written):
                if rule.dropped and not location.startswith(rule.root):
                    continue
                if self._exists(look, location):
                    hits.append((subfolder, suffix))
                    break
        return hits

    def _is_file(self, location: str) -> bool:
        return bool(self._is_folder(posixpath.dirname(location)) and file_stamp(location))

    def _is_spelled_otherwise(self, location: str) -> bool:
        return any(map(file_stamp, self._spellings.of(location)))

    def _is_out_of_reach(self, location: str) -> bool:
        """Where looks fail, the rows must fail too, and not be taken for missing from another folder."""
        try:
            self._is_file(location)
        except OSError:
            return True
        return False

    @staticmethod
    def _exists(look: Callable[[str], object], location: str) -> bool:
        try:
            return (location.startswith("s3://") or not storage.is_remote(location)) and bool(look(location))
        except (OSError, ValueError):  # the locator meets it again, and gives the row its reason
            return False


def _narrowed(rule: PathRule, hits: list[tuple[str, str]]) -> PathRule:
    """Put what worked first, so that most rows cost one look. An object store is asked for little else."""
    subfolders = _commonest_first(subfolder for subfolder, _ in hits)
    suffixes = _commonest_first(suffix for _, suffix in hits)
    others = (".wav", "") if storage.is_remote(rule.root) or not hits else _SUFFIXES
    return replace(
        rule,
        subfolders=tuple(dict.fromkeys([*subfolders, ""])) if hits else rule.subfolders,
        suffixes=tuple(dict.fromkeys([*suffixes, *others])),
    )


def _commonest_first(names: Iterable[str]) -> list[str]:
    return [name for name, _ in Counter(names).most_common()]
