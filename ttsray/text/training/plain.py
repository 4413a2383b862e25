"""Plain text files, one text to a line, and how to tell them from manifests."""

import codecs
import glob
import io
import itertools
import os
import re
from collections.abc import Iterator

from ttsray.core import storage
from ttsray.core.errors import UsageError

_SAMPLED_LINES = 200
_MANIFEST_SHARE = 0.4  # some manifests give every second line to a pronunciation
_MANIFEST_NAME = re.compile(
    r"(\.(csv|tsv|psv|jsonl?|ndjson|parquet|tar|list|scp|data|trans\.txt|xlsx?|wav|flac|mp3|ogg|opus|m4a))(\.gz)?$",
    re.I,
)
_AUDIO_NAME = re.compile(r"\w\.(wav|flac|mp3|ogg|opus|m4a)\b", re.I)


def matching_files(pattern: str) -> list[str]:
    """The files that a path or a glob names, in a fixed order."""
    if storage.is_remote(pattern):
        return [pattern] if storage.stat(pattern) else []
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(pattern):
        return [pattern]
    return sorted(path for path in glob.iglob(pattern, recursive=True) if os.path.isfile(path))


def is_plain(location: str, encoding: str) -> bool:
    """False for a file that is named like a manifest, or whose lines mostly have fields."""
    if _MANIFEST_NAME.search(location):
        return False
    folder, name = os.path.split(location)
    if name == "text" and any(storage.stat(os.path.join(folder, other)) for other in ("wav.scp", "utt2spk")):
        return False
    lines = list(itertools.islice(read_lines(location, encoding), _SAMPLED_LINES))
    return not lines or sum(map(_has_fields, lines)) < _MANIFEST_SHARE * len(lines)


def _has_fields(line: str) -> bool:
    fields = [field.strip() for field in re.split(r"[|\t]", line)]
    # Prose may hold a bar too, as Hindi's full stop. A manifest has an id or a path, with no space in it, and a text.
    keyed = sum(map(bool, fields)) > 1 and any(field and " " not in field for field in fields)
    return keyed or bool(_AUDIO_NAME.search(line) or re.match(r'\[?\s*\{\s*"', line))


def read_lines(location: str, encoding: str) -> Iterator[str]:
    """The lines that are not blank, without the white space around them."""
    import webencodings

    try:
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
        "".encode(encoding)
    except LookupError as error:
        raise UsageError(f"--encoding {encoding} is no text encoding. Try utf-8, cp1252 or gb18030.") from error
    fs, path = storage.filesystem(location)
    try:
        with fs.open_input_stream(path) as file:
            chunks, _ = webencodings.iter_decode(iter(lambda: file.read(1 << 16), b""), codec, errors="strict")
            line = io.StringIO()
            for chunk in itertools.chain(chunks, ["\n"]):
                if "\0" in chunk:
                    raise UsageError(
                        f"{location} is binary, or is UTF-16 with no mark. If so, add --encoding utf-16-le."
                    )
                *ended, rest = re.split(r"[\r\n]", chunk)
                for part in ended:
                    line.write(part)
                    if text := line.getvalue().replace("\ufeff", "").strip():
                        yield text
                    line = io.StringIO()
                line.write(rest)
    except UnicodeError as error:
        raise UsageError(
            f"{location} is not {encoding} text. Name its encoding, such as --encoding cp1252 or --encoding gb18030."
        ) from error
    except OSError as error:
        raise UsageError(f"{location} cannot be read ({error}).") from error
