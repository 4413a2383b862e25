"""A JSON file of the library ``tokenizers``."""

import codecs
import json
from typing import TYPE_CHECKING, Any

from ttsray.core.errors import UsageError
from ttsray.text.tokenizers import Tokens
from ttsray.text.tokenizers.vanishing import Vanishing

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

SPACE = "[SPACE]"
Spec = dict[str, Any]
"""A tokenizer file's JSON."""

_PAD_TOKENS = ("[STOP]", "[PAD]", "<pad>", "<|endoftext|>")
_MARKER = "\0unknown\0"


def read_spec(data: bytes, name: str) -> Spec:
    """The file as the library itself would write it, with every field present."""
    return dict(json.loads(read_tokenizer(data, name).to_str()))


def read_tokenizer(data: bytes, name: str) -> "Tokenizer":
    from tokenizers import Tokenizer

    try:
        return Tokenizer.from_buffer(data.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise UsageError(
            f"{name} is damaged, or is no tokenizers JSON file ({str(error)[:200]}). "
            f"A SentencePiece model goes with text.kind=sentencepiece."
        ) from error


def build(spec: Spec) -> "Tokenizer":
    from tokenizers import Tokenizer

    return Tokenizer.from_str(json.dumps(spec))


def has_space_token(spec: Spec) -> bool:
    return any(token["content"] == SPACE for token in spec["added_tokens"])


def is_byte_level(spec: Spec) -> bool:
    return '"type": "ByteLevel"' in json.dumps([spec["normalizer"], spec["pre_tokenizer"]])


def words_of(tokenizer: "Tokenizer", text: str) -> list[str]:
    """The pieces of a text that reach the tokenizer's model."""
    if tokenizer.normalizer:
        text = tokenizer.normalizer.normalize_str(text)
    return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)] if tokenizer.pre_tokenizer else [text]


class JsonTokenizer:
    def __init__(self, spec: Spec, *, mark_spaces: bool, match_special: bool, add_special: bool) -> None:
        """``mark_spaces`` writes each space as ``[SPACE]``; ``match_special`` gives typed special tokens their ids."""
        padding, model = spec["padding"], spec["model"]
        added = [token | {"special": False} if token["content"] == SPACE else token for token in spec["added_tokens"]]
        spec = spec | {"padding": None, "truncation": None, "added_tokens": added, "model": model | {"dropout": None}}
        self._mark_spaces, self._add_special = mark_spaces, add_special
        self._tokenizer = build(spec)
        self._tokenizer.encode_special_tokens = not match_special

        self.vocab: dict[str, int] = self._tokenizer.get_vocab()
        self.vocab_size = max(self.vocab.values(), default=-1) + 1
        pad_ids = (self.vocab[token] for token in _PAD_TOKENS if token in self.vocab)
        self.pad_id: int = padding["pad_id"] if padding else next(pad_ids, self.vocab_size)

        self._unknown_id = model["unk_id"] if model["type"] == "Unigram" else model["vocab"].get(model["unk_token"])
        self._with_unknown = None
        if self._unknown_id is None and not _has_every_byte(spec):
            # Such a model skips what it lacks, or fails on it. A copy with an unknown token shows where.
            self._with_unknown = build(spec | {"model": _with_marker(spec["model"], self.vocab_size)})
            self._with_unknown.encode_special_tokens = not match_special
        self._skips_unknown = model["type"] == "BPE" and model["unk_token"] is None

        affixed = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
        gap = " " if affixed or model["type"] == "WordLevel" else ""  # do the ids show where a word ends?
        kept = "".join(token["content"] for token in added if len(token["content"]) == 1) + " " * mark_spaces
        self._vanishing = Vanishing(lambda text: gap.join(words_of(self._tokenizer, text)), kept)

    def encode(self, text: str) -> Tokens:
        vanishing = self._vanishing.among(text)
        if self._mark_spaces:
            text = text.replace(" ", SPACE)
        unknown: set[int] = set()
        known = text
        if self._with_unknown is not None:
            marked = self._with_unknown.encode(text, add_special_tokens=False)
            unknown = _positions(marked, self._with_unknown.token_to_id(_MARKER))
            if unknown and not self._skips_unknown:
                known = "".join(char for i, char in enumerate(text) if i not in unknown)
        encoding = self._tokenizer.encode(known, add_special_tokens=self._add_special)
        ids = encoding.ids
        if self._unknown_id in ids:
            unknown = _positions(encoding, self._unknown_id)
        if not unknown and not vanishing:
            return Tokens(ids, "")
        # The span of a word's first token may take in the space before it.
        lost = (char for i, char in enumerate(text) if char in vanishing or (i in unknown and char != " "))
        return Tokens(ids, "".join(lost))


def _positions(encoding: "Encoding", token_id: int | None) -> set[int]:
    spans = (span for found, span in zip(encoding.ids, encoding.offsets, strict=True) if found == token_id)
    return {position for start, end in spans for position in range(start, end)}


def _has_every_byte(spec: Spec) -> bool:
    from tokenizers.pre_tokenizers import ByteLevel

    model = spec["model"]
    plain_bpe = model["type"] == "BPE" and not model["continuing_subword_prefix"] and not model["end_of_word_suffix"]
    return plain_bpe and is_byte_level(spec) and all(byte in model["vocab"] for byte in ByteLevel.alphabet())


def _with_marker(model: Spec, vocab_size: int) -> Spec:
    if model["type"] == "Unigram":
        return model | {"vocab": [*model["vocab"], [_MARKER, 0.0]], "unk_id": len(model["vocab"])}
    # Added tokens are numbered on from the model's size, so the marker's id keeps well clear of them.
    return model | {"vocab": model["vocab"] | {_MARKER: 2 * vocab_size + 1}, "unk_token": _MARKER}
