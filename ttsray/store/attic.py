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


class AtticFile(NamedTuple):
    file: StoredFile
    since_s: int


def contents(out: str) -> list[AtticFile]:
    names = sorted(storage.list_names(f"{out}/{FOLDER}"))
    found = list(filter(None, map(_NAME.fullmatch, names)))
    stats = in_threads(storage.stat, [f"{out}/{FOLDER}/{match.string}" for match in found], out)
    kept = []
    for match, stat in zip(found, stats, strict=True):
        since_s, sha256 = match.groups()
        if stat:
            kept.append(
                AtticFile(StoredFile(name=f"{FOLDER}/{match.string}", bytes=stat.size, sha256=sha256), int(since_s))
            )
    return kept


def older_than(kept: list[AtticFile], days: float) -> list[StoredFile]:
    return [file for file, since_s in kept if since_s <= time.time() - days * 86_400]


def put(out: str, table: pa.Table, fingerprints: Mapping[str, str], since_s: int) -> str:
    data = parquet_bytes(table, fingerprints)
    return write_file(out, f"{FOLDER}/{since_s}-{hashlib.sha256(data).hexdigest()}.parquet", data).name
