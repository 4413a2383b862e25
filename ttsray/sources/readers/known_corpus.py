"""What a reader in ``corpora/`` consists of, and the parts that those readers share."""

import functools
import importlib
import pkgutil
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ttsray.core import storage
from ttsray.sources.listing import Listing, Request, Row
from ttsray.sources.readers import corpora
from ttsray.sources.tables.fields import Fields, choices_by_name
from ttsray.sources.tables.lines import ByteSpan, read_lines
from ttsray.sources.tables.spans import any_line

Entry = tuple[int, Sequence[Any] | None]
"""A line number, and a value for each column; None for a line that does not fit."""


@dataclass(frozen=True)
class KnownCorpus:
    name: str
    """For ``--format``."""

    file_name: str
    """A pattern for the usual name of the file that lists the clips."""

    start: re.Pattern[str]
    """How that file starts."""

    columns: Sequence[str]
    entries: Callable[[Request], Iterator[Entry]]
    is_at: Callable[[str], bool] | None = None
    """Where the start alone is no proof: whether the file's name or place agrees."""

    other_files: Sequence[str] = ()
    """The names of the corpus's tables that list no clips."""

    adds_only_text: bool = False
    """The audio's own paths give its speakers, so a folder is read without the list if no text is needed."""

    splits: bool = False
    """The list can be long, and ``entries`` heeds the request's span."""

    def claims(self, location: str, head: str) -> bool:
        return bool(self.start.match(head)) and (self.is_at is None or self.is_at(location))

    def is_named(self, location: str) -> bool:
        return re.fullmatch(self.file_name, posixpath.basename(location)) is not None

    def open(self, request: Request) -> Listing:
        fields = Fields(self.columns, choices_by_name(request))
        fields.require(request)

        def rows(span: ByteSpan | None = None) -> Iterator[Row]:
            for line, values in self.entries(request._replace(span=span)):
                if values is None:
                    yield Row(line).reject("malformed_row", f"not an entry of a list in the format {self.name}")
                else:
                    yield fields.row(line, values)

        return Listing(request.location, self.name, fields.describe(), rows, boundary=any_line if self.splits else None)


@functools.cache
def known_corpora() -> dict[str, KnownCorpus]:
    modules = (importlib.import_module(f"{corpora.__name__}.{m.name}") for m in pkgutil.iter_modules(corpora.__path__))
    return {module.CORPUS.name: module.CORPUS for module in modules}


def matched_lines(request: Request, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str] | None]]:
    lines = read_lines(request.location, request.options, request.span)
    return ((number, pattern.fullmatch(line.strip(" "))) for number, line in lines)


def audio_folder(location: str, *choices: str) -> str:
    """The first of some folders, given from the list's own, that exists. It ends in a slash, or is empty."""
    for choice in choices:
        base = posixpath.dirname(location)
        if storage.is_folder(posixpath.dirname(base) + choice[2:] if choice.startswith("../") else f"{base}/{choice}"):
            return choice + "/"
    return ""
