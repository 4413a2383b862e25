"""The batch of Chatterbox's fine-tuning kit."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ttsray.core.errors import UsageError
from ttsray.train.collate import Item, for_sending, pad_rows, take_columns

_START_TEXT = 255
_STOP_TEXT = 0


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
        texts, speeches, embeddings, prompts = take_columns(items, names, type(self).__name__)
        if not texts:
            return {}
        if self.conditioning_dropout:
            for row in (torch.rand(len(texts)) < self.conditioning_dropout).nonzero().flatten().tolist():
                embeddings[row] = torch.zeros_like(embeddings[row])
                prompts[row] = prompts[row].new_zeros(1)
        start, stop = torch.tensor([_START_TEXT]), torch.tensor([_STOP_TEXT])
        text, text_lengths = pad_rows([torch.cat([start, ids[: self.max_text_len - 2], stop]) for ids in texts], 0)
        speech, speech_lengths = pad_rows([ids[: self.max_speech_len] for ids in speeches], 0)
        prompt, prompt_lengths = pad_rows(prompts, 0)
        batch = {
            "text_tokens": text,
            "text_token_lens": text_lengths,
            "speech_tokens": speech,
            "speech_token_lens": speech_lengths,
            "speaker_emb": torch.stack(embeddings),
            "prompt_tokens": prompt,
        }
        return for_sending(batch | {"prompt_lens": prompt_lengths} if self.turbo else batch)
