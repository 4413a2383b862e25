"""A trainer's part of an export: which files it reads, and what they hold."""

from collections.abc import Callable, Iterable
from typing import BinaryIO, ClassVar

import pyarrow as pa

from ttsray.targets.export.record import RecordFields
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.staging import StagedBatches

Content = Iterable[str] | Callable[[BinaryIO], object]
"""A file's text, piece by piece, or a function that writes it."""


class ExportLayout:
    """The export calls these methods in this order. A layout holds no object for each row: rows stay in the database.

    There are two kinds of file. A row's files are written only when their key changes. The lists, and whatever else
    belongs to the whole export, are made each time, and replace the old ones if they differ.
    """

    cuts_clips: ClassVar[bool] = False
    """Whether the options that shape audio and text apply."""

    has_sides: ClassVar[bool] = False
    """Whether the trainer takes a list for training and another for validation."""

    write_order: ClassVar[str] = "shard, row"
    """The columns of ``wanted`` by which ``write_files`` gets its files."""

    index: ClassVar[str | None] = None
    """A list that would mislead the trainer while the rows' files change. It is away until they are all in place."""

    def __init__(self, request: ExportRequest) -> None:
        """The place to refuse a request."""
        self.request, self.to = request, request.to
        self.dataset, self.database = request.dataset, request.database

    def plan(self) -> None:
        """Make the table ``wanted``, with a row for each of the rows' files.

        It has ``name``, a ``key`` that changes whenever the content may, and whatever ``write_files`` needs.
        """
        self.database.create("wanted", "SELECT '' AS name, '' AS key, 0 AS shard, 0 AS row WHERE false")

    def before_files(self) -> None:
        """The table ``due`` now has the rows of ``wanted`` that are to be written."""

    def write_files(self, due: pa.Table) -> StagedBatches:
        """Stage the files for some rows of ``due``."""
        raise NotImplementedError

    def after_files(self) -> None:
        """The table ``written`` now has what was staged for each file, by this export or an earlier one."""

    def lists(self) -> dict[str, Content]:
        """By file name. It is also called for the names alone, right after ``plan``, so be lazy."""
        return {}

    def record(self) -> RecordFields:
        """Further fields for ``ttsray_export.json``."""
        return {}

    def report(self) -> list[str]:
        """What was exported, in one line, and then any advice."""
        raise NotImplementedError
