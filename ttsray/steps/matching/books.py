"""A book's running text, without what typesetting and markup added to it."""

import re
from collections.abc import Iterator

from ttsray.steps.matching.script import LINE, PARAGRAPH, Script, tidy, unwrapped

_CLOCK = r"\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?"
_UNSPOKEN = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        (rf"^ *(?:[\[(]{_CLOCK}[\])]:?|{_CLOCK} *$|00?:\d\d\S*|\d+\.\d+\t\d+\.\d+\t)", ""),  # a transcript's times
        (r"\[(?:Illustration|Footnote|Sidenote|Pg|Page)\b[^\[\]]{0,2000}\]|\[\^?\d{1,3}\]|\[\*\]", ""),
        (r"!\[[^\[\]\n]*\]\([^()\n]*\)", ""),
        (r"\[([^\[\]\n]*)\]\([^()\s]*\)", r"\1"),
        (r"^[ *_=~#•·-]+$", ""),  # a rule between sections
        (r"^ *#{1,6} +(.*)", r"\n\1\n"),
        (r"^ *(?:>+|[*+•]) +", ""),
        (r"</?(?:i|b|u|em|strong|sup|p|br) ?/?>", ""),
        (r"(?<![^\W_])[_*]{1,3}(?=[^\s_*])|(?<=[^\s_*])[_*]{1,3}(?![^\W_])", ""),  # italics
        (r"(?<=[\u3005\u3400-\u9fff])《[\u3041-\u30ff]+》|｜|［＃[^］\n]*］", ""),  # readings, as Aozora Bunko has them
    ]
]
_BROKEN_WORD = re.compile(r"\b([^\W\d_]+)[-‐] *\n *([^\W\d_]+)")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)?")
_FULL_LINE = 0.7  # of the usual width


def read_book(text: str) -> Script:
    text = re.sub("\u00ad *\n *", "", re.sub("[\f\v\x85\u2028\u2029]", "\n", text))
    for pattern, replacement in _UNSPOKEN:
        text = pattern.sub(replacement, text)
    lines = list(map(tidy, _with_whole_words(text).split("\n")))
    widths = sorted(map(len, filter(None, lines))) or [0]
    return Script("".join(_running(lines, _FULL_LINE * widths[len(widths) * 3 // 4])))


def _running(lines: list[str], full: float) -> Iterator[str]:
    """A line that reaches the margin was wrapped there, and its end means nothing."""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if line:
            is_glued = (line[-1] in "-—" and line[-2:-1] != " ") or " " not in unwrapped([line[-1], following[:1]])
            yield line + (PARAGRAPH if not following else LINE if len(line) < full else "" if is_glued else " ")


def _with_whole_words(text: str) -> str:
    """Whether a hyphen at the end of a line belongs to the word shows elsewhere in the book, or in its other words."""
    if not (broken := {(head.lower(), tail.lower()) for head, tail in _BROKEN_WORD.findall(text)}):
        return text
    words = {word[0] for word in _WORD.finditer(_BROKEN_WORD.sub(" ", text).lower())}
    votes = {(head, tail): (head + tail in words) - (f"{head}-{tail}" in words) for head, tail in broken}
    usual = sum(votes.values())

    def whole(word: re.Match[str]) -> str:
        head, tail = word.groups()
        is_one = (votes[head.lower(), tail.lower()] or usual) > 0 and (tail.islower() or head.isupper())
        return head + tail if is_one else f"{head}-{tail}"

    return _BROKEN_WORD.sub(whole, text)
