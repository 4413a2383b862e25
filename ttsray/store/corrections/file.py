"""Read a corrections file, and edit one that other programs edit too."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

import pyarrow as pa
import webencodings

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.corrections.sheet import MAX_LINES, Changes, CorrectionSheet, too_large

CORRECTIONS_NAME = "corrections.csv"
MAX_BYTES = 64 << 20

_WORKBOOK_MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SAVE_AS = 'Save it as "CSV UTF-8"'


def read_corrections(location: str) -> pa.Table:
    """A row for each id that the file corrects: ``id``, ``text``, ``speaker``, ``language``, ``drop`` and ``line``.

    Null changes nothing. Raises ``UsageError`` for a file that is missing or cannot be understood.
    """
    if not storage.stat(location):
        raise UsageError(f"There is no corrections file at {location}.")
    return CorrectionsFile(location).read().table()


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

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this from ``read`` to ``save``. Saving replaces the file, so the lock is on its folder."""
        folder = storage.cache_folder() if storage.is_remote(self.location) else os.path.dirname(self._target())
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def save(self, changes: Changes) -> None:
        """Change what was last read, and write the file whole or not at all."""
        target, self._data = self._target(), None  # after a failure the sheet is read again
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

    def _target(self) -> str:
        return self.location if storage.is_remote(self.location) else os.path.realpath(self.location)

    def _decode(self, data: bytes) -> tuple[str, str]:
        if data.startswith(_WORKBOOK_MARKS):
            raise UsageError(f"{self.location} is a workbook, not text. {_SAVE_AS}.")
        try:
            text, encoding = webencodings.decode(data, "utf-8", errors="strict")
        except UnicodeDecodeError as error:
            line, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
            raise UsageError(f"{self.location}, line {line}: byte 0x{byte:02X} is not UTF-8. {_SAVE_AS}.") from None
        return text.lstrip("\ufeff"), encoding.codec_info.name
