"""Turn a list of ``SpeechDataset`` items into a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import get_worker_info

from ttsray.core.errors import UsageError

Item = Mapping[str, Any]

_NUMBER_TYPES = {"duration_s": torch.float32, "speaker_id": torch.int64}

_CHATTERBOX_START_TEXT = 255
_CHATTERBOX_STOP_TEXT = 0

_COPIED_BYTES = 1 << 18
_COPIED_TYPES = (torch.int64, torch.float32, torch.bool)


@dataclass(frozen=True)
class PaddingCollator:
    """Pads each column of ``pad_values`` on the right, and adds ``<name>_lengths`` and ``<name>_mask``.

    A mask is true at real positions. Other tensors are stacked, as are ``duration_s`` and ``speaker_id``. The rest
    become lists.
    """

    pad_values: Mapping[str, int]

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        batch: dict[str, Any] = {}
        made: dict[str, torch.Tensor] = {}
        for name in items[0]:
            values = [item[name] for item in items]
            if name in self.pad_values:
                made[name], lengths = _pad(values, self.pad_values[name])
                made[f"{name}_lengths"] = lengths
                made[f"{name}_mask"] = torch.arange(made[name].shape[1]) < lengths[:, None]
            elif isinstance(values[0], torch.Tensor):
                made[name] = torch.stack(values)
            elif name in _NUMBER_TYPES:
                made[name] = torch.tensor(values, dtype=_NUMBER_TYPES[name])
            else:
                batch[name] = values
        return _for_sending(batch | made)


@dataclass(frozen=True, kw_only=True)
class ChatterboxCollator:
    """The batch of the Chatterbox fine-tuning kit: cut to its limits, text between its start and stop ids, 0 as pad.

    With probability ``conditioning_dropout`` (the kit uses 0.2), an item's embedding becomes zeros and its prompt the
    single token 0. The draw comes from torch's global generator. ``turbo`` adds ``prompt_lens``.
    """

    turbo: bool = False
    conditioning_dropout: float = 0.0
    max_text_len: int = 256
    max_speech_len: int = 850

    def __post_init__(self) -> None:
        if not 0 <= self.conditioning_dropout <= 1:
            raise UsageError(f"conditioning_dropout={self.conditioning_dropout} must lie between 0 and 1.")
        if self.max_text_len < 3 or self.max_speech_len < 1:
            raise UsageError(
                f"max_text_len={self.max_text_len} and max_speech_len={self.max_speech_len} leave no tokens. "
                "Give at least 3 and 1."
            )

    def __call__(self, items: Sequence[Item | None]) -> dict[str, torch.Tensor]:
        names = ("text_tokens", "speech_tokens", "speaker_emb", "prompt_tokens")
        texts, speeches, embeddings, prompts = _take_columns(items, names, type(self).__name__)
        if not texts:
            return {}
        if self.conditioning_dropout:
            for row in (torch.rand(len(texts)) < self.conditioning_dropout).nonzero().flatten().tolist():
                embeddings[row] = torch.zeros_like(embeddings[row])
                prompts[row] = prompts[row].new_zeros(1)
        start, stop = torch.tensor([_CHATTERBOX_START_TEXT]), torch.tensor([_CHATTERBOX_STOP_TEXT])
        text, text_lengths = _pad([torch.cat([start, ids[: self.max_text_len - 2], stop]) for ids in texts], 0)
        speech, speech_lengths = _pad([ids[: self.max_speech_len] for ids in speeches], 0)
        prompt, prompt_lengths = _pad(prompts, 0)
        batch = {
            "text_tokens": text,
            "text_token_lens": text_lengths,
            "speech_tokens": speech,
            "speech_token_lens": speech_lengths,
            "speaker_emb": torch.stack(embeddings),
            "prompt_tokens": prompt,
        }
        return _for_sending(batch | {"prompt_lens": prompt_lengths} if self.turbo else batch)


class CLVPCollator:
    """The batch of ttts's CLVP trainer: int64, with 0 as pad. No items give None, as that trainer expects."""

    def __call__(self, items: Sequence[Item | None]) -> dict[str, torch.Tensor] | None:
        texts, codes = _take_columns(items, ("text_tokens", "speech_tokens"), type(self).__name__)
        if not texts:
            return None
        text, text_lengths = _pad(texts, 0)
        qmel, qmel_lengths = _pad(codes, 0)
        batch = {"padded_text": text, "text_lengths": text_lengths, "padded_qmel": qmel, "qmel_lengths": qmel_lengths}
        return _for_sending(batch)


class _WorkerBatch(dict[str, Any]):
    """Arrives from a DataLoader worker as a plain dict, with its small tensors copied through the queue.

    Torch would give each tensor a shared-memory file and pass it over a new connection, which costs several times
    more than making a batch of tokens.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: value.numpy() for name, value in self.items() if _is_small_tensor(value)}
        return _receive, (dict(self) | arrays, list(arrays))


def _for_sending(batch: dict[str, Any]) -> dict[str, Any]:
    return _WorkerBatch(batch) if get_worker_info() else batch


def _receive(batch: dict[str, Any], copied: list[str]) -> dict[str, Any]:
    return batch | {name: torch.from_numpy(batch[name]) for name in copied}


def _is_small_tensor(value: Any) -> bool:
    """A collator that wraps one of ours may have added anything to the batch."""
    if type(value) is not torch.Tensor or value.layout != torch.strided or value.requires_grad:
        return False
    return value.is_cpu and value.dtype in _COPIED_TYPES and value.nbytes <= _COPIED_BYTES


def _pad(rows: list[torch.Tensor], value: int) -> tuple[torch.Tensor, torch.Tensor]:
    return pad_sequence(rows, batch_first=True, padding_value=value), torch.tensor([row.shape[0] for row in rows])


def _take_columns(items: Sequence[Item | None], names: Sequence[str], reader: str) -> list[list[torch.Tensor]]:
    present = [item for item in items if item is not None]
    if present and (missing := [name for name in names if name not in present[0]]):
        raise UsageError(
            f"{reader} needs {' and '.join(missing)}, which these items lack. Check columns= and the dataset's recipe."
        )
    return [[item[name] for item in present] for name in names]
