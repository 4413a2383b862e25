"""Which book or subtitles belong to a recording, as people and their tools name and place such files.

A folder of recordings may have thousands of siblings, and share a folder of texts with them. So whatever concerns
another folder is worked out once, and a recording's folder costs no more than its own files.
"""

import functools
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ttsray.core import storage
from ttsray.sources.finding.text_names import (
    ChosenText,
    TaggedText,
    choose,
    has_only_tags,
    in_place_of,
    is_unspoken,
    named_by_tags,
    stem_of,
)
from ttsray.sources.finding.walk import entries
from ttsray.sources.names import clips_among, folded, is_hidden, is_media
from ttsray.text.files import BOOKS, PLAIN_BOOKS, SUBTITLE_SUFFIXES, SUFFIXES, is_text

_OTHER_FORMATS = (
    *(".pdf", ".docx", ".doc", ".odt", ".rtf", ".pages", ".mobi", ".azw3", ".fb2", ".djvu"),
    *(".srv1", ".srv2", ".srv3", ".sup", ".scc", ".stl", ".eaf", ".trs", ".cha"),
)
COMPANIONS = (*_OTHER_FORMATS, ".jpg", ".jpeg", ".png", ".webp", ".m3u", ".cue", ".nfo", ".description", ".idx", ".tsv")
"""What else comes with recordings. Whisper's command writes a ``.tsv``."""

_TEXT_FOLDER = re.compile(r"sub(title)?s?|captions?|srt|vtt|txt|texts?|textgrids?|transcript(ion)?s?")
_FOLDERS_KEPT = 32
_MOST_SPARE_TEXTS = 200  # more are no book, nor one film's subtitles in every language
_GIVEN = ""
"""In place of a folder: the texts that were named as sources."""


class _Listed(NamedTuple):
    media: list[str]
    texts: list[str]
    """In any format, read or not."""

    by_start: dict[str, list[str]]
    """The texts, under each part of their names that a dot follows."""

    subfolders: dict[str, str]
    text_folders: list[str]


class _FolderFiles(NamedTuple):
    recordings: list[str]
    own: dict[str, list[TaggedText]]
    """By the stem of the recording."""

    loose: list[str]
    """The texts in it and in its folders of texts that are named for none of its recordings, likeliest first."""

    strays: list[str]
    """Those of them that seem to hold speech, and that no recording is left to take."""

    remarks: dict[str, str]
    """On a file that is not read, by its ending: one example is enough."""


class Texts:
    """Lists each folder once. ``root`` is the highest folder whose book counts, and ``given`` texts go before any book.

    Subtitles of another name serve only a recording that is alone in its folder, or the ``single`` one of its source.
    """

    def __init__(
        self, root: str | None = None, language: str | None = None, given: Sequence[str] = (), single: bool = False
    ) -> None:
        self._single = single
        self._root, self._language = root, language
        self._given = dict.fromkeys(at for at in given if at.lower().endswith(SUFFIXES))
        kept = functools.lru_cache(_FOLDERS_KEPT)
        self._listed, self._folder = kept(_list), kept(self._look)
        self._spare, self._shared = kept(self._spare_texts), kept(self._share)

    def of(self, audio: str, language: str | None = None) -> ChosenText:
        """``language`` is the recording's own, which comes first."""
        folder = posixpath.dirname(audio)
        here = self._folder(folder)
        found, remarks = [], []
        for text in here.own.get(stem_of(audio), ()):
            if is_text(text.location):
                found.append(text)
            else:
                remarks.append(here.remarks.setdefault(text.ending, _not_read(text.location)))
        if found:
            named = [text for text in found if text.location in self._given]
            choice = choose(named or found, language or self._language)
            remarks += in_place_of(choice.text, found)
            remarks += map(_not_used, here.strays[:1])
            given = [group[0] for group in itertools.islice(self._spare(_GIVEN).values(), 1)]
            remarks += [f"{at} serves only recordings with no text of their name" for at in given if _is_book(at)]
        elif self._root:
            choice = self._shared(folder)
        else:
            likely = [at for at in here.loose[:1] if not is_unspoken(stem_of(at))]
            choice = ChosenText(None, tuple(map(_not_used, likely)))
        return ChosenText(choice.text, (*choice.remarks, *remarks))

    def _share(self, folder: str) -> ChosenText:
        """For the recordings of a folder that have no text of their name."""
        here = self._folder(folder)
        # 7.txt beside 5.txt and 5.mp3 is the text of a recording that is gone, and no book.
        patterns = {_without_numbers(text.location) for texts in here.own.values() for text in texts}
        is_alone = len(here.recordings) == 1 or (self._single and bool(self._given))
        passed_over: list[str] = []
        for place in self._places(folder):
            passed_over += self._folder(place).loose[:1] if place else []
            groups = (group for pattern, group in self._spare(place).items() if pattern not in patterns)
            if spare := list(itertools.islice(itertools.chain.from_iterable(groups), _MOST_SPARE_TEXTS)):
                text, remarks = self._choose_spare(spare, place or folder, is_alone)
                return ChosenText(text, (*remarks, *(_not_read(at) for at in passed_over if _is_other_format(at))))
        return ChosenText(None, tuple(map(_not_used, sorted(passed_over, key=_unlikeliness)[:1])))

    def _choose_spare(self, spare: list[str], folder: str, is_alone: bool) -> ChosenText:
        tagged = [named_by_tags(at) for at in spare if is_alone and at.lower().endswith(SUBTITLE_SUFFIXES)]
        if len(tagged) == len(spare) and all(map(has_only_tags, tagged)):
            best, remarks = choose(tagged, self._language)
            remarks += tuple(in_place_of(best, tagged))
        else:
            best, remarks = _the_one_text(spare, folder, is_alone)
        taken = [f"{best} is taken as the text of the recordings in {folder} that have none"] if best else []
        return ChosenText(best, (*taken, *remarks))

    def _places(self, folder: str) -> Iterator[str]:
        """Those that were given, then each folder up to the root, as for a book beside CD1/ and CD2/."""
        yield from (_GIVEN, folder)
        while folder.startswith(f"{self._root}/"):
            folder = posixpath.dirname(folder)
            yield folder

    def _spare_texts(self, place: str) -> dict[str, list[str]]:
        """Those that belong to no recording, books first, by their names without the numbers."""
        found = self._folder(place).loose if place else self._unclaimed(self._given)
        groups: dict[str, list[str]] = {}
        for location in sorted(found, key=lambda at: not _is_book(at)):
            if not is_unspoken(stem_of(location)) and is_text(location):
                groups.setdefault(_without_numbers(location), []).append(location)
        return groups

    def _unclaimed(self, locations: Iterable[str]) -> Iterator[str]:
        for folder, inside in itertools.groupby(sorted(locations, key=posixpath.dirname), posixpath.dirname):
            claimed = {text.location for texts in self._folder(folder).own.values() for text in texts}
            yield from (location for location in inside if location not in claimed)

    def _look(self, folder: str) -> _FolderFiles:
        listed = self._listed(folder)
        # A video's subtitles also serve the sound that was saved from it.
        stems = {folded(name): stem_of(name) for name in listed.media}
        stems |= {stem: stem for stem in stems.values()}
        inner = [folder, *listed.text_folders]
        has_parent = posixpath.dirname(folder).count("/") > 1 or not storage.is_remote(folder)
        beside = self._listed(posixpath.dirname(folder)).text_folders if stems and has_parent else []

        own: dict[str, list[TaggedText]] = {}
        for place in dict.fromkeys(inner + beside):
            for stem in dict.fromkeys(stems.values()):
                if texts := list(self._named_for(stem, place, stems, place != folder)):
                    own.setdefault(stem, []).extend(texts)
        loose = []
        for place in inner:
            loose += [f"{place}/{name}" for name in self._listed(place).texts if not _parted(name, stems)[0]]
        loose.sort(key=_unlikeliness)
        recordings = clips_among(listed.media)
        may_serve = len(own) < len(recordings) or len(listed.subfolders) > len(listed.text_folders)
        strays = [] if may_serve else [at for at in loose if not is_unspoken(stem_of(at))]
        return _FolderFiles(recordings, own, loose, strays, {})

    def _named_for(self, stem: str, place: str, stems: dict[str, str], is_text_folder: bool) -> Iterator[TaggedText]:
        listed = self._listed(place)
        for name in listed.by_start.get(stem, ()):
            owner, tags = _parted(name, stems)
            if owner == stem and not any(map(is_unspoken, tags)):
                yield TaggedText(f"{place}/{name}", tags)
        if is_text_folder and (inside := listed.subfolders.get(stem)):  # Subs/talk/2_English.srt
            yield from (named_by_tags(f"{inside}/{name}") for name in _list(inside).texts)


def _parted(name: str, stems: dict[str, str]) -> tuple[str | None, tuple[str, ...]]:
    """The recording that a text is named for, and its tags. ``talk.2.srt`` is that of a part, and not of ``talk``."""
    parts = stem_of(name).split(".")
    for cut in range(len(parts), 0, -1):
        if stem := stems.get(".".join(parts[:cut])):
            return (None, ()) if any(map(str.isdigit, parts[cut:])) else (stem, tuple(parts[cut:]))
    return None, ()


def _the_one_text(spare: list[str], folder: str, is_alone: bool) -> ChosenText:
    """One text may be there in several formats, and a web page or an e-book beside a plain book is a copy or extra."""
    fitting = [at for at in spare if is_alone or _is_book(at)]
    plain = [at for at in fitting if at.lower().endswith(PLAIN_BOOKS) or not _is_book(at)]
    fitting = plain or fitting
    if len({posixpath.splitext(at)[0] for at in fitting}) == 1:
        best = min(fitting, key=lambda at: SUFFIXES.index(storage.suffix_of(at)))
        others = [at for at in spare if at != best]
        return ChosenText(best, tuple(f"{at} is not used, as {posixpath.basename(best)} is" for at in others[:1]))
    several = f"Texts such as {spare[0]} cannot be paired with the recordings in {folder}, so none is used"
    return ChosenText(None, (f"{several}. Name each as its recording is named, or join a book's into one file",))


def _list(folder: str) -> _Listed:
    try:
        folders, files = entries(folder)
    except PermissionError:  # one may be allowed to read a recording and not to list what is around it
        folders, files = [], []
    files = [name for name in files if not is_hidden(name)]
    texts = [name for name in files if name.lower().endswith(SUFFIXES + _OTHER_FORMATS)]
    by_start: dict[str, list[str]] = {}
    for name in texts:
        for start in itertools.accumulate(stem_of(name).split("."), "{}.{}".format):
            by_start.setdefault(start, []).append(name)
    subfolders = {folded(name): f"{folder}/{name}" for name in folders}
    text_folders = [f"{folder}/{name}" for name in folders if _TEXT_FOLDER.fullmatch(name.lower())]
    return _Listed(list(filter(is_media, files)), texts, by_start, subfolders, text_folders)


def _is_book(location: str) -> bool:
    return location.lower().endswith(BOOKS)


def _is_other_format(location: str) -> bool:
    return location.lower().endswith(_OTHER_FORMATS)


def _unlikeliness(location: str) -> tuple[bool, bool]:
    """Of being a text that the user expects to be read."""
    return is_unspoken(stem_of(location)), not _is_other_format(location)


def _not_read(location: str) -> str:
    if storage.suffix_of(location) == ".json":
        return f"{location} is not read: it holds no transcript"
    return f"{location} is not read. Save it as .txt or .srt to keep its wording"


def _not_used(location: str) -> str:
    if not is_text(location):
        return _not_read(location)
    if not is_unspoken(stem_of(location)):
        return f"{location} is named for no recording, so is not used"
    return f"{location} is not taken for a text, by its name. If it is one, name it as its recording is, or book.txt"


def _without_numbers(location: str) -> str:
    return re.sub(r"\d+", "0", folded(location))
