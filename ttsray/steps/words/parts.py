"""A written word as the parts that are placed in time. A pause may fall inside it, as in ``1455`` or ``well—no``."""

import re
from dataclasses import dataclass

from ttsray.steps.words.tokens import TokenCoder

FILLER = re.compile(r"\W*(u+[hm]+|e+h+m*|erm|h?m{2,}|a+h+|äh+m?|h?euh|э+м*|嗯|呃)\W*", re.IGNORECASE)

_INITIALS = re.compile(r"[A-ZА-Я]\.?[A-ZА-Я]")
_BREAK = re.compile(r"[\s\-–—…/.,;:]")


@dataclass
class WordPart:
    """A word, or a part of one that a pause may follow."""

    tokens: int = 0
    letters: int = 0
    is_filler: bool = False
    may_be_spelled: bool = False
    """Capitals such as ``PBX``, which are said by their names."""


def parts_of(tokens: list[int], coder: TokenCoder) -> tuple[list[WordPart], list[bool]]:
    """Of one word, which has at least one. Also whether each token is said, as punctuation is not."""
    texts = [coder.decode([token]) for token in tokens]
    is_said = [coder.is_said(token) for token in tokens]
    is_said[-1] |= not any(is_said)
    word = "".join(texts)
    is_filler, may_be_spelled = bool(FILLER.fullmatch(word)), bool(_INITIALS.search(word))

    parts: list[WordPart] = []
    begins_part = True
    for token, text, said in zip(tokens, texts, is_said, strict=True):
        begins_part |= bool(_BREAK.search(text))
        if not said:
            continue
        if begins_part:
            parts.append(WordPart(is_filler=is_filler, may_be_spelled=may_be_spelled))
        parts[-1].tokens += 1
        parts[-1].letters += coder.letters(token)
        begins_part = False
    return parts, is_said
