"""Values that left ``data/``. A file's name holds its date and checksum, and its footer its fingerprints."""

import hashlib
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.threads import in_threads
from ttsray.store.dataset import StoredFile
from ttsray.store.files import parquet_bytes, write_file

FOLDER = ".ttsray/attic"
KEPT_DAYS = 30
_NAME = re.compile(r"(\d+)-([0-9a-f]{64})\.parquet")


class Kept(NamedTuple):
    file: StoredFile
    since_s: int


def contents(out: str) -> list[Kept]:
    found = list(filter(None, map(_NAME.fullmatch, sorted(storage.list_names(f"{out}/{FOLDER}")))))
    stats = in_threads(storage.stat, [f"{out}/{FOLDER}/{name[0]}" for name in found], out)
    return [
        Kept(StoredFile(name=f"{FOLDER}/{name[0]}", bytes=stat.size, sha256=name[2]), int(name[1]))
        for name, stat in zip(found, stats, strict=True)
        if stat
    ]


def older_than(kept: list[Kept], days: float) -> list[StoredFile]:
    return [file for file, since_s in kept if since_s <= time.time() - days * 86_400]


def put(out: str, table: pa.Table, fingerprints: Mapping[str, str], since_s: int) -> str:
    data = parquet_bytes(table, fingerprints)
    return write_file(out, f"{FOLDER}/{since_s}-{hashlib.sha256(data).hexdigest()}.parquet", data).name
