"""Train a voice BPE, or the tokenizer of DL-Art-School. The same text always gives the same file."""

import json
import string
from collections.abc import Iterable
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from ttsray.core.errors import UsageError
from ttsray.core.wording import counted
from ttsray.steps.text.lost import context_of
from ttsray.steps.text.training.lines import Lines
from ttsray.steps.text.training.result import Trained, too_large, too_small
from ttsray.steps.text.voice_bpe import REPLACEMENTS
from ttsray.text.tokenizers.json_tokenizer import SPACE, build

DLAS_SIZE = 9999
_DLAS_PREFIX = "$$$"
_DLAS_CHARS = frozenset(string.digits + string.ascii_lowercase + string.punctuation + " —–ʼ") - frozenset("<>|~`")
_DROPPED_SHOWN = 5
_FIXED = ["[STOP]", "[UNK]"]


def train_voice_bpe(lines: Lines, size: int) -> Trained:
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    # The words of Tortoise's Whitespace pre-tokenizer, but a tab or a no-break space is kept, not dropped.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(" ", "removed"), pre_tokenizers.Split(Regex(r"\w+|[^\w\s]+"), "isolated")]
    )
    seen = "".join(lines.chars)
    alphabet = set(seen + seen.translate(REPLACEMENTS)) - {" "}
    _train(tokenizer, lines, size, [*_FIXED, SPACE], alphabet)
    # With this the library alone keeps spaces, whether or not its caller writes them as [SPACE].
    tokenizer.normalizer = normalizers.Replace(" ", SPACE)
    tokenizer.decoder = decoders.Fuse()
    return Trained(_saved(tokenizer, [AddedToken(SPACE, special=True, normalized=True)]), "voice_bpe")


def train_dlas(lines: Lines, size: int) -> Trained:
    alphabet: set[str] = set()
    examples: list[str] = []
    dropped = 0
    for text in lines:
        chars = set(text.strip().lower())
        if chars <= _DLAS_CHARS:
            alphabet |= chars - {" "}
            continue
        dropped += 1
        if len(examples) < _DROPPED_SHOWN:
            first = next(char for char in text.strip() if not _DLAS_CHARS.issuperset(char.lower()))
            examples.append(f"  {first!r} in: {context_of(text, first)}")
    if not alphabet:
        raise UsageError(
            f"The preset's character filter drops all {counted(dropped, 'line')} ({examples[0].strip()}). "
            f"Leave out --preset for text that is not plain English."
        )
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.decoder = decoders.WordPiece(_DLAS_PREFIX, cleanup=False)
    kept = (text for text in lines if _DLAS_CHARS.issuperset(text.strip().lower()))
    # The trainer numbers prefixed characters in hash order and breaks ties by number. Numbering them first, as if they
    # were special tokens, makes it repeatable.
    prefixed = [_DLAS_PREFIX + char for char in sorted(alphabet)]
    _train(tokenizer, kept, size, [*_FIXED, *prefixed], alphabet, continuing_subword_prefix=_DLAS_PREFIX)
    heading = f"The character filter dropped {dropped:,} of {counted(lines.count, 'line')}{':' if dropped else '.'}"
    return Trained(_saved(tokenizer, []), "tokenizers", (heading, *examples))


def _train(
    tokenizer: Tokenizer, texts: Iterable[str], size: int, first: list[str], alphabet: set[str], **options: Any
) -> None:
    if size < len(first) + len(alphabet):
        raise too_small(size, len(first) + len(alphabet))
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=first, initial_alphabet=sorted(alphabet), show_progress=False, **options
    )
    tokenizer.train_from_iterator(texts, trainer)
    if tokenizer.get_vocab_size() < size:
        raise too_large(size, tokenizer.get_vocab_size())


def _saved(tokenizer: Tokenizer, special: list[AddedToken]) -> bytes:
    tokenizer = build(json.loads(tokenizer.to_str()) | {"added_tokens": []})
    tokenizer.add_special_tokens([*_FIXED, *special])
    return tokenizer.to_str(pretty=True).encode()
