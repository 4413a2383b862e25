"""Turn a list of ``SpeechDataset`` items into a batch, and the pieces that trainers' own collators share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import get_worker_info

from ttsray.core.columns import Column
from ttsray.core.errors import UsageError

Item = Mapping[str, Any]

_COPIED_BYTES = 1 << 18
_COPIED_TYPES = (torch.int64, torch.float32, torch.bool)


@dataclass(frozen=True)
class PaddingCollator:
    """Pads each array that varies by row at its ends, and adds ``<name>_lengths`` and ``<name>_mask``.

    A mask is true at real frames. Other arrays are stacked, as are ``duration_s`` and the numbers that steps make for
    training. The rest become lists.
    """

    columns: Mapping[str, Column]

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        batch: dict[str, Any] = {}
        made: dict[str, torch.Tensor] = {}
        for name in items[0]:
            values, column = [item[name] for item in items], self.columns.get(name)
            if column and column.frame_axis is not None:
                made |= _padded(column, values)
            elif isinstance(values[0], torch.Tensor):
                made[name] = torch.stack(values)
            elif column and not column.holds_text and (column.role != "measure" or name == "duration_s"):
                made[name] = torch.tensor(values, dtype=_number_type(column))
            else:
                batch[name] = values
        return for_sending(batch | made)


def _number_type(column: Column) -> torch.dtype:
    if column.holds_floats:
        return torch.float32 if column.name == "duration_s" else getattr(torch, column.dtype)
    return torch.int64 if column.holds_integers else torch.bool


def _padded(column: Column, rows: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    name, axis, pad_id = column.name, column.frame_axis, column.pad_id or 0
    assert axis is not None
    extra = {}
    if axis == 0:
        padded, lengths = pad_rows(rows, pad_id)
    else:
        shapes = torch.tensor([row.shape for row in rows])
        lengths = shapes[:, axis]
        padded = rows[0].new_full([len(rows), *shapes.amax(0).tolist()], pad_id)
        for target, row in zip(padded, rows, strict=True):
            target[tuple(map(slice, row.shape))] = row
        extra = {f"{name}_shapes": shapes} if column.shape.count(None) > 1 else {}
    mask = torch.arange(padded.shape[axis + 1]) < lengths[:, None]
    return {name: padded, f"{name}_lengths": lengths.contiguous(), f"{name}_mask": mask, **extra}


class _WorkerBatch(dict[str, Any]):
    """Arrives from a DataLoader worker as a plain dict, with its small tensors copied through the queue.

    Torch would give each tensor a shared-memory file and pass it over a new connection, which costs several times
    more than making a batch of tokens.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: value.numpy() for name, value in self.items() if _is_small_tensor(value)}
        return _receive, (dict(self) | arrays, list(arrays))


def for_sending(batch: dict[str, Any]) -> dict[str, Any]:
    return _WorkerBatch(batch) if get_worker_info() else batch


def _receive(batch: dict[str, Any], copied: list[str]) -> dict[str, Any]:
    return batch | {name: torch.from_numpy(batch[name]) for name in copied}


def _is_small_tensor(value: Any) -> bool:
    """A collator that wraps one of ours may have added anything to the batch."""
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.requires_grad:
        return False
    return value.is_cpu and value.dtype in _COPIED_TYPES and value.nbytes <= _COPIED_BYTES


def pad_rows(rows: list[torch.Tensor], value: int) -> tuple[torch.Tensor, torch.Tensor]:
    return pad_sequence(rows, batch_first=True, padding_value=value), torch.tensor([row.shape[0] for row in rows])


def take_columns(items: Sequence[Item | None], names: Sequence[str], reader: str) -> list[list[torch.Tensor]]:
    present = [item for item in items if item is not None]
    missing = [name for name in names if present and name not in present[0]]
    if missing:
        raise UsageError(
            f"{reader} needs {' and '.join(missing)}, which these items lack. Check columns= and the dataset's recipe."
        )
    return [[item[name] for item in present] for name in names]
