"""Find the characters that a tokenizer drops before it looks anything up."""

from collections.abc import Callable


class Vanishing:
    """Tries each distinct character once, between two letters, so that a row costs one set comparison."""

    def __init__(self, view: Callable[[str], str], kept: str = "") -> None:
        """``view`` gives what is left of a text when the vocabulary is consulted. ``kept`` characters bypass it."""
        self._view = view
        self._fused, self._apart = view("aa"), view("a a")
        self._kept = set(kept)
        self._gone: set[str] = set()

    def among(self, text: str) -> set[str]:
        if self._kept.issuperset(text):
            return set()
        for char in set(text) - self._kept - self._gone:
            seen = self._view(f"a{char}a")
            is_gone = seen == self._fused or (seen == self._apart and not char.isspace())
            (self._gone if is_gone else self._kept).add(char)
        return self._gone.intersection(text)
