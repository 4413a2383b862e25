"""``ttsray_export.json``, which names the files that are the export's own. It is read and written line by line."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ttsray.core.errors import UsageError
from ttsray.targets.export.staging import stage

RECORD_NAME = "ttsray_export.json"

RecordFields = Mapping[str, Iterable[Any]]
"""Plain values make a JSON array, and tuples of a key and a value make an object."""

_SMALL_BYTES = 1 << 20


def recorded_names(folder: Path) -> Iterator[str]:
    """The files that earlier exports wrote to a folder."""
    record = folder / RECORD_NAME
    if not record.exists():
        return
    try:
        for name in _names(record):
            if not isinstance(name, str) or name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"{name!r} is not in the folder")
            yield name
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{record} is damaged. Choose another --to.") from error


def _names(record: Path) -> Iterator[Any]:
    if record.stat().st_size > _SMALL_BYTES:
        with record.open("rb") as lines:
            if b'  "files": [\n' in lines:  # reads up to that line
                for line in lines:
                    if line.startswith(b"  ]"):
                        return
                    yield json.loads(line.rstrip(b",\n"))
                raise ValueError("the list of files has no end")
    names = json.loads(record.read_bytes())["files"]
    if not isinstance(names, list):
        raise TypeError("the files are not a list")
    yield from names


def write_record(folder: Path, fields: RecordFields) -> None:
    """As ``json.dumps`` with an indent of 2 would. A record that is right as it is stays."""

    def write(file: BinaryIO) -> None:
        for number, (key, items) in enumerate(fields.items()):
            file.write(f"{',' if number else '{'}\n  {json.dumps(key)}: ".encode())
            file.writelines(piece.encode() for piece in _pieces(items))
        file.write(b"\n}\n")
        file.flush()
        os.fsync(file.fileno())

    path = f"{folder}/{RECORD_NAME}"
    temporary, written = stage(path, write)
    if written.found_at(path, trust_time=False):
        os.unlink(temporary)
    else:
        os.replace(temporary, path)


def _pieces(items: Iterable[Any]) -> Iterator[str]:
    closing = ""
    for item in items:
        is_pair = isinstance(item, tuple)
        opening = "{" if is_pair else "["
        text = ": ".join(map(json.dumps, item)) if is_pair else json.dumps(item)
        yield f"{',' if closing else opening}\n    {text}"
        closing = "\n  }" if is_pair else "\n  ]"
    yield closing or "[]"
