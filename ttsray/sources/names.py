"""What the names of files and folders say about a clip."""

import functools
import re
import unicodedata
from collections.abc import Sequence

AUDIO_EXTENSIONS = frozenset(
    {
        "wav",
        "wave",
        "flac",
        "mp3",
        "ogg",
        "oga",
        "opus",
        "m4a",
        "aac",
        "aif",
        "aiff",
        "caf",
        "sph",
        "w64",
        "webm",
        "wma",
    }
)
"""Ids leave these out, and datasets store ids: a further extension belongs below."""

TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".srt", ".vtt", ".TXT", ".LAB", ".SRT", ".VTT")

_OTHER_SOUND = re.compile(
    r".+\.(mp4|m4v|mov|mkv|webm|avi|wmv|asf|flv|mpe?g|m2ts|mts|ts|vob|ogv|3gp|3g2|mxf"
    r"|rf64|bwf|aifc|au|snd|nist|voc|mka|weba|m4b|m4p|mp2|mpga|ac3|eac3|dts|amr|awb|gsm|spx|ape|wv|tta|shn|alac|ra|pcm|raw)",
    re.IGNORECASE | re.DOTALL,
)
"""Video, and rarer audio. What cannot be decoded becomes a rejected row, which is better than no word."""

_PLAIN_FOLDER = re.compile(r"\.*|(wav|flac|mp3|ogg|dummy)s?(\d.*)?|audios?|clips?|data|files|recordings", re.IGNORECASE)
_SPLIT = re.compile(r"(train|dev|val|valid|validation|test|eval)(-(clean|other)(-\d+)?)?", re.IGNORECASE)
_LIBRITTS = re.compile(r"(\d+)_\d+_\d{6}_\d{6}")
_EMILIA = re.compile(r"([A-Z]{2}_B\d{5}_S\d{5})_W\d{6}")
_TIMIT = re.compile(r"DR[1-8]/[FM][A-Z]{3}\d", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[A-Za-z][A-Za-z0-9+.-]*://")


def is_audio(name: str) -> bool:
    stem, _, extension = name.rpartition(".")
    return bool(stem) and extension.lower() in AUDIO_EXTENSIONS


def is_media(name: str) -> bool:
    """Whether the file may hold sound."""
    return is_audio(name) or _OTHER_SOUND.fullmatch(name) is not None


def clips_among(names: Sequence[str]) -> list[str]:
    """The files with sound, but for a video or a rare format whose sound was saved beside it under the same stem."""
    media = list(filter(is_media, names))
    others = set(filter(_OTHER_SOUND.fullmatch, media))
    if not others:
        return media
    saved = {stem(name) for name in media if name not in others}
    copies = {name for name in others if name in saved or name.rpartition(".")[0] in saved}
    return [name for name in media if name not in copies]


def folded(name: str) -> str:
    """Equal for names that macOS or Windows takes as one."""
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).lower()


def stem(name: str) -> str:
    """Without the audio extension. Other dots belong to the name."""
    return name.rpartition(".")[0] if is_audio(name) else name


def is_absolute(path: str) -> bool:
    """On any system, or a URI."""
    return _ABSOLUTE.match(path) is not None


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def clip_id(path: str, base: str) -> str:
    """The file's stem, after those of its folders that say something more.

    It depends on no other row, so it outlasts edits to the manifest. Of a path that leaves ``base``, only the last
    folder counts: the others describe a machine.
    """
    path = path.replace("\\", "/")
    if "/" not in path:
        return stem(path)
    path = path.removeprefix(base + "/")
    path = stem(path)
    name = path.rpartition("/")[2]
    kept = [f for f in _telling_folders(path.removesuffix(name)) if not _repeats(name, f)]
    return "/".join([*kept, name])


@functools.lru_cache(maxsize=4096)
def _telling_folders(prefix: str) -> list[str]:
    folders = prefix.split("/")[:-1]
    if is_absolute(prefix) or ".." in folders:
        folders = folders[-1:]
    return [folder for folder in folders if not _PLAIN_FOLDER.fullmatch(folder)]


def _repeats(name: str, folder: str) -> bool:
    """As in ``p225/p225_001`` and ``SSB0005/SSB00050001``, but not ``1/001``."""
    return (len(folder) > 3 and name.startswith(folder)) or ("_" in name and folder in name.split("_")[:-1])


def speaker_from_path(folders: Sequence[str], name: str) -> str | None:
    """The outermost folder that is named for neither audio nor a split, unless the names are a known corpus's."""
    if _TIMIT.fullmatch("/".join(folders[-2:])):
        return folders[-1]
    if match := _LIBRITTS.fullmatch(stem(name)) or _EMILIA.fullmatch(stem(name)):
        return match[1]
    return next((f for f in folders if not _PLAIN_FOLDER.fullmatch(f) and not _SPLIT.fullmatch(f)), None)


def libritts_speaker(name: str) -> str | None:
    match = _LIBRITTS.fullmatch(stem(name))
    return match[1] if match else None


def split_among(names: Sequence[str]) -> str | None:
    return next((name for name in names if _SPLIT.fullmatch(name)), None)
