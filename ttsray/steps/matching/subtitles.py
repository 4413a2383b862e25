"""The words of subtitles and of a recogniser's segments, each once, with each cue's time and speaker."""

import html
import itertools
import re
from collections.abc import Iterator, Sequence

from ttsray.steps.matching.script import LINE, Script, Timed, tidy
from ttsray.steps.matching.turns import in_turns
from ttsray.text.files import TIMING, Cue

_OTHER_BLOCK = re.compile(r"\n\n(?:NOTE|STYLE|REGION)(?!\S).*?(?=\n\n|\Z)", re.DOTALL)
_IDENTIFIER = re.compile(r"\n\n[^\n]+\n\Z")
_NUMBER = re.compile(r"(?:\A|\n)[ \t]*\d+\s*\Z")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>", re.IGNORECASE)
_READING = re.compile(r"<(rt|rp)\b[^<>]*>[^<]*(?:</\1>)?", re.IGNORECASE)
_BREAK = re.compile(r"<br ?/?>|\\[Nn]", re.IGNORECASE)
# Any other, such as <laughs> or <inaudible>, is an aside like one in brackets.
_TAG = re.compile(
    r"<(?:/\w|(?:[biucsvp]|em|strong|span|font|ruby|lang)\b|\w+ \w+=|\|)[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}|\{/?[biu]\}",
    re.IGNORECASE,
)
_SUNG = re.compile("[♪♫][^♪♫]*[♪♫]?")  # heard or not, it is no speech

_TOUCHING_S = 0.15
_MOST_CARRIED_LINES = 5
_ROLLING_SHARE = 0.3


def parse_cues(text: str) -> Iterator[Cue]:
    """Anchored on the lines of times, since blank lines and numbers come and go."""
    text = _OTHER_BLOCK.sub("", text)
    timings = list(TIMING.finditer(text))
    leads = [text[max(timing.start() - 20, 0) : timing.start()] for timing in timings]
    is_numbered = 2 * sum(bool(_NUMBER.search(lead)) for lead in leads) > len(timings)
    for timing, following in zip(timings, [*timings[1:], None], strict=False):
        body = text[timing.end() : following.start() if following else None]
        if following:
            body, found = _IDENTIFIER.subn("", body)
            if is_numbered and not found:
                body = _NUMBER.sub("", body)
        # After the times come settings, but for Whisper's printed lines, which have their words there.
        words = timing[3][1:] if timing[3].startswith("]") else ""
        yield Cue(_seconds(timing[1]), _seconds(timing[2]), words + body, None)


def _seconds(time: str) -> float:
    fields = re.findall(r"\d+", time)
    has_fraction = len(fields) == 4 or not re.search(r"[:：]\s*\d+$", time)
    fraction = fields.pop() if has_fraction else "0"
    whole = sum(int(field) * 60**place for place, field in enumerate(reversed(fields)))
    return whole + int(fraction) / 10 ** len(fraction)


def read_subtitles(cues: Sequence[Cue]) -> Script:
    plain = _without_carried_lines([part for cue in cues for part in _by_voice(cue)])
    pieces, timed, at = [], [], 0
    for line, turn in in_turns([cue._replace(text=_SUNG.sub("", cue.text)) for cue in plain]):
        timed.append(Timed(at, line.start_s, line.speaker, turn))
        pieces.append(line.text)
        at += len(line.text) + len(LINE)
    return Script(LINE.join(pieces), timed)


def _by_voice(cue: Cue) -> Iterator[Cue]:
    """A cue for each voice, in plain lines."""
    parts = [cue.speaker or "", *_VOICE.split(cue.text)]
    for name, marked in zip(parts[::2], parts[1::2], strict=True):
        untagged = _TAG.sub("", _BREAK.sub("\n", _READING.sub("", marked)))
        plain = html.unescape(untagged).replace("\\h", " ")
        if lines := list(filter(None, map(tidy, plain.split("\n")))):
            yield cue._replace(text="\n".join(lines), speaker=tidy(html.unescape(name)))


def _without_carried_lines(cues: list[Cue]) -> list[Cue]:
    """Automatic captions show a line again with the next. Elsewhere a line that comes twice was said twice."""
    carried = [0, *itertools.starmap(_carried, itertools.pairwise(cues))]
    longer = sum(0 < count < len(cue.text) for count, cue in zip(carried, cues, strict=False))
    if sum(map(bool, carried)) < max(_ROLLING_SHARE * len(cues), 1 if longer else 3):
        return cues
    return [cue._replace(text=cue.text[count:].strip()) for count, cue in zip(carried, cues, strict=True)]


def _carried(earlier: Cue, cue: Cue) -> int:
    """How much of a cue is the last lines of the one before. After a pause, that is only so above a new line."""
    is_touching = cue.start_s - earlier.end_s <= _TOUCHING_S
    may_follow = ("\n", " ", "") if is_touching else ("\n",)
    lines = earlier.text.split("\n")[-_MOST_CARRIED_LINES:]
    for first in range(len(lines)):
        tail = "\n".join(lines[first:])
        if cue.text.startswith(tail) and cue.text[len(tail) :][:1] in may_follow:
            return len(tail)
    return 0
