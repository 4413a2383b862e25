"""Declarations for the columns that ``dataset.json`` does not declare: the source's, and all of the first release's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ttsray.core import conventions
from ttsray.core.columns import Column
from ttsray.core.rows import ROW_COLUMNS

if TYPE_CHECKING:
    from ttsray.store.dataset import DatasetInfo


def declarations(info: "DatasetInfo", schema: pa.Schema) -> dict[str, Column]:
    """What the recipe made, and the source's arrays."""
    found = [column for field in schema if field.name not in ROW_COLUMNS and (column := Column.of(field))]
    made = [column for column in found if column.name not in info.carried_columns]
    made = info.columns or conventions.complete([_from_facts(column, info) for column in made])
    carried = [column for column in found if column.name in info.carried_columns and column.shape]
    return {column.name: column for column in (*made, *carried)}


def _from_facts(column: Column, info: "DatasetInfo") -> Column:
    name = column.name
    facts: Mapping[str, Any] = next((part.facts for part in info.parts.values() if name in part.columns), {})
    vocab_size, pad_id = info.vocab_sizes.get(name), info.pad_ids.get(name)
    special = [facts[key] for key in ("start_token", "stop_token") if key in facts]
    special += [pad_id] if vocab_size and pad_id == vocab_size - 1 else []  # a pad id of its own follows the codes
    rates = conventions.FRAMES_PER_S | {"waveform": (info.recipe.get("audio") or {}).get("sample_rate")}
    return replace(
        column,
        vocab_size=vocab_size,
        pad_id=pad_id,
        special_ids=tuple(special),
        frames_per_s=rates.get(name),
        pt_dtype=facts.get("pt_dtype", "int64"),
    )
