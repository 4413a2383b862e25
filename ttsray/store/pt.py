"""Rows as ``torch.save`` files: a dict of the columns that are trained on."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import conventions, storage
from ttsray.core.arrays import to_rows
from ttsray.core.columns import Column
from ttsray.core.database import Database
from ttsray.core.tables import Cells
from ttsray.store.dataset import DatasetInfo, Shard, StoredDataset

FOLDERS = {"clips": "pt", "shards": "pt-shards"}
META_NAME = "preprocess_meta.json"
NAMING = pa.schema({"id": pa.string(), "name": pa.string(), "folded": pa.string()})
_UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f/\\%~:*?"<>|]')
_MAX_STEM_BYTES = 200
_OWN_META = re.compile(rb'\{"tokenizer_len": \d+\}')


def pt_columns(dataset: StoredDataset) -> list[Column]:
    made = [column for name, column in dataset.columns.items() if name not in dataset.info.carried_columns]
    trained_on = [column for column in made if column.role != "measure"]
    usual = {name: place for place, name in enumerate(conventions.PT_ORDER)}
    return sorted(trained_on, key=lambda column: usual.get(column.name, len(usual)))


def naming(ids: Cells) -> dict[str, pa.Array]:
    """The columns ``NAMING``: a flat file name for each id, and what a file system may take for the same id.

    ``%`` and ``~`` are escaped with the unsafe characters, so no id can spell another one's name.
    """
    ids = (ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids).cast(pa.string())
    is_long = pc.greater(pc.binary_length(ids), _MAX_STEM_BYTES)
    is_special = pc.or_(is_long, pc.match_substring_regex(ids, _UNSAFE.pattern))
    special = [_file_name(id) for id in ids.filter(is_special).to_pylist()]
    plain = pc.binary_join_element_wise(ids, ".pt", "")
    names = pc.replace_with_mask(plain, is_special, pa.array(special, pa.string()))
    return {"id": ids, "name": names, "folded": pc.utf8_lower(pc.utf8_normalize(ids, "NFC"))}


def settle_clashes(database: Database, table: str) -> None:
    """In a table with the columns ``NAMING``, end the names in a hash that differ only in letter case or the like."""
    if database.create("clashes", f"SELECT folded FROM {table} GROUP BY folded HAVING count(*) > 1"):
        database.create(
            table,
            f"""SELECT {table}.* REPLACE (
                CASE WHEN clashes.folded IS NULL OR contains(name, '~') THEN name
                ELSE left(name, -length('.pt')) || '~' || left(sha256(id), 16) || '.pt' END AS name)
            FROM {table} LEFT JOIN clashes USING (folded)""",
        )


def _file_name(id: str) -> str:
    stem = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", id)
    if len(stem.encode()) > _MAX_STEM_BYTES:
        start = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        stem = f"{start}~{hashlib.sha256(id.encode()).hexdigest()[:16]}"
    return f"{stem}.pt"


def list_name(shard: Shard) -> str:
    return shard.name.rsplit("/", 1)[1].replace(".parquet", ".pt")


def rows_of(table: pa.Table, columns: Sequence[Column]) -> list[tuple[Any, ...]]:
    return list(zip(*(to_rows(table[column.name]) for column in columns), strict=True))


def clip_bytes(row: tuple[Any, ...], columns: Sequence[Column]) -> bytes:
    return _saved(_tensors(row, columns))


def list_bytes(table: pa.Table, columns: Sequence[Column]) -> bytes:
    rows = zip(table["id"].to_pylist(), rows_of(table, columns), strict=True)
    return _saved([{"id": id, **_tensors(row, columns)} for id, row in rows])


def saved_again(data: bytes) -> bytes | None:
    """A file's values as this version of torch saves them. None if it fails its own checksums, or does not load."""
    import torch

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if archive.testzip() is not None:
                return None
        value = torch.load(io.BytesIO(data), weights_only=True)
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001 - neither reader has an error of its own for damage
        return None
    return _saved(value)


def resembles_a_clip(location: str, columns: Sequence[Column]) -> bool:
    """``torch.save`` names the first entry after the file, and ``archive`` where it is given no name, as here."""
    with storage.open_file(location) as file:
        head = file.read(4096)
    return head[30:].startswith(b"archive/data.pkl") and any(column.name.encode() in head for column in columns)


def meta(info: DatasetInfo) -> dict[str, Any]:
    """What a trainer checks its vocabulary against, where a step states it."""
    lengths = [part.facts["tokenizer_len"] for part in info.parts.values() if "tokenizer_len" in part.facts]
    return {"tokenizer_len": lengths[-1]} if lengths else {}


def meta_is_right(folder: str, info: DatasetInfo) -> bool:
    """A recipe that has none must not leave an earlier one's behind, but the user may put one there."""
    location = f"{folder}/{META_NAME}"
    found = storage.read_bytes(location) if storage.stat(location) else b""
    return found == json.dumps(meta(info)).encode() if meta(info) else not _OWN_META.fullmatch(found)


def write_meta(folder: str, info: DatasetInfo) -> None:
    if meta_is_right(folder, info):
        return
    if meta(info):
        storage.write_bytes(f"{folder}/{META_NAME}", json.dumps(meta(info)).encode())
    else:
        storage.delete(f"{folder}/{META_NAME}")


def _tensors(row: tuple[Any, ...], columns: Sequence[Column]) -> dict[str, Any]:
    import torch

    def tensor(column: Column, value: Any) -> Any:
        if column.holds_text:
            return value
        return torch.tensor(np.asarray(value, column.pt_dtype if column.holds_integers else column.dtype))

    return {column.name: tensor(column, value) for column, value in zip(columns, row, strict=True)}


def _saved(value: object) -> bytes:
    import torch

    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()
