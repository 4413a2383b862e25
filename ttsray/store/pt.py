"""Rows as ``torch.save`` files: a dict of the columns that are trained on."""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import conventions, storage
from ttsray.core.arrays import to_rows
from ttsray.core.columns import Column
from ttsray.store.dataset import DatasetInfo, Shard, StoredDataset

FOLDERS = {"clips": "pt", "shards": "pt-shards"}
META_NAME = "preprocess_meta.json"
_UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f/\\%~:*?"<>|]')
_MAX_STEM_BYTES = 200


def pt_columns(dataset: StoredDataset) -> list[Column]:
    made = (column for name, column in dataset.columns.items() if name not in dataset.info.carried_columns)
    usual = {name: place for place, name in enumerate(conventions.PT_ORDER)}
    return sorted((c for c in made if c.role != "measure"), key=lambda column: usual.get(column.name, len(usual)))


def file_names(ids: pa.ChunkedArray | pa.Array) -> pa.Array:
    """One flat, distinct file name per id, also where the file system ignores letter case.

    ``%`` and ``~`` are escaped with the unsafe characters, so no id can spell another one's name.
    """
    folded = pc.utf8_lower(pc.utf8_normalize(ids, "NFC"))
    counts = pc.value_counts(folded)
    clashes = pc.is_in(folded, counts.field("values").filter(pc.greater(counts.field("counts"), 1)))
    names = (_file_name(id.as_py(), clash.as_py()) for id, clash in zip(ids, clashes, strict=True))
    return pa.array(names, pa.string(), size=len(ids))


def _file_name(id: str, clashes: bool) -> str:
    stem = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", id)
    if clashes or len(stem.encode()) > _MAX_STEM_BYTES:
        start = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        stem = f"{start}~{hashlib.sha256(id.encode()).hexdigest()[:16]}"
    return f"{stem}.pt"


def list_name(shard: Shard) -> str:
    return shard.name.rsplit("/", 1)[1].replace(".parquet", ".pt")


def write_clips(folder: str, names: Sequence[str], table: pa.Table, columns: Sequence[Column]) -> None:
    for name, tensors in zip(names, _tensors(table, columns), strict=True):
        _save(f"{folder}/{name}", tensors, durable=False)


def write_list(location: str, table: pa.Table, columns: Sequence[Column]) -> None:
    rows = zip(table["id"].to_pylist(), _tensors(table, columns), strict=True)
    _save(location, [{"id": id, **tensors} for id, tensors in rows], durable=True)


def meta(info: DatasetInfo) -> dict[str, Any]:
    """What a trainer checks its vocabulary against, where a step states it."""
    return {key: part.facts[key] for part in info.parts.values() for key in ["tokenizer_len"] if key in part.facts}


def write_meta(folder: str, info: DatasetInfo) -> None:
    """A recipe that has none must not leave an earlier one's behind."""
    location, data = f"{folder}/{META_NAME}", json.dumps(meta(info)).encode()
    if not meta(info):
        storage.delete(location)
    elif not storage.stat(location) or storage.read_bytes(location) != data:
        storage.write_bytes(location, data)


def _tensors(table: pa.Table, columns: Sequence[Column]) -> Iterator[dict[str, Any]]:
    import torch

    def tensor(column: Column, value: Any) -> Any:
        if column.dtype == "string":
            return value
        return torch.tensor(np.asarray(value, column.pt_dtype if column.holds_integers else column.dtype))

    for row in zip(*(to_rows(table[column.name]) for column in columns), strict=True):
        yield {column.name: tensor(column, value) for column, value in zip(columns, row, strict=True)}


def _save(location: str, value: object, durable: bool) -> None:
    import torch

    buffer = io.BytesIO()
    torch.save(value, buffer)
    storage.write_bytes(location, buffer.getbuffer(), durable=durable)
