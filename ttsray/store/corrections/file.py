"""Read a corrections file, and edit one that other programs edit too."""

import contextlib
import fcntl
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import webencodings

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.corrections.sheet import MAX_LINES, Changes, Correction, CorrectionSheet, too_large

CORRECTIONS_NAME = "corrections.csv"
MAX_BYTES = 64 << 20
MERGE = "speaker:"
"""With a label after it, the id that stands for all clips of that speaker."""

_WORKBOOK_MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SAVE_AS = 'Save it as "CSV UTF-8"'


class Edit(NamedTuple):
    """One filled cell of a corrections file."""

    id: str
    """As it was typed."""
    field: str
    value: str
    new_audio: str | None = None

    @property
    def merged_label(self) -> str | None:
        """The speaker for all of whose clips it holds, if it is a merge."""
        return self.id.removeprefix(MERGE).strip() if self.field == "speaker" and self.id.startswith(MERGE) else None


class Origin(NamedTuple):
    file: str
    line: int


def corrections_files(out: str, named: str | None) -> list[str]:
    """The dataset's own file, and the one that goes on top of it."""
    own = f"{out}/{CORRECTIONS_NAME}"
    return [own, named] if named and storage.real_location(named) != storage.real_location(own) else [own]


def read_edits(files: Sequence[str]) -> dict[Edit, Origin]:
    """In the files' order. Raises ``UsageError`` for a file that cannot be understood."""
    edits: dict[Edit, Origin] = {}
    for location in files:
        sheet = CorrectionsFile(location).read()
        for id_, line in sheet.lines().items():
            for edit in edits_of(id_, sheet.corrections[id_]):
                edits.pop(edit, None)
                edits[edit] = Origin(location, line)
    return edits


def edits_of(id_: str, correction: Correction) -> list[Edit]:
    cells = correction._replace(new_audio=None)._asdict()
    return [Edit(id_, field, value, correction.new_audio) for field, value in cells.items() if value]


class CorrectionsFile:
    """A file that does not exist yet holds no corrections."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._data: bytes | None = None
        self._encoding = "utf-8"
        self._sheet = CorrectionSheet("", location)

    def read(self) -> CorrectionSheet:
        """As the file is now. It is the same object as before unless another program has changed the file."""
        stat = storage.stat(self.location)
        if stat and stat.size > MAX_BYTES:
            raise too_large(self.location)
        if not stat and storage.is_folder(self.location):
            raise UsageError(f"{self.location} is a folder. Name a file, such as {CORRECTIONS_NAME}.")
        data = storage.read_bytes(self.location) if stat else b""
        if data != self._data:
            text, encoding = self._decode(data)
            self._sheet, self._data, self._encoding = CorrectionSheet(text, self.location), data, encoding
        return self._sheet

    @property
    def lock_folder(self) -> str:
        """Saving replaces the file, so the lock is on a folder."""
        if storage.is_remote(self.location):
            return str(storage.cache_folder())
        return os.path.dirname(storage.real_location(self.location))

    def save(self, changes: Changes) -> None:
        """Change what was last read, and write the file whole or not at all."""
        target = storage.real_location(self.location)
        self._data = None  # after a failure the sheet is read again
        self._sheet.change(changes)
        text = self._sheet.text()
        data = f"\ufeff{text}".encode(self._encoding)  # without the mark, Excel reads UTF-8 as a legacy encoding
        if len(data) > MAX_BYTES or text.count("\n") > MAX_LINES:
            raise too_large(self.location)
        mode = os.stat(target).st_mode if os.path.exists(target) else None
        if mode is not None and not os.access(target, os.W_OK):
            raise UsageError(f"{self.location} is read-only.")
        storage.write_bytes(target, data)
        if mode is not None:
            os.chmod(target, mode)
        self._data = data

    def _decode(self, data: bytes) -> tuple[str, str]:
        if data.startswith(_WORKBOOK_MARKS):
            raise UsageError(f"{self.location} is a workbook, not text. {_SAVE_AS}.")
        try:
            text, encoding = webencodings.decode(data, "utf-8", errors="strict")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            byte = error.object[error.start]
            raise UsageError(f"{self.location}, line {line}: byte 0x{byte:02X} is not UTF-8. {_SAVE_AS}.") from None
        return text.lstrip("\ufeff"), encoding.codec_info.name


@contextlib.contextmanager
def locked(files: Sequence[CorrectionsFile]) -> Iterator[None]:
    """Hold this from ``read`` to ``save``."""
    with contextlib.ExitStack() as stack:
        for folder in sorted({file.lock_folder for file in files}):
            os.makedirs(folder, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
