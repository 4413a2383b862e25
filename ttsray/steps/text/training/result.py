"""What a trainer gives back, how well it fits its corpus, and the sizes that a corpus cannot support."""

from typing import NamedTuple

from ttsray.core.errors import UsageError
from ttsray.core.wording import counted
from ttsray.steps.text.lost import LostCharacters
from ttsray.steps.text.training.lines import Lines
from ttsray.text.tokenizers import TextTokenizer

_MEASURED_CHARS = 20_000_000


class Trained(NamedTuple):
    data: bytes
    kind: str
    """The ``text.kind`` to use the file with."""
    notes: tuple[str, ...] = ()


def too_small(size: int, least: int) -> UsageError:
    return UsageError(
        f"--vocab-size {size} is too small for this text: its characters and the fixed tokens alone take {least}. "
        f"Give at least {least}, or lessen the characters with --clean (lower, pinyin)."
    )


def too_large(size: int, most: int) -> UsageError:
    return UsageError(
        f"--vocab-size {size} is too large for this text, which supports at most {most}. "
        f"Give {most} or less, or add more text."
    )


def measure_fit(tokenizer: TextTokenizer, lines: Lines) -> list[str]:
    """Lines to print: the lost characters, if any, then tokens per character and the unknown rate."""
    lost = LostCharacters()
    count = chars = tokens = 0
    for text in lines.sample(_MEASURED_CHARS):
        encoded = tokenizer.encode(text)
        count, chars, tokens = count + 1, chars + len(text), tokens + len(encoded.ids)
        if encoded.lost:
            lost.add(encoded.lost, "", text)
    unknown = lost.counts.total()
    scope = counted(count, "line") if count == lines.count else f"a sample of {count:,} lines"
    listed = [f"Characters become unknown or vanish in {counted(lost.rows, 'line')}:", *lost.lines()] if unknown else []
    return [
        *listed,
        f"On {scope}: {tokens / chars:.3f} tokens per character, "
        f"unknown rate {unknown / chars:.3%} ({unknown:,} of {chars:,} characters).",
    ]
