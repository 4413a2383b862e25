"""A book's running text, without the lines and pages that its typesetter broke it into."""

import re
from collections.abc import Iterator

from ttsray.steps.matching.script import BROKEN, LINE, PARAGRAPH, Script, tidy, unwrapped

_READING = re.compile(r"(?<=[\u3005\u3400-\u9fff])《[\u3041-\u30ff]+》")
"""As Aozora Bunko has them. It sounds as the word before it, so the hearing cannot tell that it is not said again."""

_OTHER_NEWLINE = re.compile("[\f\v\x85\u2028\u2029]")
_SOFT_BREAK = re.compile("\u00ad *\n *")
# A page's number and its running head stand apart, and only a broken sentence begins a paragraph in lower case.
_PAGE_END = r"(?:\n*+[^\n]{1,80}\n(?=\n)){0,3}?\n++(?=[a-zß-ÿа-я])"
_BROKEN_WORD = re.compile(rf"\b([^\W\d_]+)[-‐¬]\n(?:|\d+\n|{_PAGE_END})([^\W\d_]+)")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)?")
_FULL_LINE = 0.7  # of the usual width


def read_book(text: str) -> Script:
    text = _OTHER_NEWLINE.sub("\n", _READING.sub("", text))
    text = _SOFT_BREAK.sub("", text)
    # A line without a word is a rule between sections.
    lines = [tidy(line) if re.search(r"[^\W_]", line) else "" for line in text.split("\n")]
    lines = _with_whole_words("\n".join(lines)).split("\n")
    widths = sorted(map(len, filter(None, lines))) or [0]
    usual_width = widths[len(widths) * 3 // 4]
    return Script("".join(_running(lines, _FULL_LINE * usual_width)))


def _running(lines: list[str], full: float) -> Iterator[str]:
    """A line that reaches the margin was wrapped there, and its end means nothing."""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not line:
            continue
        if not following:
            yield line + PARAGRAPH
        elif len(line) < full:
            yield line + LINE
        else:
            ends_in_a_dash = line[-1] in "-—" and line[-2:-1] != " "
            is_unspaced = " " not in unwrapped([line[-1], following[0]])
            yield line if ends_in_a_dash or is_unspaced else line + " "


def _with_whole_words(text: str) -> str:
    """Whether a hyphen at a line's end belongs to the word shows elsewhere in the book, or else in the hearing."""
    if not _BROKEN_WORD.search(text):
        return text
    words = {word[0] for word in _WORD.finditer(_BROKEN_WORD.sub(" ", text).lower())}

    def whole(word: re.Match[str]) -> str:
        head, tail = word.groups()
        is_name = not (tail.islower() or head.isupper())  # as in Anglo-Saxon
        as_one, as_two = (head + tail).lower() in words, f"{head}-{tail}".lower() in words
        if is_name or (as_two and not as_one):
            return f"{head}-{tail}"
        return head + tail if as_one and not as_two else head + BROKEN + tail

    return _BROKEN_WORD.sub(whole, text)
