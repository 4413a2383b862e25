"""The characters that a tokenizer loses."""

import unicodedata
from collections import Counter

from ttsray.core.wording import counted, printable

_CHARACTERS_SHOWN = 20
_CONTEXT = 25


class LostCharacters:
    """Counts characters, and keeps one example for each."""

    def __init__(self) -> None:
        self.rows = 0
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, tuple[str, str]] = {}

    def add(self, lost: str, where: str, text: str) -> None:
        self.rows += 1
        self.counts.update(lost)
        for char in set(lost):
            # The least id, so that the summary does not depend on the order of the shards.
            if char not in self._examples or where < self._examples[char][0]:
                self._examples[char] = where, context_of(text, char)

    def merge(self, other: "LostCharacters") -> None:
        self.rows += other.rows
        self.counts.update(other.counts)
        for char, example in other._examples.items():
            self._examples[char] = min(example, self._examples.get(char, example))

    def lines(self) -> list[str]:
        ranked = sorted(self.counts, key=lambda char: (-self.counts[char], char))
        lines = []
        for char in ranked[:_CHARACTERS_SHOWN]:
            where, example = self._examples[char]
            label = f"{char!r} U+{ord(char):04X} {unicodedata.name(char, '')}".rstrip()
            place = f" {printable(where)}" if where else ""
            lines.append(f"  {label}: {counted(self.counts[char], 'time')}, as in{place}: {example}")
        if rest := ranked[_CHARACTERS_SHOWN:]:
            shown = " ".join(printable(char) for char in rest[:200])
            lines.append(f"  and {len(rest):,} more: {shown}{' ...' if len(rest) > 200 else ''}")
        return lines


def context_of(text: str, char: str) -> str:
    start = max(text.find(char) - _CONTEXT, 0)
    end = start + 2 * _CONTEXT + 1
    return f"{'...' if start else ''}{printable(text[start:end])}{'...' if end < len(text) else ''}"
