"""Train a SentencePiece model."""

import io
import re
import textwrap
from collections.abc import Iterator

from sentencepiece import SentencePieceTrainer

from ttsray.core.errors import TtsrayError
from ttsray.steps.text.training.lines import Lines
from ttsray.steps.text.training.result import Trained, too_large, too_small

_TRAINED_CHARS = 100_000_000  # the trainer holds its text in memory many times over
_SENTENCE_CHARS = 1000  # it skips sentences of more than 4192 bytes
_THREADS = 8  # fixed, because the scores depend on it


def train_sentencepiece(lines: Lines, size: int, model_type: str) -> Trained:
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=_sentences(lines),
            model_writer=model,
            model_type=model_type,
            vocab_size=max(size, 4),  # below that it fails without counting the characters
            character_coverage=1.0,
            num_threads=_THREADS,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if most := re.search(r"too high.*<= (\d+)", str(error)):
            raise too_large(size, int(most[1])) from error
        if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise too_small(size, int(least[1])) from error
        raise TtsrayError(f"SentencePiece could not train on this text: {error}") from error
    stride = lines.stride(_TRAINED_CHARS)
    notes = (f"Trained on one line in {stride}, and on each line that brings a new character.",) if stride > 1 else ()
    return Trained(model.getvalue(), "sentencepiece", notes)


def _sentences(lines: Lines) -> Iterator[str]:
    stride = lines.stride(_TRAINED_CHARS)
    seen: set[str] = set()
    for number, text in enumerate(lines):
        if number % stride == 0 or not seen.issuperset(text):
            seen.update(text)
            yield from [text] if len(text) <= _SENTENCE_CHARS else _wrapped(text)


def _wrapped(text: str) -> Iterator[str]:
    block = 100 * _SENTENCE_CHARS  # textwrap is quadratic in the length of a word
    for start in range(0, len(text), block):
        yield from textwrap.wrap(text[start : start + block], _SENTENCE_CHARS, break_on_hyphens=False)
