"""A clip's own words in a script, or why it has none."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from ttsray.steps.matching.index import WordIndex
from ttsray.steps.matching.marks import Wording, as_heard, with_heard_punctuation
from ttsray.steps.matching.script import Joint, unwrapped
from ttsray.steps.matching.tracing import trace
from ttsray.text.wordmatch import Word, comparable, differences, judge
from ttsray.text.wordmatch.aligning import aligned, joined

_MOST_SURPLUS, _MOST_SURPLUS_AT_A_MARK, _MOST_SURPLUS_AT_A_SPACE = 7, 4, 2
_LEAST_SPELLED_ALIKE = 0.4
_CER_OF_CHANCE = 0.55  # a book has something this near to any words
_WORDS_OF_A_GAP, _LETTERS_OF_A_GAP = 2, 5
_LETTERS_OF_A_LONE_WORD = 4
_SLOW, _BRISK = 8, 17  # letters a second

_Parted = tuple[list[Word], list[Word], list[Word]]


class HeardClip(NamedTuple):
    heard: str
    language: str | None
    start_s: float
    duration_s: float


class Found(NamedTuple):
    text: str
    cer: float
    speakers: list[str]
    has_turn: bool
    """Whether the text marks a change of speaker within these words."""
    fault: str | None


_NOTHING = Found("", 1.0, [], False, "nothing like it")


def find(index: WordIndex, clip: HeardClip, most_cer: float) -> Found:
    if not len(index):
        return _NOTHING._replace(fault="no words")
    words = comparable(clip.heard, clip.language)
    if not words:
        return _NOTHING
    passages = trace(index, words, clip.start_s)
    written = [passage.written for passage in passages]
    if not all(written):
        return _NOTHING
    heard = [clip.heard[words[each.heard[0]].start : words[each.heard[-1]].end] for each in passages]
    wordings = [as_heard(index.excerpt(own), said, clip.language) for own, said in zip(written, heard, strict=True)]
    texts = [wording.text for wording in wordings]
    text = unwrapped(texts)
    cer, fault = judge(text, clip.heard, clip.language, most_cer)
    if fault and cer > _CER_OF_CHANCE:
        return _NOTHING
    pairs = zip(texts, heard, map(index.edges, written), strict=True)
    faults = itertools.chain(
        (wording.fault for wording in wordings if wording.fault),
        *(_faults(*pair, clip.language, most_cer) for pair in pairs),
        _skipping_faults(index, written, wordings, len(joined(words)), clip.duration_s),
    )
    cues = [cue for wording in wordings for cue in index.cues(wording.characters)]
    speakers = list(dict.fromkeys(cue.speaker for cue in cues if cue.speaker))
    has_turn = len({cue.turn for cue in cues}) > 1 or _has_label_inside(wordings)
    if index.is_unpunctuated:
        text = with_heard_punctuation(text, clip.heard)
    return Found(text, cer, speakers, has_turn, fault or next(faults, None))


def _has_label_inside(wordings: Sequence[Wording]) -> bool:
    """A label that nobody reads out is a transcript's mark of another speaker."""
    text, labels = "", []
    for wording in wordings:
        labels += [len(text) + at for at in wording.unread_labels]
        text += wording.text
    return any(any(map(str.isalnum, text[:at])) and any(map(str.isalnum, text[at:])) for at in labels)


def _faults(text: str, heard: str, edges: Sequence[Joint], language: str | None, most_cer: float) -> Iterator[str]:
    """A long clip can hide a phrase that differs, and a long book has one that is much like any other."""
    if fault := judge(text, heard, language, most_cer).fault:
        yield fault
    # A number may stand for any words of a language whose numbers are unknown, so it proves nothing alone.
    spellings = (joined(comparable(each, language)) for each in (text, heard))
    if Levenshtein.normalized_similarity(*spellings) < _LEAST_SPELLED_ALIKE:
        yield "other words are spoken"

    ours, theirs = aligned(text, heard, language)
    for here, there in differences(text, heard, language):
        if _is_gap(_around(ours, here), _around(theirs, there)):
            yield "the text has unspoken words"
        if _is_gap(_around(theirs, there), _around(ours, here)):
            yield "the text lacks words"
        if _is_other_number(text[slice(*here)], heard[slice(*there)]):
            yield "another number is spoken"
    surplus = _surplus_of_edits(joined(ours), joined(theirs))
    lowest = np.minimum.accumulate(surplus)
    if (surplus - lowest).max() > _MOST_SURPLUS:
        yield "a phrase differs"
    at_the_ends = {"start": surplus.max(), "end": surplus[-1] - lowest[-1]}
    for (end, own_surplus), between in zip(at_the_ends.items(), edges, strict=True):
        allowed = _MOST_SURPLUS_AT_A_MARK if between <= Joint.LINE else _MOST_SURPLUS_AT_A_SPACE
        if own_surplus > allowed:
            yield f"the words at the {end} differ"


def _is_other_number(written: str, heard: str) -> bool:
    """One may be the start of the other, as in 7:00 and 7, or in 2 000 000 and 2 millions."""
    ours, theirs = ([int(char) for char in each if char.isdecimal()] for each in (written, heard))
    return any(our != their for our, their in zip(ours, theirs, strict=False))


def _surplus_of_edits(ours: str, theirs: str) -> np.ndarray:
    """Wrong letters less right ones, so far. A misheard phrase keeps over half of its letters, and another does not."""
    steps = [
        (-1 if step.tag == "equal" else 1) * max(step.src_end - step.src_start, step.dest_end - step.dest_start)
        for step in Levenshtein.opcodes(ours, theirs)
    ]
    return np.cumsum([0, *steps])


def _around(words: list[Word], span: tuple[int, int]) -> _Parted:
    first, end = (bisect.bisect_left(words, at, key=lambda word: word.start) for at in span)
    return words[:first], words[first:end], words[end:]


def _is_gap(longer: _Parted, shorter: _Parted) -> bool:
    """Whether one has words in its middle that the other lacks, and not merely because common words met wrongly."""
    before, more, after = longer
    _, fewer, _ = shorter
    # Opposite a misheard word stands another. Opposite one that was added or left out stands nothing.
    least_words, least_letters = (_WORDS_OF_A_GAP, _LETTERS_OF_A_GAP) if fewer else (1, _LETTERS_OF_A_LONE_WORD)
    if len(more) - len(fewer) < least_words or len(joined(more)) - len(joined(fewer)) < least_letters:
        return False
    other = "".join(map(joined, shorter))
    edits, mended = (Levenshtein.distance(joined(before + middle + after), other) for middle in (more, fewer))
    return edits - mended >= least_letters


def _skipping_faults(
    index: WordIndex, written: Sequence[range], wordings: Sequence[Wording], letters: int, duration_s: float
) -> Iterator[str]:
    """The recogniser too can skip a sentence, and then the clip has the time for it."""
    jumps = [index.offsets[later.start] - index.offsets[earlier.stop] for earlier, later in itertools.pairwise(written)]
    for skipped in (*jumps, *(wording.unheard_letters for wording in wordings)):
        if skipped > 0 and letters < _SLOW * duration_s and letters + skipped < _BRISK * duration_s:
            yield "there is time for the words between, which were not heard"
