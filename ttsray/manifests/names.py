"""What the names of files and folders say about a clip."""

import re
from collections.abc import Iterable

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

_PLAIN_FOLDER = re.compile(r"\.*|(wav|flac|mp3|ogg|dummy)s?(\d.*)?|audios?|clips?|data|files|recordings", re.IGNORECASE)
_SPLIT = re.compile(r"(train|dev|val|valid|validation|test|eval)(-(clean|other)(-\d+)?)?", re.IGNORECASE)
_LIBRITTS = re.compile(r"(\d+)_\d+_\d{6}_\d{6}")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[A-Za-z][A-Za-z0-9+.-]*://")


def is_audio(name: str) -> bool:
    stem, _, extension = name.rpartition(".")
    return bool(stem) and extension.lower() in AUDIO_EXTENSIONS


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
    *folders, name = stem(path).split("/")
    if is_absolute(path) or ".." in folders:
        folders = folders[-1:]
    kept = [f for f in folders if not _PLAIN_FOLDER.fullmatch(f) and not _repeats(name, f)]
    return "/".join([*kept, name])


def _repeats(name: str, folder: str) -> bool:
    """As in ``p225/p225_001`` and ``SSB0005/SSB00050001``, but not ``1/001``."""
    return (len(folder) > 3 and name.startswith(folder)) or folder in name.split("_")[:-1]


def speaker_from_path(folders: Iterable[str], name: str) -> str | None:
    """The outermost folder that is named for neither audio nor a split."""
    return libritts_speaker(name) or next(
        (f for f in folders if not _PLAIN_FOLDER.fullmatch(f) and not _SPLIT.fullmatch(f)), None
    )


def libritts_speaker(name: str) -> str | None:
    return match[1] if (match := _LIBRITTS.fullmatch(stem(name))) else None


def split_among(names: Iterable[str]) -> str | None:
    return next((name for name in names if _SPLIT.fullmatch(name)), None)
