"""The batch of ttts's CLVP trainer."""

from collections.abc import Sequence

import torch

from ttsray.train.collate import Item, for_sending, pad_rows, take_columns


class CLVPCollator:
    """The batch of ttts's CLVP trainer: int64, with 0 as pad. No items give None, as that trainer expects."""

    def __call__(self, items: Sequence[Item | None]) -> dict[str, torch.Tensor] | None:
        texts, codes = take_columns(items, ("text_tokens", "speech_tokens"), type(self).__name__)
        if not texts:
            return None
        text, text_lengths = pad_rows(texts, 0)
        qmel, qmel_lengths = pad_rows(codes, 0)
        batch = {"padded_text": text, "text_lengths": text_lengths, "padded_qmel": qmel, "qmel_lengths": qmel_lengths}
        return for_sending(batch)
