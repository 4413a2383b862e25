"""Add a new language to a ``tokenizers`` file.

Every new piece holds a character that no old token has. Text without such a character can therefore never meet a new
piece, and keeps its encoding.
"""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from tokenizers import decoders, pre_tokenizers

from ttsray.core.errors import UsageError
from ttsray.core.wording import counted
from ttsray.steps.text.training.lines import Lines
from ttsray.steps.text.training.merges import Pair, PairMerge, learn_merges
from ttsray.steps.text.training.result import Trained, too_large, too_small
from ttsray.steps.text.turbo import END_OF_TEXT
from ttsray.text.tokenizers.json_tokenizer import Spec, build, has_space_token, is_byte_level, words_of

DEFAULT_PIECES = 500
_REQUIRED = 1 << 60  # a count that puts the merges of a character's own bytes before all others


class _Vocabulary:
    """A BPE, WordPiece or Unigram model that takes new tokens at its end."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._model = model = spec["model"]
        self.prefix: str = model.get("continuing_subword_prefix") or ""
        self.suffix: str = model.get("end_of_word_suffix") or ""
        # Added tokens move into the model: the library numbers those outside it on from the model's last id.
        self.ids: dict[str, int] = build(spec).get_vocab()
        self.size = max(self.ids.values(), default=-1) + 1
        self._scores: dict[str, float] = {}
        self._merges: list[Pair] = []

    def forms(self, char: str) -> list[str]:
        return list(dict.fromkeys(start + char + end for start in ("", self.prefix) for end in ("", self.suffix)))

    def symbols(self, word: str) -> Iterator[str]:
        last = len(word) - 1
        return (self.prefix * (i > 0) + char + self.suffix * (i == last) for i, char in enumerate(word))

    def bare(self, token: str) -> str:
        return token.removeprefix(self.prefix).removesuffix(self.suffix)

    def add(self, token: str, share: float, pair: Pair | None = None) -> None:
        if token not in self.ids:
            self.ids[token] = self.size
            self.size += 1
            self._scores[token] = math.log(min(share, 1))
            if pair:
                self._merges.append(pair)

    def spec(self) -> Spec:
        model = self._model | {"vocab": self.ids}
        if model["type"] == "BPE":
            model["merges"] = [*model["merges"], *self._merges]
        elif model["type"] == "Unigram":
            old = self._model["vocab"]
            floor = min(score for _, score in old)  # the unknown token's score hangs on it
            new = sorted((token for token, i in self.ids.items() if i >= len(old)), key=self.ids.__getitem__)
            model["vocab"] = [*old, *([token, max(self._scores.get(token, floor), floor)] for token in new)]
        return self._spec | {"model": model}


def extend(spec: Spec, name: str, lines: Lines, size: int | None) -> Trained:
    """``size`` is the new total. Without it: every new character, and up to ``DEFAULT_PIECES`` pieces that recur."""
    if spec["model"]["type"] == "WordLevel":
        raise UsageError(f"{name} holds whole words. Only a BPE, WordPiece or Unigram vocabulary can be extended.")
    vocabulary = _Vocabulary(spec)
    old_size = vocabulary.size
    added = {token["content"] for token in spec["added_tokens"]}
    old_tokens = [vocabulary.bare(token) for token in vocabulary.ids if token not in added]
    words = _count_words(spec, lines)
    total = lines.chars.total()

    chars: Counter[str] = Counter()
    lacking = set()
    for word, count in words.items():
        for char, symbol in zip(word, vocabulary.symbols(word), strict=True):
            chars[char] += count
            if symbol not in vocabulary.ids:
                lacking.add(char)
    for char in sorted(lacking):
        for symbol in vocabulary.forms(char):
            vocabulary.add(symbol, chars[char] / total)
    if is_byte_level(spec):
        spelled, marks = _new_letters(words, old_tokens)
        words.update(dict.fromkeys(spelled, _REQUIRED))
        new_chars = len(spelled)
    else:
        marks = lacking - set("".join(old_tokens))
        new_chars = len(lacking)

    required, optional = _split_required(_merges(vocabulary, words, marks), vocabulary, total)
    if required == old_size:
        raise UsageError(
            f"{name} already has every character of this text, so a new piece would change how it encodes text that it "
            f"covers. Use it as it is, or train a new one without --extend."
        )
    if size is not None and size < required:
        raise too_small(size, required)
    for merge in itertools.islice(optional, DEFAULT_PIECES if size is None else size - required):
        if size is None and merge.uses < 2:
            break
        vocabulary.add(merge.piece, merge.uses / total, merge.pair)
    if size is not None and vocabulary.size < size:
        raise too_large(size, vocabulary.size)
    notes = (
        f"Kept all {old_size:,} ids, and added {counted(new_chars, 'character')} and "
        f"{counted(vocabulary.size - required, 'piece')}.",
        f"Give the trainer the new vocabulary size: {vocabulary.size}",
    )
    return Trained(build(vocabulary.spec()).to_str(pretty=True).encode(), _kind_of(spec, vocabulary), notes)


def _count_words(spec: Spec, lines: Lines) -> Counter[str]:
    tokenizer = build(spec)
    added = sorted((token["content"] for token in spec["added_tokens"]), key=len, reverse=True)
    boundary = re.compile("|".join([*map(re.escape, added), " " if has_space_token(spec) else "(?!)"]))
    words: Counter[str] = Counter()
    for text in lines:
        words.update(word for part in boundary.split(text) if part for word in words_of(tokenizer, part))
    return words


def _new_letters(words: Counter[str], old_tokens: list[str]) -> tuple[list[str], set[str]]:
    """For a byte-level model, which can spell anything: the letters that no old token holds whole, in its byte symbols,
    and the runs of those symbols that occur in no old letter."""
    decode = decoders.ByteLevel().decode
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    old = set(decode([token + "!" for token in old_tokens]))  # the ! keeps two tokens' bytes from forming a letter
    new = sorted(char for char in set(decode(list(words))) - old if unicodedata.category(char)[0] in "LM")

    def starts(chars: set[str] | list[str]) -> set[str]:
        spelled = [to_bytes(char)[0][0] for char in chars]
        return {symbols[:end] for symbols in spelled for end in range(2, len(symbols) + 1)}

    return [to_bytes(char)[0][0] for char in new], starts(new) - starts(old)


def _merges(vocabulary: _Vocabulary, words: Counter[str], marks: set[str]) -> Iterator[PairMerge]:
    widths = {len(mark) for mark in marks}

    def is_marked(text: str) -> bool:
        return any(text[start : start + width] in marks for width in widths for start in range(len(text)))

    def join(pair: Pair) -> str | None:
        piece = pair[0] + pair[1].removeprefix(vocabulary.prefix)
        return piece if piece not in vocabulary.ids and is_marked(vocabulary.bare(piece)) else None

    spec = vocabulary.spec()
    model = build(spec | {"model": spec["model"] | {"dropout": None}}).model
    split: Counter[tuple[str, ...]] = Counter()
    for word, count in words.items():
        if is_marked(word):
            split[tuple(token.value for token in model.tokenize(word))] += count
    return learn_merges(split, join)


def _split_required(
    merges: Iterator[PairMerge], vocabulary: _Vocabulary, total: int
) -> tuple[int, Iterator[PairMerge]]:
    """Add the merges that spell single letters. Gives the size after them, and the other merges."""
    for merge in merges:
        if merge.uses < _REQUIRED:
            return vocabulary.size, itertools.chain([merge], merges)
        vocabulary.add(merge.piece, 1 / total, merge.pair)
    return vocabulary.size, merges


def _kind_of(spec: Spec, vocabulary: _Vocabulary) -> str:
    if has_space_token(spec):
        return "chatterbox" if "[START]" in vocabulary.ids and "[STOP]" in vocabulary.ids else "voice_bpe"
    return "turbo" if END_OF_TEXT in vocabulary.ids and "[laugh]" in vocabulary.ids else "tokenizers"
