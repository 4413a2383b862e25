"""What the name of a book or of subtitles says, and which of a recording's several texts is the one to read."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from ttsray.core import storage
from ttsray.sources.names import folded
from ttsray.text.files import SUFFIXES
from ttsray.text.languages import code_of

_NOT_SPOKEN = re.compile(
    r"(.*[\W_])?(read[\W_]?me|licen[cs]e|copying|copyright|(show[\W_]?)?notes?|info|credits|description|changelog"
    r"|todo|urls?|links|archive|cookies|requirements|checksums?|md5(sums?)?|(play|track|file)[\W_]?list|log|meta(data)?"
    r"|chapters|speakers|toc|live_chat)([\W_]?(\d+|first|en))?|(read[\W_]?me|licen[cs]e)[\W_].*|about|index|cover"
)
_PARTIAL = re.compile(r"(?<![a-z])(forced|foreign|commentary|signs)(?![a-z])")
"""Subtitles that hold a film's signs and foreign lines only, or another track's words."""

_KINDS = ("cc", "sdh", "hi", "default", "full", "asr")
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:[-_][a-z\d]+)*")
_TAG_WORD = re.compile(r"[^\W\d_]+(?:-[^\W_]+)*")


class TaggedText(NamedTuple):
    location: str
    tags: tuple[str, ...]
    """What stands between the recording's name and the suffix, such as ``en`` or ``forced``."""

    @property
    def language(self) -> str | None:
        """The first that a tag names, since ``hi`` after a language means "for the hard of hearing"."""
        for tag in self.tags:
            if code := code_of(tag):
                return code
            if tag not in _KINDS and _LANGUAGE_CODE.fullmatch(tag):
                return tag  # one that Whisper does not know
        return None

    @property
    def ending(self) -> str:
        return "".join(f".{tag}" for tag in self.tags) + storage.suffix_of(self.location)


class ChosenText(NamedTuple):
    text: str | None
    remarks: tuple[str, ...] = ()
    """What the user should know. They are the same for the recordings of a folder that fare alike."""


def is_unspoken(name: str) -> bool:
    """Whether a file's stem, or a tag, is that of a file about the recordings, as README and info are."""
    return _NOT_SPOKEN.fullmatch(name) is not None


def stem_of(location: str) -> str:
    return folded(posixpath.basename(location)).rpartition(".")[0]


def named_by_tags(location: str) -> TaggedText:
    """For a file whose name does not hold its recording's, such as ``Subs/2_English.srt``."""
    return TaggedText(location, tuple(_TAG_WORD.findall(stem_of(location))))


def has_only_tags(text: TaggedText) -> bool:
    return bool(text.tags) and all(code_of(tag) or tag in _KINDS or _PARTIAL.match(tag) for tag in text.tags)


def choose(texts: Sequence[TaggedText], language: str | None) -> ChosenText:
    """Among the texts of one recording. ``language`` is the one that the user gave."""
    place, wanted = posixpath.dirname(texts[0].location), code_of(language)
    whole = [text for text in texts if not any(map(_PARTIAL.search, text.tags))]
    if not whole:
        remark = f"{place} has {_endings(texts)} subtitles, which lack most of the speech, so are not used"
        return ChosenText(None, (remark,))

    languages = sorted({text.language or "" for text in whole})
    originals = [text.language for text in whole if "orig" in "".join(text.tags) and not wanted]
    preferred = [
        [text for text in whole if not text.tags],
        [text for text in whole if wanted and text.language == wanted],
        [text for text in whole if "normalized" in text.tags],
        [text for text in whole if text.language in originals],
        [text for text in whole if text.language is None],
        [text for text in whole if len(languages) == 1 and not (wanted and code_of(text.language))],
    ]
    fitting = next(filter(None, preferred), None)
    if not fitting:
        named = ", ".join(languages[:6])
        if wanted:
            return ChosenText(None, (f"{place} has texts in {named} for a recording in {wanted}, so none is used",))
        several = f"{place} has several texts for one recording ({named}), so none is used"
        return ChosenText(None, (f"{several}. Give --language, or keep only one",))

    return ChosenText(_best(fitting, (language or "").lower()).location)


def in_place_of(chosen: str | None, texts: Sequence[TaggedText]) -> list[str]:
    """A remark on the others, which holds no name and so is made once for all recordings."""
    others = [text for text in texts if text.location != chosen]
    read = [text.ending for text in texts if text.location == chosen and others]
    return [f"a recording's {ending} is read in place of its {_endings(others)}" for ending in read]


def _best(texts: Sequence[TaggedText], language: str) -> TaggedText:
    def rank(text: TaggedText) -> tuple[bool, int, int, int]:
        format_rank = SUFFIXES.index(storage.suffix_of(text.location))
        return language not in text.tags, len(text.tags), format_rank, len(text.ending)

    least = min(map(rank, texts))
    equal = [text for text in texts if rank(text) == least]
    # Only its size tells that 2_English.srt is the forced one beside 3_English.srt.
    return equal[0] if len(equal) == 1 else max(equal, key=_size)


def _size(text: TaggedText) -> int:
    found = storage.stat(text.location)
    return found.size if found else 0


def _endings(texts: Sequence[TaggedText]) -> str:
    endings = sorted({text.ending for text in texts})
    return ", ".join(endings[:4]) + " and others" * (len(endings) > 4)
