"""Text as Whisper's tokens, from its vocabulary alone, which is all that some checkpoints keep of their tokenizer."""

import itertools
from collections.abc import Mapping

_LONGEST_WORD = 200  # bytes: merging takes the square of a word's length


class TokenCoder:
    """A token's id is also the rank of the merge that makes it. No text can spell one of the special tokens."""

    def __init__(self, pieces: Mapping[int, str]) -> None:
        from tokenizers import decoders, pre_tokenizers

        self._pieces, self._ids = pieces, {piece: token for token, piece in pieces.items()}
        self._split = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
        self._join = decoders.ByteLevel().decode

    def encode(self, text: str) -> list[int]:
        tokens = []
        for word, _ in self._split(text):
            for start in range(0, len(word), _LONGEST_WORD):
                tokens += self._merged(list(word[start : start + _LONGEST_WORD]))
        return tokens

    def decode(self, tokens: list[int]) -> str:
        return str(self._join([self._pieces[token] for token in tokens]))

    def is_said(self, token: int) -> bool:
        """Punctuation is not. A token may hold a part of a character."""
        return any(char.isalnum() or char == "\ufffd" for char in self.decode([token]))

    def letters(self, token: int) -> int:
        """Roughly how much there is to say: its bytes, so that a Chinese character counts as three letters."""
        text = self.decode([token])
        return len(self._pieces[token]) - text.count(" ") + 3 * sum(map(str.isdecimal, text))

    def _merged(self, parts: list[str]) -> list[int]:
        while True:
            pairs = enumerate(map("".join, itertools.pairwise(parts)))
            merges = [(self._ids[pair], place) for place, pair in pairs if pair in self._ids]
            if not merges:
                return [self._ids.get(part, 0) for part in parts]
            _, place = min(merges)
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
