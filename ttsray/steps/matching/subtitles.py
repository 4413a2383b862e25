"""The spoken words of SRT and VTT files and of a recogniser's segments, with each cue's time and speaker."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ttsray.core.text_files import TIMING, Cue
from ttsray.steps.matching.script import LINE, Script, Timed, tidy, unwrapped

_OTHER_BLOCK = re.compile(r"\n\n(?:NOTE|STYLE|REGION)(?!\S).*?(?=\n\n|\Z)", re.DOTALL)
_IDENTIFIER = re.compile(r"\n\n[^\n]+\n\Z")
_NUMBER = re.compile(r"(?:\A|\n)[ \t]*\d+\s*\Z")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>", re.IGNORECASE)
_READING = re.compile(r"<(rt|rp)\b[^<>]*>[^<]*(?:</\1>)?", re.IGNORECASE)
_BREAK = re.compile(r"<br ?/?>|\\[Nn]", re.IGNORECASE)
_TAG = re.compile(r"</?(?:[a-z][^<>]*|[\d:.]+)>|\{\\[^{}]*\}|\{/?[biu]\}|<\|[^<>]*\|>", re.IGNORECASE)

_DESCRIPTION = re.compile(r"\[[^\[\]]*\]:?|【[^【】]*】|\*[^*\n]+\*(?=\n|$)|[♪♫][^♪♫]*[♪♫]?")
_ASIDE = re.compile(r"[(（]([^()（）]*)[)）]:?")
_MOST_WORDS_OF_A_SOUND = 3
_TURN = re.compile(r"^(?:(?:>>+|[-–—](?![-\d])) *)+")
_LABEL = re.compile(r"([^\W\d_][\w'’.#-]*(?: [\w'’.#-]+){0,3}) ?(?:: |:$|：)")
_UNNAMED = re.compile(r"(speaker|spk|s)?[\W_]*(\d+|[a-z])|unknown( speaker)?", re.IGNORECASE)

_TOUCHING_S = 0.15
_MOST_CARRIED_LINES = 5
_ROLLING_SHARE, _LABELLED_SHARE = 0.3, 0.7


def parse_cues(text: str) -> Iterator[Cue]:
    """Anchored on the lines of times, since blank lines and numbers come and go."""
    timings = list(TIMING.finditer(text := _OTHER_BLOCK.sub("", text)))
    numbered = sum(bool(_NUMBER.search(text[max(each.start() - 20, 0) : each.start()])) for each in timings)
    for timing, following in zip(timings, [*timings[1:], None], strict=False):
        body = text[timing.end() : following.start() if following else None]
        if following:
            body, found = _IDENTIFIER.subn("", body)
            body = _NUMBER.sub("", body) if not found and 2 * numbered > len(timings) else body
        # After the times come settings, but for Whisper's printed lines, which have their words there.
        words = timing[3][1:] if timing[3].startswith("]") else ""
        yield Cue(_seconds(timing[1]), _seconds(timing[2]), words + body, None)


def _seconds(time: str) -> float:
    *fields, last = re.findall(r"\d+", time)
    has_fraction = len(fields) == 3 or not re.search(r"[:：]\s*\d+$", time)
    whole = sum(int(field) * 60**place for place, field in enumerate(reversed(fields + [last] * (not has_fraction))))
    return whole + has_fraction * int(last) / 10 ** len(last)


def read_subtitles(cues: Sequence[Cue]) -> Script:
    turns = _without_carried_lines([turn for cue in cues for turn in _turns(cue)])
    turns = [turn._replace(text=_spoken(turn.text)) for turn in turns]
    pieces, timed, at = [], [], 0
    for turn in _without_labels([turn for turn in turns if turn.text]):
        if turn.text:
            # A recogniser's SPEAKER_00 is another person in each file, so the voice itself must tell.
            name = turn.speaker if turn.speaker and not _UNNAMED.fullmatch(turn.speaker) else None
            timed.append(Timed(at, turn.start_s, name))
            pieces.append(turn.text)
            at += len(turn.text) + len(LINE)
    return Script(LINE.join(pieces), timed)


def _turns(cue: Cue) -> Iterator[Cue]:
    """A cue for each voice, in plain lines."""
    parts = [cue.speaker or "", *_VOICE.split(cue.text)]
    for name, marked in zip(parts[::2], parts[1::2], strict=True):
        plain = html.unescape(_TAG.sub("", _BREAK.sub("\n", _READING.sub("", marked)))).replace("\\h", " ")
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
    lines, ends = earlier.text.split("\n"), ("\n", " ", "") if cue.start_s - earlier.end_s <= _TOUCHING_S else ("\n",)
    tails = ("\n".join(lines[first:]) for first in range(max(len(lines) - _MOST_CARRIED_LINES, 0), len(lines)))
    return next((len(tail) for tail in tails if cue.text.startswith(tail) and cue.text[len(tail) :][:1] in ends), 0)


def _spoken(text: str) -> str:
    def aside(found: re.Match[str]) -> str:
        """Words in parentheses inside a sentence may well be read out."""
        is_inside = text[: found.start()].rpartition("\n")[2].strip("-–—> ") and not found[1].isupper()
        is_sound = len(found[1].split()) <= _MOST_WORDS_OF_A_SOUND and not re.search(r"\d", found[1])
        return found[0] if is_inside and not is_sound else ""

    lines = _DESCRIPTION.sub("", _ASIDE.sub(aside, text)).split("\n")
    return "\n".join(filter(None, (_TURN.sub("", re.sub(r" {2,}(?=[,.])", "", line).strip()) for line in lines)))


def _without_labels(cues: list[Cue]) -> Iterator[Cue]:
    """``Anna: Hello`` names the speaker where most cues begin so. Otherwise only capitals mark a label."""
    labels = Counter(label[1] for cue in cues if (label := _LABEL.match(cue.text)))
    are_names = labels.total() >= max(_LABELLED_SHARE * len(cues), 2)
    for cue in cues:
        lines, speaker = cue.text.split("\n"), cue.speaker
        for number, line in enumerate(lines):
            if (label := _LABEL.match(line)) and (
                (are_names and not number)
                or (label[1].isupper() and not line[label.end() :].isupper())
                or _UNNAMED.fullmatch(label[1])
            ):
                lines[number] = line[label.end() :]
                speaker = speaker or (label[1] if are_names else None)
        yield cue._replace(text=unwrapped(lines), speaker=speaker)
