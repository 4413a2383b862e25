"""What every reader makes of one manifest, archive or folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ttsray.core.errors import UsageError
from ttsray.sources.options import SourceOptions
from ttsray.sources.tables.lines import ByteSpan
from ttsray.sources.tables.spans import Boundary

_MAX_NOTES = 40


class NotAManifest(UsageError):
    """The file lists no clips. In a folder such a file is passed over; named as a SOURCE it is an error."""


class Request(NamedTuple):
    """What a reader is asked to open."""

    location: str
    options: SourceOptions
    need_text: bool
    span: ByteSpan | None = None
    """The part of the file to read, if not all."""


@dataclass(slots=True)
class Row:
    line: int | None
    audio: str | None = None
    text: str | None = None
    speaker: str | None = None
    language: str | None = None
    id: str | None = None
    """As the source states it."""

    name: str | None = None
    """What to make the id from, if there is none and the audio's path will not do."""

    audio_member: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    channel: int | None = None
    reason: str | None = None
    detail: str | None = None
    carried: dict[str, Any] | None = None

    def reject(self, reason: str, detail: str) -> Self:
        """The first reason stays."""
        if self.reason is None:
            self.reason, self.detail = reason, detail
        return self


@dataclass
class Listing:
    source: str
    format: str
    columns: str
    """How the fields were understood, for the user to check."""

    rows: Callable[..., Iterator[Row]]
    """All the rows or, given one of the parts below, that part's."""

    notes: list[str] = field(default_factory=list)
    found_on_disk: bool = False
    """The audio paths come from listing a folder, so no path rule applies to them."""

    ids_are_keys: bool = True
    """An id that the source states twice is a mistake, even for other audio."""

    split: str | None = None
    lacks_text: bool = False
    """The column in the text's place holds something else, so in a folder the transcripts must be elsewhere."""

    least_rows: int = 0
    """How many rows are known of without reading."""

    records: Callable[[], Iterator[object]] | None = None
    """Something for each row, at a small part of the cost of ``rows``."""

    size: int = 0
    """The file's bytes."""

    boundary: Boundary | None = None
    """For a file of lines, whose parts are spans."""

    parts: Callable[[int], list[tuple[Any, int]]] | None = None
    """For any other that can be read apart: parts of about so many rows, each with its number of rows."""

    def note(self, text: str) -> None:
        """Once, however many rows give cause."""
        if text not in self.notes and len(self.notes) < _MAX_NOTES:
            self.notes.append(text)
