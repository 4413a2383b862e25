"""Who speaks each line of subtitles, and where the speaker changes, by their own marks: dashes, ``>>`` and names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttsray.steps.matching.script import STOPS, unwrapped
from ttsray.text.files import Cue

_LINE_START = re.compile(r"\n|(?<!>)(?=>>)|(?<=[.!?…\])]) (?=- ?[^\W\d])")
_MARK = re.compile(r"(?:(?:>>+|[-–—](?![-\d])) *)+")
_LABEL = re.compile(r"\[?([^\W\d_][\w'’.#-]*(?:,? [\w'’.#-]+){0,3})\]?(?: ?\([^()]{0,40}\))? ?(?:: |:$|：)")
_UNNAMED = re.compile(
    r"(speaker|spk|s)?[\W_]*(\d+|[a-z])|unknown( speaker)?"
    r"|(speaker|host|guest|interviewe[er]|moderator|caller|student|audience|announcer|(wo)?man)[\W_]*\d*",
    re.IGNORECASE,
)
"""Labels that mean another person in each file, so that the voice itself must tell."""

_NOTE = re.compile(r"[\[(].*[\])]")
_LABELLED_SHARE = 0.7
_MOST_OPENING_LINES, _MOST_LINES_OF_A_TURN, _NAMES_FOR_A_DASH = 3, 25, 10
_BULLETED_SHARE, _LEAST_BULLETS = 0.9, 10


class _Line(NamedTuple):
    cue: Cue
    opens_cue: bool
    mark: str
    """A dash or ``>>`` that it began with."""
    text: str
    label: re.Match[str] | None

    @property
    def name(self) -> str | None:
        """Its cue's speaker, or else a label that is written as a name is."""
        label = self.label[1] if self.label else ""
        is_name = label and not any(word[0].islower() for word in label.split())
        return self.cue.speaker or (label if is_name else None)


class _Style(NamedTuple):
    """How a file marks its speakers."""

    labels_all: bool
    """Most cues begin with a label."""
    names_turns: bool
    """Every turn has a name, which therefore holds until the next."""
    names: set[str]
    has_bullets: bool
    """Nearly all cues begin with a dash, which therefore says nothing."""


def in_turns(cues: Sequence[Cue]) -> Iterator[tuple[Cue, int]]:
    """Each person's part of each cue, without its mark and label, and the number of its turn."""
    lines = [line for cue in cues for line in _lines(cue)]
    style, turn, last_name, last_text = _style(lines), 0, None, ""
    parts: list[tuple[Cue, int, list[str]]] = []
    for line in lines:
        label = line.label if _is_label(line, style) else None
        text = line.text[label.end() :] if label else line.text
        name = line.cue.speaker or (label[1] if label else None)
        if name:
            turn, last_name = turn + (name != last_name), name
        elif _marks_turn(line, last_text, style):
            turn, last_name = turn + 1, None
        elif line.name:  # it stays in the text, for the hearing to tell whether it is a label
            last_name = None
        is_named = style.names_turns or line.cue.speaker or (style.labels_all and label)
        speaker = last_name if is_named and last_name and not _UNNAMED.fullmatch(last_name) else None
        if last_text and not line.opens_cue and parts[-1][1] == turn and not line.name:
            parts[-1][2].append(text)
        elif text:
            parts.append((line.cue._replace(speaker=speaker), turn, [text]))
        last_text = text
    return ((cue._replace(text=unwrapped(texts)), turn) for cue, turn, texts in parts)


def _lines(cue: Cue) -> Iterator[_Line]:
    written = filter(None, (" ".join(line.split()) for line in _LINE_START.split(cue.text)))
    for number, line in enumerate(written):
        mark = found[0] if (found := _MARK.match(line)) else ""
        text = line[len(mark) :]
        yield _Line(cue, not number, mark, text, _LABEL.match(text))


def _style(lines: Sequence[_Line]) -> _Style:
    firsts = [line for line in lines if line.opens_cue]
    labelled, dashed = sum(bool(line.label) for line in firsts), sum(_is_dash(line.mark) for line in firsts)
    names = Counter(line.name for line in lines if line.name)
    # A film's subtitles name only who is out of sight, so their names come late, seldom, and among dashes.
    spoken = [line for line in lines if not _NOTE.fullmatch(line.text)]
    names_turns = (
        len(names) > 1
        and any(line.name for line in spoken[:_MOST_OPENING_LINES])
        and len(firsts) <= _MOST_LINES_OF_A_TURN * names.total()
        and _NAMES_FOR_A_DASH * sum(_is_dash(line.mark) and not line.name for line in lines) <= names.total()
    )
    # Beside names that come again, a lone "Spoiler:" is none.
    recurring = {name for name, count in names.items() if count > 1}
    return _Style(
        labels_all=labelled >= max(_LABELLED_SHARE * len(firsts), 2),
        names_turns=names_turns,
        names=(recurring or set(names)) if names_turns else set(),
        has_bullets=dashed >= max(_BULLETED_SHARE * len(firsts), _LEAST_BULLETS),
    )


def _is_label(line: _Line, style: _Style) -> bool:
    """Whether the file's own habits show that nobody says these words."""
    if not line.label:
        return False
    name, rest = line.label[1], line.text[line.label.end() :]
    stands_out = name.isupper() and not rest.isupper()
    return (style.labels_all and line.opens_cue) or name in style.names or stands_out or bool(_UNNAMED.fullmatch(name))


def _marks_turn(line: _Line, last_text: str, style: _Style) -> bool:
    if not (_is_dash(line.mark) and line.opens_cue):
        return bool(line.mark)
    # In a cue that two people share, the first has a dash too, even if only to end a sentence.
    goes_on = line.text[:1].islower() and not STOPS.search(last_text[-2:])
    return not (goes_on or style.has_bullets)


def _is_dash(mark: str) -> bool:
    return bool(mark) and ">" not in mark
