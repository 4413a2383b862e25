"""Which book or subtitles belong to a recording, as people and their tools name and place such files."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttsray.core import storage
from ttsray.core.text_files import SUBTITLE_SUFFIXES
from ttsray.core.wording import counted
from ttsray.sources.finding.walk import entries
from ttsray.sources.names import clips_among, folded, is_hidden, is_media

SUFFIXES = (*SUBTITLE_SUFFIXES, ".json", ".txt", ".md", ".lab")
"""Best first: Whisper's command writes the same words in several forms."""

BOOKS = (".txt", ".md")
_OTHER_FORMATS = (".epub", ".pdf", ".docx", ".doc", ".odt", ".rtf", ".mobi", ".ass", ".ssa", ".sbv", ".ttml", ".lrc")
COMPANIONS = (*_OTHER_FORMATS, ".jpg", ".jpeg", ".png", ".webp", ".m3u", ".cue", ".nfo", ".description", ".tsv")
"""What else comes with recordings. Whisper's command writes a ``.tsv``."""

_TEXT_FOLDER = re.compile(r"sub(title)?s?|captions?|srt|vtt|txt|texts?|transcript(ion)?s?")
_NOT_SPOKEN = re.compile(
    r"(.*[\W_])?(read[\W_]?me|licen[cs]e|copying|copyright|(show[\W_]?)?notes?|info|credits|description|changelog"
    r"|todo|urls?|links|archive|cookies|requirements|checksums?|md5(sums?)?|(play|track|file)[\W_]?list|log|meta(data)?"
    r"|chapters|speakers|toc|live_chat)([\W_]?(\d+|first|en))?|(read[\W_]?me|licen[cs]e)[\W_].*|about|index|cover"
)
_JSON_TEXT = re.compile(rb'"\0?t\0?e\0?x\0?t\0?"')
_JSON_HEAD = 1 << 16


class _Text(NamedTuple):
    location: str
    tags: tuple[str, ...]
    """What stands between the recording's name and the suffix, such as ``en`` or ``forced``."""

    @property
    def language(self) -> str:
        return re.split("[-_]", self.tags[0])[0] if self.tags else ""


class _FolderFiles(NamedTuple):
    recordings: list[str]
    own: dict[str, list[_Text]]
    """By the name of the recording."""

    spare: list[str]
    """The texts that are named for no recording."""

    other_formats: list[str]


class Paired(NamedTuple):
    text: str | None
    remark: str | None = None
    """What the user should know. It is the same for the recordings of a folder that fare alike."""


class Texts:
    """Lists each folder once. ``root`` is the highest folder whose book counts, and ``given`` texts go before any book.

    Subtitles of another name serve only a recording that is alone in its folder, or the ``single`` one of its source.
    """

    def __init__(
        self, root: str | None = None, language: str | None = None, given: Sequence[str] = (), single: bool = False
    ) -> None:
        self._single = single
        self._root, self._language = root, (language or "").lower()
        self._given = [at for at in given if at.lower().endswith(SUFFIXES) and not _is_unspoken(at)]
        self._entries = functools.lru_cache(maxsize=8)(_entries)
        self._folder = functools.lru_cache(maxsize=8)(self._look)
        self._shared = functools.lru_cache(maxsize=8)(self._share)

    def of(self, audio: str) -> Paired:
        folder, name = posixpath.split(audio)
        if found := [text for text in self._folder(folder).own.get(name, ()) if is_text(text.location)]:
            return self._best([text for text in found if text.location in self._given] or found)
        return self._shared(folder) if self._root else Paired(None)

    def _best(self, found: list[_Text]) -> Paired:
        languages = {text.language for text in found}
        originals = [text.language for text in found if "orig" in "".join(text.tags)]
        chosen = next((one for one in ("", self._language, "normalized", *originals) if one in languages), None)
        if chosen is None and len(languages) > 1:
            place = posixpath.dirname(found[0].location)
            return Paired(
                None,
                f"{place} has several texts for one recording ({', '.join(sorted(languages)[:6])}), so none is used. "
                "Give --language, or keep only one",
            )
        fitting = (text for text in found if chosen in (None, text.language))
        return Paired(min(fitting, key=lambda t: (len(t.tags), _rank(t.location), len(t.location))).location)

    def _share(self, folder: str) -> Paired:
        here = self._folder(folder)
        claimed = {text.location for texts in here.own.values() for text in texts}
        # 7.txt beside 5.txt and 5.mp3 is the text of a recording that is gone, and no book.
        patterns = {_without_numbers(location) for location in claimed}
        others = here.other_formats
        for spare in self._spare_texts(folder, claimed):
            spare = [location for location in spare if _without_numbers(location) not in patterns]
            books = [location for location in spare if location.lower().endswith(BOOKS)]
            fitting = spare if len(here.recordings) == 1 or (self._single and self._given) else books
            if len({posixpath.splitext(location)[0] for location in fitting}) == 1:
                best = min(fitting, key=_rank)
                return Paired(best, f"{best} is taken as the text of the recordings in {folder} that have none")
            if spare:
                return Paired(
                    None,
                    f"{counted(len(spare), 'text')}, such as {spare[0]}, cannot be paired with the recordings in "
                    f"{folder}, so none is used. Name each as its recording is named, or join a book's into one file",
                )
        return Paired(None, f"{others[0]} is not read. Save it as .txt or .srt to keep its wording" if others else None)

    def _spare_texts(self, folder: str, claimed: set[str]) -> Iterator[list[str]]:
        """Those that were given, then those of each folder up to the root, as for a book beside CD1/ and CD2/."""
        yield [location for location in self._given if location not in claimed and not self._is_claimed(location)]
        while True:
            yield list(filter(is_text, self._folder(folder).spare))
            if not folder.startswith(f"{self._root}/"):
                return
            folder = posixpath.dirname(folder)

    def _is_claimed(self, location: str) -> bool:
        own = self._folder(posixpath.dirname(location)).own
        return any(text.location == location for texts in own.values() for text in texts)

    def _look(self, folder: str) -> _FolderFiles:
        subfolders, files = self._entries(folder)
        recordings = clips_among(files)
        by_base: dict[str, list[str]] = {}
        for name in filter(is_media, files):  # a video's subtitles also serve the sound that was saved from it
            by_base[folded(name)] = by_base.setdefault(folded(name.rpartition(".")[0]), [])
            by_base[folded(name)].append(name)
        above = posixpath.dirname(folder)
        inner = [folder, *_text_folders(folder, subfolders)]
        has_parent = above.count("/") > 1 or not storage.is_remote(folder)
        beside = _text_folders(above, self._entries(above)[0]) if recordings and has_parent else []
        found = _FolderFiles(recordings, {}, [], [f"{folder}/{n}" for n in files if n.lower().endswith(_OTHER_FORMATS)])
        for place in dict.fromkeys(inner + beside):
            for name in (name for name in self._entries(place)[1] if name.lower().endswith(SUFFIXES)):
                *parts, _ = folded(name).split(".")
                cuts = (cut for cut in range(len(parts), 0, -1) if ".".join(parts[:cut]) in by_base)
                cut, location = next(cuts, 0), f"{place}/{name}"
                if not cut:
                    found.spare.extend([location] * (place in inner and not _is_unspoken(name)))
                elif not any(tag.isdigit() or _NOT_SPOKEN.fullmatch(tag) for tag in parts[cut:]):
                    for recording in by_base[".".join(parts[:cut])]:
                        found.own.setdefault(recording, []).append(_Text(location, tuple(parts[cut:])))
        return found


def is_text(location: str) -> bool:
    """Unlike the JSON in which a recorder or a downloader notes what it knew."""
    if not location.lower().endswith(".json"):
        return location.lower().endswith(SUFFIXES)
    try:
        with storage.open_file(location) as file:
            return bool(_JSON_TEXT.search(file.read(min(file.size(), _JSON_HEAD))))
    except OSError:
        return True  # it fails again when it is read, and is then named


def _entries(folder: str) -> tuple[list[str], list[str]]:
    try:
        folders, files = entries(folder)
    except PermissionError:  # one may be allowed to read a recording and not to list what is around it
        return [], []
    return folders, [name for name in files if not is_hidden(name)]


def _text_folders(folder: str, names: list[str]) -> list[str]:
    return [f"{folder}/{name}" for name in names if _TEXT_FOLDER.fullmatch(name.lower())]


def _is_unspoken(location: str) -> bool:
    return bool(_NOT_SPOKEN.fullmatch(folded(posixpath.basename(location)).rpartition(".")[0]))


def _rank(location: str) -> int:
    return SUFFIXES.index(posixpath.splitext(location)[1].lower())


def _without_numbers(location: str) -> str:
    return re.sub(r"\d+", "0", folded(location))
