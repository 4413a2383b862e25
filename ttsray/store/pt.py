"""Rows as ``torch.save`` files: the keys, order and dtypes that Chatterbox's fine-tuning kit reads."""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.arrays import to_rows
from ttsray.store.dataset import DatasetInfo, Shard

FOLDERS = {"clips": "pt", "shards": "pt-shards"}
META_NAME = "preprocess_meta.json"
COLUMNS = (
    *("speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens"),
    *("waveform", "content", "pitch_hz", "pitch_coarse", "energy", "speaker_id"),
)
_UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f/\\%~:*?"<>|]')
_MAX_STEM_BYTES = 200


def pt_columns(info: DatasetInfo) -> list[str]:
    made = {column for part in info.parts.values() for column in part.columns}
    return [column for column in COLUMNS if column in made]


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


def write_clips(folder: str, names: Sequence[str], table: pa.Table, info: DatasetInfo) -> None:
    for name, tensors in zip(names, _tensors(table, info), strict=True):
        _save(f"{folder}/{name}", tensors, durable=False)


def write_list(location: str, table: pa.Table, info: DatasetInfo) -> None:
    rows = zip(table["id"].to_pylist(), _tensors(table, info), strict=True)
    _save(location, [{"id": id, **tensors} for id, tensors in rows], durable=True)


def write_meta(folder: str, info: DatasetInfo) -> None:
    """The Turbo trainer checks its vocabulary against this file. Other tokenizers must not leave one behind."""
    size = info.parts["text"].facts.get("tokenizer_len") if "text" in info.parts else None
    location, data = f"{folder}/{META_NAME}", json.dumps({"tokenizer_len": size}).encode()
    if size is None:
        storage.delete(location)
    elif not storage.stat(location) or storage.read_bytes(location) != data:
        storage.write_bytes(location, data)


def _tensors(table: pa.Table, info: DatasetInfo) -> Iterator[dict[str, Any]]:
    import torch

    columns = {}
    for name in pt_columns(info):
        column = table[name]
        columns[name] = to_rows(column) if pa.types.is_nested(column.type) else column.to_numpy()

    def tensor(name: str, values: Any) -> torch.Tensor:
        if values.dtype.kind == "f":
            return torch.tensor(values)
        dtype = info.parts["text"].facts.get("pt_dtype", "int64") if name == "text_tokens" else "int64"
        return torch.tensor(values, dtype=getattr(torch, dtype))

    for row in range(len(table)):
        yield {name: tensor(name, rows[row]) for name, rows in columns.items()}


def _save(location: str, value: object, durable: bool) -> None:
    import torch

    buffer = io.BytesIO()
    torch.save(value, buffer)
    storage.write_bytes(location, buffer.getbuffer(), durable=durable)
