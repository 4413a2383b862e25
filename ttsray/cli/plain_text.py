"""Plain text files for ``train-tokenizer``, one text to a line, and how to tell them from manifests."""

import os
import re
from collections.abc import Iterator

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.sources import SourceOptions
from ttsray.sources.finding.walk import matches
from ttsray.sources.formats import corpus_of
from ttsray.sources.names import is_media
from ttsray.sources.tables.lines import read_lines, sample_lines

_MANIFEST_SHARE = 0.4  # some manifests give every second line to a pronunciation
_MANIFEST_NAME = re.compile(
    r"\.(csv|tsv|psv|jsonl?|ndjson|parquet|arrow|tar|tgz|list|scp|data|trans\.txt)(\.gz)?$", re.I
)
_KALDI_NAMES = ("text", "segments", "utt2spk", "spk2utt")
_LEADING_ID = re.compile(r"(?=\S{0,80}\d{3})(?!\d+ )[\w-]+ ", re.ASCII)  # as in: LJ001-0001 Printing, in the only sense
_AUDIO_NAME = re.compile(r"\w\.(wav|flac|mp3|ogg|opus|m4a)\b", re.I)


def matching_files(pattern: str) -> list[str]:
    """The files that a path or a glob names."""
    if storage.stat(storage.absolute(pattern)):
        return [storage.absolute(pattern)]
    found = map(storage.absolute, matches(os.path.expanduser(pattern)))
    return sorted(filter(storage.stat, found))


def is_plain(location: str, options: SourceOptions) -> bool:
    """False for a file that is named like a manifest, or whose lines have fields."""
    if _MANIFEST_NAME.search(location) or is_media(location) or corpus_of(location, options):
        return False
    folder, name = os.path.split(location)
    if name in _KALDI_NAMES and any(storage.stat(f"{folder}/{other}") for other in ("wav.scp", "utt2spk")):
        return False
    lines = [line for _, line in sample_lines(location, options)]
    if lines and re.match(r'\[?\s*\{\s*"', "".join(lines[:3]).lstrip()):
        return False
    return not lines or sum(map(_has_fields, lines)) < _MANIFEST_SHARE * len(lines)


def _has_fields(line: str) -> bool:
    fields = list(filter(None, (field.strip() for field in re.split(r"[|\t]", line))))
    # Prose may hold a bar too, as Hindi's full stop. A manifest has an id or a path, with no space in it, and a text.
    keyed = len(fields) > 1 and any(" " not in field for field in fields)
    return keyed or bool(_LEADING_ID.match(line) or _AUDIO_NAME.search(line))


def plain_lines(location: str, options: SourceOptions) -> Iterator[str]:
    """The lines that are not blank, without the white space around them."""
    for number, line in read_lines(location, options):
        if "\0" in line:
            raise UsageError(f"{location}, line {number}: not text. If the file is UTF-16, add --encoding utf-16le.")
        yield line.strip()
