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
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.tokenizers.json_tokenizer import JsonTokenizer, has_space_token, read_spec
from ttsray.text.tokenizers.sentencepiece_tokenizer import SentencePieceTokenizer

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
        n_bins = column.vocab_size if column else None
        if not n_bins:
            raise UsageError(f"{dataset.location} has no text tokens: no step of its recipe declares their vocabulary.")
        if tokenize:
            return cls(n_bins, tokenize, dim)
        extras = ("clean", "match_special_tokens", "add_special_tokens")
        if settings.get("kind") not in ("sentencepiece", "tokenizers") or any(settings.get(name) for name in extras):
            return cls(n_bins, _refuse_text, dim)
        record = dataset.info.part_of("text_tokens")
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
    file = _TokenizerFile(storage.read_bytes(ModelFinder().file(reference).local), reference)
    size = file.tokenizer.vocab_size
    if size != n_bins:
        raise UsageError(f"{reference} has {size} entries, and n_bins is {n_bins}. They must be equal.")
    return file


class _TokenizerFile:
    """It gives the ids that the text kinds ``sentencepiece`` and ``tokenizers`` give by default."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name
        self.tokenizer: TextTokenizer
        if data.rstrip().endswith(b"}"):
            spec = read_spec(data, name)
            mark_spaces = has_space_token(spec)
            self.tokenizer = JsonTokenizer(spec, mark_spaces=mark_spaces, match_special=False, add_special=False)
        else:
            self.tokenizer = SentencePieceTokenizer(data, name)

    def __reduce__(self) -> tuple[type, tuple[bytes, str]]:
        """A copy of the library's tokenizer would forget some of its settings."""
        return _TokenizerFile, (self._data, self._name)

    def __call__(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids
