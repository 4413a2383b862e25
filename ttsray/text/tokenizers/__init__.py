"""Tokenizer files, run so that no character is lost unseen. The text steps and ``LUTConditioner`` share them."""

from typing import NamedTuple, Protocol


class Tokens(NamedTuple):
    ids: list[int]
    lost: str
    """The characters that became unknown or vanished, repeats included."""


class TextTokenizer(Protocol):
    vocab_size: int
    pad_id: int

    def encode(self, text: str) -> Tokens: ...
