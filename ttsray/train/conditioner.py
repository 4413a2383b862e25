"""A text conditioner as in pocket-tts: a tokenizer and a lookup table."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.model_files import POCKET_TTS_TOKENIZER, ModelFinder
from ttsray.store.dataset import open_dataset

Tokenize = Callable[[str], Sequence[int]]
Batch = Mapping[str, Any]

_BATCH_KEYS = (
    ("text_tokens", "text_tokens_lengths"),
    ("text_tokens", "text_token_lens"),
    ("padded_text", "text_lengths"),
)


class Conditioning(NamedTuple):
    embeddings: torch.Tensor
    """``[B, T, dim]``"""
    mask: torch.Tensor
    """``[B, T]``, true at real tokens."""


class LUTConditioner(nn.Module):
    """Embeds text with a table of ``n_bins + 1`` rows, the last for padding.

    ``tokenizer_path`` is a SentencePiece or ``tokenizers`` file with ``n_bins`` entries (a path, an ``hf://`` reference
    or an https URL), ``"pocket-tts"`` for that model's default, or a function from text to ids. ``output_dim`` is
    stored and not used, as in pocket-tts.
    """

    def __init__(
        self, n_bins: int, tokenizer_path: str | os.PathLike[str] | Tokenize, dim: int, output_dim: int | None = None
    ) -> None:
        super().__init__()
        self.n_bins, self.dim, self.output_dim = n_bins, dim, output_dim or dim
        self.tokenize = tokenizer_path if callable(tokenizer_path) else _open(os.fspath(tokenizer_path), n_bins)
        self.embed = nn.Embedding(n_bins + 1, dim)

    @classmethod
    def from_dataset(cls, out: str | os.PathLike[str], dim: int, tokenize: Tokenize | None = None) -> Self:
        """A table for a prepared dataset's ``text_tokens``.

        Where the recipe does more to a text than its tokenizer file does, new text needs
        ``tokenize=ttsray.text.stored.dataset_encoder(out)``. Collated batches never do.
        """
        dataset = open_dataset(out)
        column, settings = dataset.columns.get("text_tokens"), dataset.info.settings_of("text_tokens")
        if not (column and (n_bins := column.vocab_size)):
            raise UsageError(f"{dataset.location} has no text tokens: no step of its recipe declares their vocabulary.")
        if tokenize:
            return cls(n_bins, tokenize, dim)
        extras = ("clean", "match_special_tokens", "add_special_tokens")
        if settings.get("kind") not in ("sentencepiece", "tokenizers") or any(settings.get(name) for name in extras):
            return cls(n_bins, _refuse_text, dim)
        record = dataset.info.parts[str(dataset.info.section_of(column.name))]
        return cls(n_bins, dataset.check(record.assets[record.facts["tokenizer"]]), dim)

    def prepare(self, text: str | Sequence[str] | Batch) -> torch.Tensor:
        """``[B, T]`` int64 ids on the table's device, padded with ``n_bins``. One string gives ``[1, T]``."""
        if isinstance(text, Mapping):
            tokens, real = _unpack(text)
        else:
            texts = [text] if isinstance(text, str) else text
            rows = [torch.tensor(self.tokenize(one), dtype=torch.int64) for one in texts]
            tokens = pad_sequence(rows, batch_first=True) if rows else torch.zeros(0, 0, dtype=torch.int64)
            real = _mask(tokens, torch.tensor([len(row) for row in rows]))
        # Only on the CPU: elsewhere the check would wait for the device on every step.
        if tokens.device.type == "cpu" and (tokens[real] >= self.n_bins).any():
            raise UsageError(
                f"The text has the id {int(tokens[real].max())}, and n_bins is {self.n_bins}. "
                f"Build the conditioner with the tokenizer that made these ids."
            )
        return tokens.masked_fill(~real, self.n_bins).to(self.embed.weight.device)

    def forward(self, inputs: torch.Tensor | str | Sequence[str] | Batch) -> torch.Tensor | Conditioning:
        """Ids or one string give ``[B, T, dim]``. A list of texts or a collated batch gives that and a mask."""
        if isinstance(inputs, torch.Tensor):
            return self.embed(inputs)
        tokens = self.prepare(inputs)
        embeddings = self.embed(tokens)
        return embeddings if isinstance(inputs, str) else Conditioning(embeddings, tokens != self.n_bins)


def _unpack(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    for tokens, lengths in _BATCH_KEYS:
        if tokens in batch and lengths in batch:
            return batch[tokens].long(), _mask(batch[tokens], batch[lengths])
    raise UsageError(f"A batch needs text_tokens and text_tokens_lengths, and this one has: {', '.join(batch)}.")


def _mask(tokens: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    return torch.arange(tokens.shape[1], device=tokens.device) < lengths.to(tokens.device)[:, None]


def _refuse_text(text: str) -> Sequence[int]:
    raise UsageError(
        "This dataset's recipe changes a text before or after its tokenizer file, so the file alone gives other ids. "
        "Pass tokenize=ttsray.text.stored.dataset_encoder(out) to from_dataset."
    )


def _open(reference: str, n_bins: int) -> Tokenize:
    reference = POCKET_TTS_TOKENIZER if reference == "pocket-tts" else reference
    data = storage.read_bytes(ModelFinder().file(reference).local)
    try:
        tokenizer = _JsonFile(data) if data.rstrip().endswith(b"}") else _SentencePieceFile(data)
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"{reference} is damaged, or is no SentencePiece or tokenizers file.") from error
    if tokenizer.size != n_bins:
        raise UsageError(f"{reference} has {tokenizer.size} entries, and n_bins is {n_bins}. They must be equal.")
    return tokenizer


class _SentencePieceFile:
    def __init__(self, data: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor()
        self._model.load_from_serialized_proto(data)
        self.size: int = self._model.vocab_size()

    def __call__(self, text: str) -> list[int]:
        return list(self._model.encode(text))


class _JsonFile:
    def __init__(self, data: bytes) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_buffer(data.decode("utf-8-sig").encode())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._space_id = self._tokenizer.token_to_id("[SPACE]")
        self.size: int = max(self._tokenizer.get_vocab().values(), default=-1) + 1

    def __call__(self, text: str) -> list[int]:
        self._tokenizer.encode_special_tokens = True  # set here, because a copy of the tokenizer forgets it
        if self._space_id is None:
            return self._encode(text)
        return [token for word in text.split(" ") for token in (self._space_id, *self._encode(word))][1:]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
