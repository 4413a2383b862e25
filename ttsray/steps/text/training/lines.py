"""The cleaned lines of a corpus, kept on disk: cleaning is slow, and a trainer reads them more than once."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path


class Lines:
    def __init__(self, texts: Iterable[str], path: Path) -> None:
        """Write the texts that are not blank to ``path``."""
        self._path = path
        self.count = 0
        self.chars: Counter[str] = Counter()
        with path.open("w", encoding="utf-8", newline="\n") as file:
            for text in texts:
                if text.strip():
                    self.count += 1
                    self.chars.update(text)
                    file.write(json.dumps(text, ensure_ascii=False) + "\n")

    def __iter__(self) -> Iterator[str]:
        with self._path.open(encoding="utf-8", newline="\n") as file:
            yield from map(json.loads, file)

    def stride(self, max_chars: int) -> int:
        """Taking every so many lines gives about ``max_chars`` characters at most."""
        return max(1, -(-self.chars.total() // max_chars))

    def sample(self, max_chars: int) -> Iterator[str]:
        return itertools.islice(self, 0, None, self.stride(max_chars))
